#ifndef NPUD_TESTS_FUZZ_INPUT_H_
#define NPUD_TESTS_FUZZ_INPUT_H_

#include <google/protobuf/message.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace npud::fuzz {

// A fuzzer's bytes, as a series of choices. Past their end, every choice is 0.
class Input {
 public:
  explicit Input(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  bool empty() const { return bytes_.empty(); }
  uint8_t Byte();
  // Mostly small, since those are the likelier to name something.
  uint64_t Number();
  std::string Bytes(size_t count);

  // Sets one of the message's fields, at any depth.
  void Alter(google::protobuf::Message& message);

 private:
  std::span<const uint8_t> bytes_;
};

}  // namespace npud::fuzz

#endif  // NPUD_TESTS_FUZZ_INPUT_H_
