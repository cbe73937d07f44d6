#include "tools/bench/contenders/options.h"

#include <getopt.h>

#include <stdexcept>

namespace npud::bench {

Options ParseOptions(int argc, char** argv) {
  constexpr char kUsage[] = "this program is for `tools/dev bench` to run";
  const option flags[] = {{"design", required_argument, nullptr, 'd'},
                          {"instructions", required_argument, nullptr, 'i'},
                          {"adds", required_argument, nullptr, 'a'},
                          {"kernel", required_argument, nullptr, 'k'},
                          {"share", required_argument, nullptr, 's'},
                          {"read", required_argument, nullptr, 'r'},
                          {"written", required_argument, nullptr, 'w'},
                          {"bind", required_argument, nullptr, 'b'},
                          {"passes", required_argument, nullptr, 'p'},
                          {}};
  Options options;
  const auto design = [&]() -> Options::Design& {
    if (options.designs.empty()) throw std::invalid_argument(kUsage);
    return options.designs.back();
  };
  for (int flag; (flag = getopt_long(argc, argv, "", flags, nullptr)) != -1;) {
    const std::string text = optarg == nullptr ? "" : optarg;
    const size_t equals = text.find('=');
    const auto number = [&]() -> uint64_t {
      return equals == text.npos ? 0 : std::stoull(text.substr(equals + 1));
    };
    switch (flag) {
      case 'd':
        options.designs.push_back({text});
        break;
      case 'i':
        design().instructions = text;
        break;
      case 'a':
        design().addend = std::stoul(text);
        break;
      case 'k':
        options.kernel = text;
        break;
      case 's':
        options.share_group = text;
        break;
      case 'r':
      case 'w':
        options.buffers.push_back({std::stoul(text), number(), flag == 'w'});
        break;
      case 'b':
        options.bindings.push_back({text.substr(0, equals), number()});
        break;
      case 'p':
        options.passes = std::stoul(text);
        break;
      default:
        throw std::invalid_argument(kUsage);
    }
  }
  if (options.designs.empty()) throw std::invalid_argument(kUsage);
  return options;
}

}  // namespace npud::bench
