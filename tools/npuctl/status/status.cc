#include "tools/npuctl/status/status.h"

#include <chrono>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/str_cat.h"
#include "client/cpp/output_file.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/device/device.h"
#include "tools/npuctl/common/cells.h"
#include "tools/npuctl/common/daemon_link.h"
#include "tools/npuctl/common/json.h"
#include "tools/npuctl/common/terminal.h"

namespace npud {
namespace {

using absl::StrCat;
using npuctl::OrDash;
using npuctl::Table;

absl::StatusOr<v1::DaemonStatus> Fetch(bool cached) {
  NPUD_ASSIGN_OR_RETURN(const auto link, npuctl::DaemonLink::Open());
  return link->Status(cached);
}

std::string Time(uint64_t ms) {
  return ms < 1000 ? StrCat(ms, " ms")
                   : npuctl::FormatTime(std::chrono::milliseconds(ms));
}

// Appends the cells under USER, PID, GROUP and LABEL.
std::vector<std::string> WithOwner(std::vector<std::string> row,
                                   const v1::Owner& owner) {
  row.insert(row.end(), {npuctl::UserName(owner.uid(), owner.container()),
                         OrDash(owner.pid()), OrDash(owner.share_group()),
                         OrDash(owner.label())});
  return row;
}

Table Summary(const v1::DaemonStatus& status) {
  const v1::Device& device = status.device();
  const v1::Budget& budget = status.budget();
  const v1::Counters& counters = status.counters();
  Table rows = {
      {"Device", StrCat(device.generation(), ", ", device.state(),
                        device.simulated() ? ", simulated by npusim" : "")},
      {"", StrCat(device.name(), device.name().empty() ? "at " : " at ",
                  device.pci_address(), ", ", device.columns(), " columns")}};
  if (!device.diagnosis().empty()) rows.push_back({"", device.diagnosis()});
  if (device.copies_buffers()) {
    rows.push_back(
        {"", "buffers are copied, because the driver refuses user pointers"});
  }
  if (!device.power_mode().empty())
    rows.push_back({"Power", device.power_mode()});
  std::string slots = npuctl::DescribeSlots(budget);
  if (budget.available() != budget.limit()) {
    absl::StrAppend(&slots, ", so ", budget.available(), " available");
  }
  if (budget.device_limit() != budget.limit()) {
    absl::StrAppend(&slots, "; the device has ", budget.device_limit());
  }
  if (budget.max_tenants() != 0) {
    absl::StrAppend(&slots, "; at most ",
                    Counted(budget.max_tenants(), "tenant"));
  }
  rows.insert(
      rows.end(),
      {{"Slots", slots},
       {"Jobs", StrCat(counters.jobs_completed(), " completed, ",
                       counters.jobs_failed(), " failed")},
       {"Contexts", StrCat(counters.contexts_created(), " created, ",
                           counters.contexts_evicted(), " evicted, ",
                           counters.contexts_swapped(), " swapped")},
       {"Store", StrCat(status.store().artifacts(), " files, ",
                        FormatBytes(status.store().bytes()), " of ",
                        FormatBytes(status.store().limit_bytes()))},
       {"npud", StrCat(status.version().release(), ", pid ", status.pid(),
                       ", connections: ", status.connections())}});
  if (!status.history_file().empty())
    rows.push_back({"History", status.history_file()});
  if (!status.history_fault().empty())
    rows.push_back({"", status.history_fault()});
  return rows;
}

Table Contexts(const v1::DaemonStatus& status) {
  Table rows = {{"CONTEXT", "KIND", "STATE", "DESIGN", "COLUMNS", "AGE", "USER",
                 "PID", "GROUP", "LABEL"}};
  for (const v1::Context& context : status.contexts()) {
    rows.push_back(
        WithOwner({StrCat(context.id()), context.kind(), context.state(),
                   OrDash(context.design().substr(0, 12)),
                   OrDash(context.columns()), Time(context.age_ms())},
                  context.owner()));
  }
  return rows;
}

Table Reservations(const v1::DaemonStatus& status) {
  Table rows = {{"RESERVED", "USER", "PID", "GROUP", "LABEL"}};
  for (const v1::Reservation& reservation : status.reservations()) {
    rows.push_back(WithOwner(
        {reservation.exclusive() ? "exclusive"
                                 : StrCat(reservation.contexts(), " contexts")},
        reservation.owner()));
  }
  return rows;
}

Table Holders(const v1::DaemonStatus& status) {
  Table rows = {{"JOB", "HOLDER", "HELD", "KEEPS WAITING", "USER", "PID",
                 "GROUP", "LABEL"}};
  for (const v1::Hold& hold : status.holds()) {
    rows.push_back(WithOwner(
        {StrCat(hold.job()),
         hold.kind() + (hold.ending() ? ", told to end" : ""),
         Time(hold.held_ms()),
         hold.blocks() == 0
             ? "-"
             : StrCat(hold.blocks(), ", for ", Time(hold.blocking_ms()))},
        hold.owner()));
  }
  return rows;
}

Table Queue(const v1::DaemonStatus& status) {
  Table rows = {{"JOB", "WAITING", "FOR", "WAITED", "GIVES UP IN", "USER",
                 "PID", "GROUP", "LABEL"}};
  for (const v1::Waiter& waiter : status.queue()) {
    rows.push_back(
        WithOwner({OrDash(waiter.id()), waiter.kind(), waiter.waiting_for(),
                   Time(waiter.waited_ms()),
                   waiter.timeout_ms() == 0 ? "-" : Time(waiter.timeout_ms())},
                  waiter.owner()));
  }
  return rows;
}

std::string Describe(const v1::DaemonStatus& status) {
  std::string text = npuctl::FormatTable(Summary(status));
  for (const Table& rows : {Contexts(status), Reservations(status),
                            Holders(status), Queue(status)}) {
    if (rows.size() > 1)
      absl::StrAppend(&text, "\n", npuctl::FormatTable(rows));
  }
  return text;
}

absl::Status SaveMetrics(const MetricsOptions& options) {
  NPUD_ASSIGN_OR_RETURN(const auto file,
                        client::OutputFile::Open(options.path));
  NPUD_ASSIGN_OR_RETURN(const auto link, npuctl::DaemonLink::Open());
  NPUD_ASSIGN_OR_RETURN(const auto metrics, link->Metrics());
  NPUD_RETURN_IF_ERROR(
      file->Write({options.json ? npuctl::ToJson(metrics) : metrics.text()}));
  return file->Commit();
}

}  // namespace

int ShowStatus(const StatusOptions& options) {
  const absl::StatusOr<v1::DaemonStatus> status = Fetch(options.cached);
  if (!status.ok()) return npuctl::Fail(status.status());
  return npuctl::Print(options.json ? npuctl::ToJson(*status)
                                    : Describe(*status));
}

int ShowDevices(const DevicesOptions& options) {
  using npuctl::Json;
  Json list = Json::array();
  Table rows = {{"INDEX", "ADDRESS", "NODE", "GENERATION", "CONTEXTS",
                 "FIRMWARE", "POWER", "NAME"}};
  for (const Device& device : ListDevices()) {
    const absl::StatusOr<Device> part = Classify(device);
    const std::string generation =
        part.ok() ? GenerationName(part->generation) : "";
    const int limit = part.ok() ? part->context_limit : 0;
    const std::string firmware = Attribute(device.sysfs / "fw_version");
    const std::string power = Attribute(device.sysfs / "power/runtime_status");
    const std::string problem(part.status().message());
    rows.push_back({absl::StrCat(list.size()), device.pci_address, device.node,
                    OrDash(generation), OrDash(limit), OrDash(firmware),
                    OrDash(power),
                    device.name + (device.simulated ? " (simulated)" : "")});
    if (!part.ok()) rows.push_back({"", problem});
    list.push_back({{"index", list.size()},
                    {"pci_address", device.pci_address},
                    {"node", device.node},
                    {"generation", generation},
                    {"contexts", limit},
                    {"firmware", firmware},
                    {"power", power},
                    {"name", device.name},
                    {"simulated", device.simulated},
                    {"problem", problem}});
  }
  std::string text = list.empty() ? "" : npuctl::FormatTable(rows);
  if (options.json) text = npuctl::Dump(Json{{"devices", list}});
  const int code = npuctl::Print(text);
  return list.empty() ? npuctl::Fail(FindDevice("").status()) : code;
}

int WriteMetrics(const MetricsOptions& options) {
  const absl::Status status = SaveMetrics(options);
  return status.ok() ? kExitOk : npuctl::Fail(status);
}

}  // namespace npud
