#include "tools/npuctl/exec/audit.h"

#include <memory>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/spawn.h"
#include "tools/npuctl/common/daemon_link.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/exec/relay.h"

namespace npud {
namespace {

using npuctl::DaemonLink;

// Well within the time for which one call has npud watch.
constexpr absl::Duration kPeriod = absl::Milliseconds(250);
// Signals for the command wait this long at most.
constexpr absl::Duration kPatience = absl::Seconds(2);
// A dormant npud has to open the NPU first.
constexpr absl::Duration kTimeToCount = absl::Seconds(20);
constexpr size_t kMostNames = 8;

// Adds up what npud, or one npud after another, has seen.
class Watch {
 public:
  absl::Status Start() {
    NPUD_ASSIGN_OR_RETURN(const auto patient, DaemonLink::Open());
    NPUD_ASSIGN_OR_RETURN(last_, patient->Audit());
    // Or those that an idle npud has not noticed would seem new.
    LookAfresh(/*adds=*/false);
    if (last_.present() > 0) {
      npuctl::Say(absl::StrCat("programs outside npud already hold ",
                               Counted(last_.present(), "context"),
                               "; only further ones count"));
    }
    return absl::OkStatus();
  }

  // Takes in a count that begins after this call, or notes that there is none.
  void LookAfresh(bool adds) {
    const absl::Time end = absl::Now() + kTimeToCount;
    for (Look(adds); last_.stale() && link_ != nullptr; Look(adds)) {
      if (absl::Now() > end)
        return void(gaps_.insert("the NPU did not answer"));
      absl::SleepFor(absl::Milliseconds(10));
    }
  }

  void Look(bool adds = true) {
    absl::StatusOr<v1::AuditResponse> now = Ask();
    if (!now.ok()) link_ = nullptr;
    if (!now.ok() || now->npud_id() != last_.npud_id())
      gaps_.insert("npud was away");
    if (!now.ok()) return;
    if (!now->hindrance().empty()) gaps_.insert(Printable(now->hindrance()));
    // To a new npud, those that were there before are new too.
    const uint64_t known =
        now->npud_id() == last_.npud_id() ? last_.created() : last_.present();
    if (adds && now->created() > known) {
      created_ += now->created() - known;
      if (!now->latest().empty() && names_.size() < kMostNames)
        names_.insert(Printable(now->latest()));
    }
    last_ = *std::move(now);
  }

  // Says what was seen, and returns whether the audit passes.
  bool Conclude(bool strict) const {
    if (!gaps_.empty()) {
      npuctl::Say("the audit may have missed contexts: " +
                  absl::StrJoin(gaps_, "; "));
    }
    if (created_ == 0) return !strict || gaps_.empty();
    npuctl::Say(absl::StrCat(
        "the audit failed: programs outside npud created at least ",
        Counted(created_, "context"),
        names_.empty() ? "" : " (" + absl::StrJoin(names_, ", ") + ")",
        "; start every program that uses the NPU with `npuctl exec --`"));
    return false;
  }

 private:
  absl::StatusOr<v1::AuditResponse> Ask() {
    if (link_ == nullptr) {
      NPUD_ASSIGN_OR_RETURN(link_, DaemonLink::Open(kPatience));
    }
    return link_->Audit();
  }

  std::unique_ptr<DaemonLink> link_;
  v1::AuditResponse last_;
  uint64_t created_ = 0;
  std::set<std::string> names_;
  std::set<std::string> gaps_;
};

}  // namespace

int Audit(const AuditOptions& options) {
  if (options.command.empty()) {
    return npuctl::Fail(absl::InvalidArgumentError(
        "no command; write `npuctl audit -- COMMAND...`"));
  }
  const absl::StatusOr<npuctl::Relay> relay = npuctl::Relay::Create();
  if (!relay.ok()) return npuctl::Fail(relay.status());
  Watch watch;
  if (const absl::Status status = watch.Start(); !status.ok())
    return npuctl::Fail(status);
  const absl::StatusOr<pid_t> child =
      Spawn(options.command, {.blocked_signals = relay->first_mask()});
  if (!child.ok()) {
    npuctl::Say(Printable(std::string(child.status().message())));
    return absl::IsNotFound(child.status()) ? kExitNoSuchCommand
                                            : kExitCannotExecute;
  }
  std::optional<Exit> exit;
  while (!(exit = relay->Wait(*child, kPeriod))) watch.Look();
  watch.LookAfresh(/*adds=*/true);
  const bool clean = watch.Conclude(options.strict);
  const int code = exit->Imitate();
  return code != kExitOk || clean ? code : kExitJobFailed;
}

}  // namespace npud
