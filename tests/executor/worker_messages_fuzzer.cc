// Some domains' workers lie, babble and die, while others' are honest.

#include <spdlog/spdlog.h>

#include <string>

#include "tests/executor/history.h"
#include "tests/fuzz/fuzz_target.h"
#include "tests/fuzz/input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  spdlog::set_level(spdlog::level::off);
  npud::fuzz::Input input({data, size});
  const std::string broken = npud::daemon::PlayHistory(
      [&](uint32_t choices) { return input.Byte() % choices; },
      [&](npud::wire::FromWorker& message) {
        while (input.Byte() % 4 == 1) input.Alter(message);
      });
  npud::Require(broken.empty(), broken.c_str());
  return 0;
}
