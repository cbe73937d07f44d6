// Whether a client and npud can work together. Each side asks for itself.

#ifndef NPUD_COMMON_VERSION_EXCHANGE_H_
#define NPUD_COMMON_VERSION_EXCHANGE_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "proto/status.pb.h"

namespace npud {

inline v1::Version OwnVersion() {
  v1::Version version;
  version.set_release(kVersion);
  version.set_api_level(kApiLevel);
  version.set_oldest_api_level(kOldestApiLevel);
  return version;
}

// Fails with kUnimplemented, and says which side to upgrade, if one is too old
// for the other. A side that names no release, as a stock gRPC client may not,
// passes.
inline absl::Status CheckVersions(const v1::Version& client,
                                  const v1::Version& daemon) {
  if (client.release().empty() || daemon.release().empty()) {
    return absl::OkStatus();
  }
  const bool old_client = client.api_level() < daemon.oldest_api_level();
  if (!old_client && daemon.api_level() >= client.oldest_api_level()) {
    return absl::OkStatus();
  }
  return absl::UnimplementedError(absl::StrCat(
      "this client (", Printable(client.release(), 64), ") is too ",
      old_client ? "old" : "new", " for the running npud (",
      Printable(daemon.release(), 64), "); upgrade ",
      old_client ? "the client: npuctl, libnpud or the Python package"
                 : "npud and restart it"));
}

}  // namespace npud

#endif  // NPUD_COMMON_VERSION_EXCHANGE_H_
