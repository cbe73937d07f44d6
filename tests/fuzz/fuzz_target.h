// What each fuzzer defines, for libFuzzer or for a replay test to call.

#ifndef NPUD_TESTS_FUZZ_FUZZ_TARGET_H_
#define NPUD_TESTS_FUZZ_FUZZ_TARGET_H_

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace npud {

// Aborts, which makes libFuzzer keep the input.
inline void Require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

}  // namespace npud

#endif  // NPUD_TESTS_FUZZ_FUZZ_TARGET_H_
