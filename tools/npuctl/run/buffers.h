// The buffers of `npuctl run`, and the files that they come from and go to.

#ifndef NPUD_TOOLS_NPUCTL_RUN_BUFFERS_H_
#define NPUD_TOOLS_NPUCTL_RUN_BUFFERS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/output_file.h"
#include "npud/client.h"
#include "tools/npuctl/run/array_file.h"
#include "tools/npuctl/run/plan.h"
#include "tools/npuctl/run/report.h"

namespace npud::npuctl {

// Call the methods in the order declared; Fill and Check once for each run.
class RunBuffers {
 public:
  // Reads the inputs and checks that the outputs can be written. Needs no npud.
  static absl::StatusOr<RunBuffers> Open(const RunPlan& plan);

  bool writes_stdout() const;

  // Settles each buffer's size and type, and allocates it.
  absl::Status Allocate(const Client& client, const KernelInfo& kernel);

  // Gives every buffer its starting contents, and returns the job's arguments.
  std::vector<Argument> Fill();

  // Compares with --expect. Returns the buffers compared, or kAborted.
  absl::StatusOr<std::vector<size_t>> Check() const;

  // Replaces no file until all have been written.
  absl::StatusOr<std::vector<RunReport::Output>> Save();

 private:
  struct Entry {
    BufferPlan plan;
    std::unique_ptr<ArrayFile> input;
    std::unique_ptr<ArrayFile> expected;
    std::unique_ptr<client::OutputFile> output;
    // Of the data. The trace, if it is in this buffer, follows.
    uint64_t size = 0;
    ArrayType type;
    bool only_read = false;
    Buffer buffer;

    std::string_view data() const {
      return {reinterpret_cast<const char*>(buffer.data()), size};
    }
  };

  absl::Status CheckOutputsDiffer() const;
  std::vector<client::OutputFile*> Outputs() const;
  absl::Status PlaceTrace(const KernelInfo& kernel);
  absl::Status SettleType(size_t index, Entry& entry) const;
  std::optional<ArrayType> TypeOfInputs(uint64_t size) const;

  std::map<size_t, Entry> entries_;
  std::optional<TracePlan> trace_;
  std::unique_ptr<client::OutputFile> trace_file_;
  std::optional<Tolerance> tolerance_;
  bool preflight_ = true;
  bool filled_ = false;
};

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_RUN_BUFFERS_H_
