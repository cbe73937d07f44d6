// Turns XRT's exceptions into values.

#ifndef NPUD_DAEMON_WORKER_XRT_CALL_H_
#define NPUD_DAEMON_WORKER_XRT_CALL_H_

#include <cstdlib>
#include <exception>
#include <optional>
#include <string>
#include <system_error>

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

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_XRT_CALL_H_
