#include "daemon/history/history_service.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/text.h"
#include "daemon/history/query.h"
#include "daemon/history/writer.h"

namespace npud::daemon {
namespace {

template <typename Response>
using Answer = std::function<absl::StatusOr<Response>(Database* file)>;

// Answers with the file if there is one that can be read, and else without.
template <typename Response>
absl::StatusOr<Response> AnswerFrom(HistoryWriter* writer,
                                    const Answer<Response>& answer,
                                    const std::atomic<bool>& cancelled) {
  if (writer == nullptr) return answer(nullptr);
  absl::StatusOr<Response> response = absl::UnavailableError("it is stuck");
  if (writer->AwaitFile()) {
    absl::StatusOr<Database> file = OpenForQuery(writer->path(), cancelled);
    response = file.ok() ? answer(&*file) : file.status();
  }
  std::string fault = writer->fault();
  if (!response.ok() && !cancelled) {
    const absl::Status& error = response.status();
    if (absl::IsDataLoss(error) || absl::IsInternal(error) ||
        absl::IsNotFound(error)) {
      writer->Suspect();
    }
    if (fault.empty()) {
      fault = absl::StrCat(
          "the history in ", Quoted(writer->path()),
          " cannot be read: ", Printable(std::string(error.message())));
    }
    response = answer(nullptr);
  }
  if (response.ok()) response->set_history_fault(fault);
  return response;
}

// `prepare` runs under the loop's lock, and what it returns does not.
template <typename Response>
QueryQueue::Task MakeTask(const std::shared_ptr<HistoryWriter>& writer,
                          std::function<Answer<Response>()> prepare,
                          HistoryService::Reply<Response> reply) {
  const auto result = std::make_shared<absl::StatusOr<Response>>();
  return {[=, prepare = std::move(prepare)]() -> QueryQueue::Read {
            return [=, answer = prepare()](const std::atomic<bool>& cancelled) {
              *result = AnswerFrom(writer.get(), answer, cancelled);
            };
          },
          [result, reply = std::move(reply)](const absl::Status& status) {
            status.ok() ? reply(std::move(*result)) : reply(status);
          }};
}

}  // namespace

HistoryService::HistoryService(EventLoop& loop, EventLog& log, Arbiter& arbiter,
                               const HistoryOptions& options)
    : log_(log),
      arbiter_(arbiter),
      writer_(options.path.empty() ? nullptr : HistoryWriter::Start(options)),
      feed_(loop, log,
            writer_ ? writer_->npud_start() : absl::ToUnixMicros(absl::Now()),
            options.simulated),
      queries_(loop) {
  if (writer_) arbiter_.SkipJobsBefore(writer_->first_job());
  log.AddSink(std::bind_front(&HistoryService::OnEvent, this));
  log.SetCheckpointSink(std::bind_front(&HistoryService::OnCheckpoint, this));
}

HistoryService::~HistoryService() {
  if (writer_) writer_->Stop(arbiter_.next_job());
}

std::string HistoryService::fault() const {
  return writer_ ? writer_->fault() : "";
}

uint64_t HistoryService::dropped() const {
  return writer_ ? writer_->dropped() : 0;
}

void HistoryService::OnEvent(const Event& event) {
  if (event.type == EventType::kCommand) running_.erase(event.origin.job);
  if (!writer_) return;
  // In case the disk was too slow to tell at the start.
  arbiter_.SkipJobsBefore(writer_->first_job());
  writer_->Add(InWallTime(event));
}

void HistoryService::OnCheckpoint(const Event& command) {
  running_[command.origin.job] = command;
  if (writer_) writer_->KeepRunning(InWallTime(command));
}

Event HistoryService::InWallTime(Event event) const {
  const absl::Duration offset = feed_.Stamp().to_wall_time;
  event.start += offset;
  event.end += offset;
  return event;
}

Query HistoryService::MakeQuery(const v1::ReadEventsRequest& request,
                                const Viewer& viewer, size_t most) const {
  Query query = {request, viewer, feed_.Stamp(), log_.last_sequence()};
  const uint64_t after =
      request.npud_start() == query.stamp.npud_start ? request.after() : 0;
  const auto take = [&](const Event& event) {
    if (event.sequence <= after || query.recent.size() == most) return false;
    if (Matches(event, query.stamp, request, viewer))
      query.recent.push_back(event);
    return true;
  };
  if (request.has_last()) {
    log_.ReadBack(take);
    std::ranges::reverse(query.recent);
  } else {
    log_.Read(after, take);
  }
  return query;
}

std::shared_ptr<void> HistoryService::Read(
    const v1::ReadEventsRequest& untrusted, const Viewer& viewer,
    Reply<v1::ReadEventsResponse> reply) {
  if (const absl::Status status = CheckFilters(untrusted); !status.ok()) {
    reply(status);
    return nullptr;
  }
  v1::ReadEventsRequest request = untrusted;
  request.DiscardUnknownFields();
  const uint64_t start = feed_.Stamp().npud_start;
  const bool stored = request.stored() && writer_ != nullptr;
  if (request.npud_start() == 0 && (request.after() != 0 || !stored))
    request.set_npud_start(start);
  if (request.npud_start() == start && request.after() > log_.last_sequence()) {
    reply(absl::InvalidArgumentError(
        "the cursor is not from this npud; start again from 0"));
    return nullptr;
  }
  // Nothing is known of that npud, so all of this one's is new.
  if (request.npud_start() > start ||
      (request.npud_start() < start && !stored)) {
    request.set_npud_start(start);
    request.set_after(0);
  }
  if (!stored || (request.wait() && request.npud_start() == start))
    return feed_.Read(request, viewer, std::move(reply));
  const auto prepare = [=, this]() -> Answer<v1::ReadEventsResponse> {
    const size_t most =
        request.has_last() ? request.last() : kStoredPageEvents + 1;
    return std::bind_front(ReadPage, MakeQuery(request, viewer, most));
  };
  return queries_.Add(
      viewer.owner.user(),
      MakeTask<v1::ReadEventsResponse>(writer_, prepare, std::move(reply)));
}

std::shared_ptr<void> HistoryService::Report(const v1::ReportRequest& untrusted,
                                             const Viewer& viewer,
                                             Reply<v1::Report> reply) {
  v1::ReadEventsRequest filters;
  filters.set_jobs_only(true);
  filters.set_since_us(untrusted.since_us());
  filters.set_label(untrusted.label());
  if (untrusted.has_uid()) filters.set_uid(untrusted.uid());
  const absl::StatusOr<Grouping> grouping = ParseGrouping(untrusted.by());
  const absl::Status status =
      grouping.ok() ? CheckFilters(filters) : grouping.status();
  if (!status.ok()) {
    reply(status);
    return nullptr;
  }
  const auto prepare = [this, filters, viewer, by = *grouping,
                        rows = untrusted.rows()]() -> Answer<v1::Report> {
    Query query = MakeQuery(filters, viewer, SIZE_MAX);
    // A command that is running is within any --since, however old its sums.
    v1::ReadEventsRequest timeless = filters;
    timeless.clear_since_us();
    for (const auto& [job, command] : running_) {
      if (Matches(command, query.stamp, timeless, viewer))
        query.running.push_back(command);
    }
    return [query = std::move(query), by, rows,
            stored = writer_ != nullptr](Database* file) {
      absl::StatusOr<v1::Report> report = MakeReport(query, by, rows, file);
      if (report.ok()) report->set_stored(stored);
      return report;
    };
  };
  return queries_.Add(viewer.owner.user(),
                      MakeTask<v1::Report>(writer_, prepare, std::move(reply)));
}

}  // namespace npud::daemon
