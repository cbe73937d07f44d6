// Turns XRT's exceptions into values.

#ifndef NPUD_DAEMON_WORKER_XRT_CALL_H_
#define NPUD_DAEMON_WORKER_XRT_CALL_H_

#include <cerrno>
#include <cstdlib>
#include <exception>
#include <optional>
#include <string>
#include <system_error>

#include "absl/status/status.h"

namespace npud::worker {

struct XrtFailure {
  int error = 0;  // The driver's errno, or 0 if XRT itself objected.
  std::string text;
};

template <typename Function>
[[nodiscard]] std::optional<XrtFailure> TryXrt(Function&& function) {
  try {
    function();
    return std::nullopt;
  } catch (const std::system_error& e) {
    return XrtFailure{std::abs(e.code().value()), e.what()};
  } catch (const std::exception& e) {
    return XrtFailure{0, e.what()};
  }
}

// `usual`, unless the driver has been unloaded, which is no fault of the job.
inline absl::Status UnlessDeviceGone(const XrtFailure& failure,
                                     absl::Status usual) {
  if (failure.error != ENODEV) return usual;
  return absl::InternalError("the device has gone: " + failure.text);
}

// For a failure between a job's context and its start.
inline absl::Status SetUpError(const XrtFailure& failure) {
  return UnlessDeviceGone(
      failure,
      absl::InvalidArgumentError(
          "XRT cannot set up the run (" + failure.text +
          "); check that the instructions were built for this design"));
}

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_XRT_CALL_H_
