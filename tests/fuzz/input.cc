#include "tests/fuzz/input.h"

namespace npud::fuzz {

uint8_t Input::Byte() {
  if (bytes_.empty()) return 0;
  const uint8_t byte = bytes_.front();
  bytes_ = bytes_.subspan(1);
  return byte;
}

uint64_t Input::Number() {
  const uint8_t byte = Byte();
  if (byte < 192) return byte % 16;
  return (uint64_t{1} << (byte % 64)) * (1 + Byte() % 2) - Byte() % 2;
}

std::string Input::Bytes(size_t count) {
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(Byte());
  return bytes;
}

void Input::Alter(google::protobuf::Message& message) {
  using Field = google::protobuf::FieldDescriptor;
  const auto& type = *message.GetDescriptor();
  const auto& access = *message.GetReflection();
  if (type.field_count() == 0) return;
  const Field* field = type.field(Byte() % type.field_count());
  if (field->is_repeated()) return;
  switch (field->cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      return Alter(*access.MutableMessage(&message, field));
    case Field::CPPTYPE_STRING:
      return access.SetString(&message, field, Bytes(Byte() % 8));
    case Field::CPPTYPE_BOOL:
      return access.SetBool(&message, field, Byte() % 2 == 0);
    case Field::CPPTYPE_ENUM:
      return access.SetEnumValue(&message, field, static_cast<int>(Number()));
    case Field::CPPTYPE_INT32:
      return access.SetInt32(&message, field, static_cast<int32_t>(Number()));
    case Field::CPPTYPE_UINT32:
      return access.SetUInt32(&message, field, static_cast<uint32_t>(Number()));
    case Field::CPPTYPE_UINT64:
      return access.SetUInt64(&message, field, Number());
    default:
      return;
  }
}

}  // namespace npud::fuzz
