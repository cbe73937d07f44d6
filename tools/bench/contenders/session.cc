#include "tools/bench/contenders/session.h"

#include <iostream>
#include <iterator>
#include <sstream>
#include <utility>

namespace npud::bench {
namespace {

std::string List(const std::vector<int64_t>& numbers) {
  std::string text = "[";
  for (const char* comma = ""; const int64_t number : numbers) {
    text.append(std::exchange(comma, ",")).append(std::to_string(number));
  }
  return text + "]";
}

}  // namespace

void Measurement::Print() const {
  std::cout << R"({"starts_ns":)" << List(starts_ns) << R"(,"durations_ns":)"
            << List(durations_ns) << R"(,"fast_runs":)" << fast_runs
            << R"(,"digest":)" << digest << "}\n"
            << std::flush;
}

void Serve(const Handler& handler) {
  Measurement().Print();
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::string command;
    words >> command;
    const std::istream_iterator<size_t> first(words);
    handler(command, {first, std::istream_iterator<size_t>()}).Print();
  }
}

int ExitCodeOf(const std::function<void()>& body) try {
  body();
  return 0;
} catch (const WrongOutput& error) {
  std::cerr << error.what() << "\n";
  return 3;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}

}  // namespace npud::bench
