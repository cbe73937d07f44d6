#include "tools/npuctl/common/json.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <google/protobuf/reflection.h>

#include <nlohmann/json.hpp>

#include "tools/npuctl/common/terminal.h"

namespace npud::npuctl {
namespace {

using ::google::protobuf::FieldDescriptor;
using ::google::protobuf::Message;
using Json = nlohmann::ordered_json;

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

Json Summary(const std::vector<std::chrono::nanoseconds>& samples) {
  const Spread spread = SpreadOf(samples);
  return {{"min_ns", spread.min.count()},
          {"median_ns", spread.median.count()},
          {"mean_ns", spread.mean.count()},
          {"p99_ns", spread.p99.count()},
          {"max_ns", spread.max.count()}};
}

void AddRuns(const RunReport& report, Json& object) {
  const Timing& timing = report.first->timing;
  object["state"] = ToString(report.state);
  object["context"] = ToString(report.first->context);
  object["timing"] = {{"queue_ns", timing.queue.count()},
                      {"load_ns", timing.load.count()},
                      {"sync_ns", timing.sync.count()},
                      {"npu_ns", timing.npu.count()},
                      {"total_ns", report.total[0].count()}};
  object["latency"] = {{"total", Summary(report.total)},
                       {"npu", Summary(report.npu)}};
  if (!report.failed) return;
  object["job"] = report.failed->job_id;
  object["blame"] = ToString(report.failed->blame);
  object["driver_errno"] = report.failed->driver_errno;
  if (const auto& health = report.failed->health) {
    object["health"] = {{"instruction_index", health->instruction_index},
                        {"context_pc", health->context_pc},
                        {"fatal_error_type", health->fatal_error_type},
                        {"exception_type", health->exception_type},
                        {"exception_pc", health->exception_pc},
                        {"module", health->module}};
  }
}

std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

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

std::string ToJson(const RunReport& report, const absl::Status& outcome) {
  Json object = {{"ok", outcome.ok()}, {"exit_code", ExitCodeFor(outcome)}};
  if (!outcome.ok()) object["error"] = std::string(outcome.message());
  if (report.device) {
    object["generation"] = report.device->generation;
    object["simulated"] = report.device->simulated;
  }
  if (!report.kernel.empty()) object["kernel"] = report.kernel;
  object["runs"] = report.total.size();
  object["runs_with_state_kept"] = report.state_kept;
  if (report.first) AddRuns(report, object);
  object["warnings"] = report.warnings;
  object["outputs"] = Json::array();
  for (const RunReport::Output& output : report.outputs) {
    Json entry = {{"index", output.index},
                  {"file", output.file},
                  {"bytes", output.bytes},
                  {"format", output.format}};
    if (output.type) {
      entry["dtype"] = output.type->dtype->name;
      entry["shape"] = output.type->shape;
    }
    object["outputs"].push_back(std::move(entry));
  }
  object["matched"] = report.matched;
  return Dump(object);
}

}  // namespace npud::npuctl
