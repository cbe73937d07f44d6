#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <string_view>
#include <utility>
#include <variant>

#include "absl/strings/numbers.h"
#include "daemon/options.h"
#include "daemon/process.h"
#include "daemon/serve.h"
#include "daemon/wire/wire.h"
#include "daemon/worker/worker_main.h"

namespace {

void StartLog(const npud::Options& options) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("npud"));
  spdlog::set_pattern("%Y-%m-%d %T.%e npud %l: %v");
  // A wrapped command's output should stay its own.
  const char* usual = options.command.empty() ? "info" : "warning";
  spdlog::set_level(spdlog::level::from_str(
      options.log_level.empty() ? usual : options.log_level));
}

}  // namespace

int main(int argc, char** argv) {
  if (uint32_t limit = 0;
      argc == 3 && std::string_view(argv[0]) == npud::wire::kWorkerName &&
      absl::SimpleAtoi(argv[2], &limit)) {
    npud::worker::Main(argv[1], limit);
  }
  auto parsed = npud::ParseOptions(argc, argv);
  if (const int* code = std::get_if<int>(&parsed)) return *code;
  auto& options = std::get<npud::Options>(parsed);
  StartLog(options);
  return npud::Process::Imitate(npud::Serve(std::move(options)));
}
