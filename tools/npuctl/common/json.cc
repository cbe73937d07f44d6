#include "tools/npuctl/common/json.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <google/protobuf/reflection.h>

#include <nlohmann/json.hpp>

namespace npud::npuctl {
namespace {

using ::google::protobuf::FieldDescriptor;
using ::google::protobuf::Message;

Json Object(const Message& message);

// `index` is -1 for a field that is not repeated.
Json Value(const Message& message, const FieldDescriptor* field, int index) {
  const auto& reflection = *message.GetReflection();
#define NPUD_GET(Type)                              \
  (index < 0 ? reflection.Get##Type(message, field) \
             : reflection.GetRepeated##Type(message, field, index))
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return NPUD_GET(Int32);
    case FieldDescriptor::CPPTYPE_INT64:
      return NPUD_GET(Int64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return NPUD_GET(UInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return NPUD_GET(UInt64);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return NPUD_GET(Double);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return NPUD_GET(Float);
    case FieldDescriptor::CPPTYPE_BOOL:
      return NPUD_GET(Bool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return NPUD_GET(Enum)->name();
    case FieldDescriptor::CPPTYPE_STRING:
      return NPUD_GET(String);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return Object(NPUD_GET(Message));
  }
#undef NPUD_GET
  return nullptr;
}

Json Object(const Message& message) {
  Json object = Json::object();
  const auto& type = *message.GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor* field = type.field(i);
    Json& value = object[std::string(field->name())];
    if (!field->is_repeated()) {
      if (!field->has_presence() || field->message_type() != nullptr ||
          message.GetReflection()->HasField(message, field)) {
        value = Value(message, field, -1);
      }
      continue;
    }
    value = Json::array();
    const int count = message.GetReflection()->FieldSize(message, field);
    for (int j = 0; j < count; ++j) value.push_back(Value(message, field, j));
  }
  return object;
}

}  // namespace

std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string ToJson(const Message& message) { return Dump(Object(message)); }

std::string ToJson(const Message& status,
                   const std::map<uint32_t, std::string>& driver_users) {
  Json object = Object(status);
  Json& users = object["driver_users"] = Json::array();
  for (const auto& [pid, name] : driver_users)
    users.push_back({{"pid", pid}, {"name", name}});
  return Dump(object);
}

std::string ToJsonLine(const Message& message) {
  return Object(message).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace npud::npuctl
