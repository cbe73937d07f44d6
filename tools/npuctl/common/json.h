// What the subcommands print with --json.

#ifndef NPUD_TOOLS_NPUCTL_COMMON_JSON_H_
#define NPUD_TOOLS_NPUCTL_COMMON_JSON_H_

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace npud::npuctl {

using Json = nlohmann::ordered_json;

// Indented, and with a last newline. Bytes that are not UTF-8 are replaced.
std::string Dump(const Json& json);

// Every field under its own name, even when unset (null, if it is optional).
// Protobuf's own printer would quote 64-bit numbers and leave out unset
// messages.
std::string ToJson(const google::protobuf::Message& message);

// The same, on one line and without its end.
std::string ToJsonLine(const google::protobuf::Message& message);

// An array, with a line for each message.
template <typename Messages>
std::string ToJsonList(const Messages& messages) {
  std::string text;
  for (const auto& message : messages) {
    text.append(text.empty() ? "\n" : ",\n").append(ToJsonLine(message));
  }
  return "[" + text + "]";
}

// The status after a drain, with the names of the processes that use the
// driver.
std::string ToJson(const google::protobuf::Message& status,
                   const std::map<uint32_t, std::string>& driver_users);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_COMMON_JSON_H_
