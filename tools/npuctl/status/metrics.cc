#include "tools/npuctl/status/metrics.h"

#include "client/cpp/output_file.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "tools/npuctl/common/daemon_link.h"
#include "tools/npuctl/common/json.h"
#include "tools/npuctl/common/terminal.h"

namespace npud {
namespace {

absl::Status Write(const MetricsOptions& options) {
  NPUD_ASSIGN_OR_RETURN(const auto file,
                        client::OutputFile::Open(options.path));
  NPUD_ASSIGN_OR_RETURN(const auto link, npuctl::DaemonLink::Open());
  NPUD_ASSIGN_OR_RETURN(const auto metrics, link->Metrics());
  NPUD_RETURN_IF_ERROR(
      file->Write({options.json ? npuctl::ToJson(metrics) : metrics.text()}));
  return file->Commit();
}

}  // namespace

int WriteMetrics(const MetricsOptions& options) {
  const absl::Status status = Write(options);
  return status.ok() ? kExitOk : npuctl::Fail(status);
}

}  // namespace npud
