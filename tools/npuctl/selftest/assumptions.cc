#include "tools/npuctl/selftest/assumptions.h"

#include <cerrno>
#include <cstring>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tools/npuctl/common/daemon_link.h"
#include "tools/npuctl/selftest/through_npud.h"

namespace npud::selftest {
namespace {

using absl::StrCat;
using absl::StrFormat;

// Longer than any driver's watchdog.
constexpr absl::Duration kProbeTimeout = absl::Seconds(120);
constexpr char kReportIt[] = "attach the report to a bug against npud";
constexpr char kStopped[] = "an earlier probe did not finish";

std::string ErrnoName(double error) {
  const char* name = strerrorname_np(static_cast<int>(error));
  return error > 0 && name != nullptr ? name : "no error";
}

uint64_t SwapsSoFar() {
  const auto link = npuctl::DaemonLink::Open();
  if (!link.ok()) return 0;
  const auto status = (*link)->Status(/*cached=*/true);
  return status.ok() ? status->counters().contexts_swapped() : 0;
}

}  // namespace

void Assumptions::Check(bool rerun) {
  profile_["open_ms"] = machine_.survey.Number("open_ms");
  profile_["user_pointers"] = machine_.survey.Number("user_pointers");
  CheckQueries();
  CheckLimit();
  CheckRun();
  CheckMemfd();
  CheckCountUnit();
  CheckWaitExpiry();
  CheckSwaps();
  CheckTwoKernels();
  if (rerun) {
    CheckRerun();
    CheckNeighbour();
    CheckRunlist();
  } else {
    findings_.Skip("rerun",
                   "pass --rerun for warm timings, tile state and runlists; it "
                   "hangs a design whose cores run only once");
  }
  CheckNpud(rerun);
  ReportTimings();
}

std::optional<doctor::ProbeResult> Assumptions::Probe(const std::string& name,
                                                      doctor::Gating gating) {
  if (stopped_) {
    findings_.Skip(name, kStopped);
    return std::nullopt;
  }
  std::vector<std::string> words = spec_.ToWords();
  words.insert(words.begin(), {name, machine_.device.pci_address});
  doctor::ProbeResult result = doctor::RunProbe(words, kProbeTimeout, gating);
  for (const auto& [key, value] : result.values) {
    absl::StrAppend(&transcript_, name, ".", key, " = ", value, "\n");
  }
  if (result.ok()) return result;
  stopped_ = true;
  findings_.Fail(name, result.failure,
                 name == "rerun"
                     ? "leave out --rerun, and run this design with --fresh"
                     : StrCat("if the design works without npud, ", kReportIt));
  return std::nullopt;
}

void Assumptions::Expect(bool holds, const std::string& check,
                         const std::string& seen, const std::string& assumed) {
  if (holds) return findings_.Ok(check, seen);
  findings_.Fail(check, StrCat(seen, "; npud assumes ", assumed), kReportIt);
}

void Assumptions::CompareOutput(const std::string& check,
                                const std::string& digest,
                                const std::string& subject) {
  if (digest_.empty()) {
    return findings_.Skip(check, subject +
                                     " runs, but there is no output to "
                                     "compare with");
  }
  const bool same = digest == digest_;
  Expect(same, check,
         StrCat(subject, " gives ", same ? "the same" : "other", " output"),
         "the same");
}

void Assumptions::CheckQueries() {
  const auto seen = Probe("queries");
  if (!seen) return;
  const double before = seen->Number("before");
  Expect(seen->Number("during") == before + 1 &&
             seen->Number("after") == before && seen->Number("listed") == 1,
         "queries",
         StrCat("the count goes ", before, ", ", seen->Text("during"), ", ",
                seen->Text("after"), " around a context, which is ",
                seen->Number("listed") == 1 ? "listed" : "not listed"),
         "that it is counted and listed, for as long as it exists");
  Expect(seen->Number("ping_errno") == 0, "firmware-status",
         "a request for the firmware's status gives " +
             ErrnoName(seen->Number("ping_errno")),
         "that it tells whether the firmware answers");
  const int wide = machine_.survey.Number("out_of_tree") > 0 ? ENOSPC : EINVAL;
  const double error = seen->Number("too_wide_errno");
  Expect(error == wide, "width",
         "a context wider than the array gives " + ErrnoName(error),
         ErrnoName(wide));
}

void Assumptions::CheckLimit() {
  const auto seen = Probe("limit");
  if (!seen) return;
  const doctor::ProbeResult& survey = machine_.survey;
  const double limit = survey.Has("limit") ? survey.Number("limit")
                                           : machine_.device.context_limit;
  const double total = seen->Number("created") + seen->Number("others");
  Expect(total == limit && seen->Number("counted") == limit, "limit",
         StrCat("the NPU is full at ", total, " contexts, and counts ",
                seen->Text("counted")),
         StrCat(limit, "; fewer can mean lost slots, so reload the driver"));
  const bool out_of_tree = survey.Number("out_of_tree") > 0;
  const double error = seen->Number("errno");
  Expect(out_of_tree ? error == ENOENT : error == EINVAL || error == ENOSPC,
         "full-errno", "one more gives " + ErrnoName(error),
         out_of_tree ? "ENOENT" : "EINVAL or ENOSPC");
  if (total <= 64) profile_["contexts"] = total;
  for (const char* key : {"create_ms", "destroy_ms"}) {
    if (seen->Has(key)) profile_[key] = seen->Number(key);
  }
}

void Assumptions::CheckRun() {
  const auto seen = Probe("run");
  if (!seen) return;
  run_times_ = StrFormat(", first run %.0f us", seen->Number("first_run_us"));
  const std::string digest = seen->Text("digest");
  constexpr char kFix[] = "pass real inputs with --in, or use another design";
  if (digest != seen->Text("second_digest")) {
    findings_.Warn("run", "two new contexts give different output", kFix);
  } else if (digest == Digest(work_.buffers)) {
    findings_.Warn("run", "the run completes, but changes no buffer", kFix);
  } else {
    digest_ = digest;
    findings_.Ok("run", "two new contexts give the same output through XRT");
  }
}

void Assumptions::CheckMemfd() {
  if (machine_.survey.Number("user_pointers") == 0) {
    findings_.Ok("memfd", "the driver refuses to wrap one, so npud copies");
  } else if (const auto seen = Probe("memfd")) {
    CompareOutput("memfd", seen->Text("digest"), "a wrapped memfd");
  }
}

// Only for the form that hosts are known to pass in both units.
void Assumptions::CheckCountUnit() {
  if (!work_.instructions ||
      work_.instructions->form != formats::InstructionForm::kTransaction ||
      work_.kernel.Find(formats::Role::kOpcode) == nullptr) {
    findings_.Skip("count-unit", "it takes an xclbin with a raw transaction");
  } else if (const auto seen = Probe("count-unit")) {
    CompareOutput("count-unit", seen->Text("digest"),
                  "a count in words instead of bytes");
  }
}

void Assumptions::CheckWaitExpiry() {
  const auto seen = Probe("wait-expiry");
  if (!seen) return;
  if (!seen->Has("expiry")) {
    return findings_.Skip("wait-expiry",
                          "no wait of 1 ms expired; try a longer design");
  }
  findings_.Ok("wait-expiry",
               StrCat("a wait that expires ", seen->Text("expiry"),
                      ", and the run still completes"));
}

void Assumptions::CheckSwaps() {
  const uint64_t before = SwapsSoFar();
  const auto seen = Probe("swaps", doctor::Gating::kSwapping);
  if (!seen) return;
  const uint64_t swaps = SwapsSoFar() - before;
  if (swaps == 0)
    return findings_.Skip("swaps", "the gate swapped nothing out");
  CompareOutput("swaps", seen->Text("digest"),
                StrCat("a gated program with ", swaps, " swaps"));
}

void Assumptions::CheckTwoKernels() {
  if (!work_.SecondKernel()) {
    return findings_.Skip(
        "two-kernels",
        "it takes a full ELF with two kernels that each load a PDI");
  }
  const auto seen = Probe("two-kernels");
  if (!seen) return;
  const auto right = [&](const char* key) {
    return seen->Text(key) == seen->Text("alone");
  };
  Expect(right("beside"), "two-kernels",
         StrCat("a second kernel gives ", right("beside") ? "its own" : "other",
                " output while the first one's run is kept, which npud does",
                right("in_place") ? "" : " and must"),
         "that keeping each kernel's run is enough");
}

void Assumptions::CheckNeighbour() {
  const auto seen = Probe("neighbour");
  if (!seen) return;
  const auto as_usual = [&](const char* key) {
    return seen->Text(key) == seen->Text("at_once");
  };
  if (!seen->Has("awake")) {
    return Expect(as_usual("beside"), "neighbour",
                  StrCat("the design shows no tile state, and gives ",
                         as_usual("beside") ? "the same" : "other",
                         " output after another context's run"),
                  "the same");
  }
  findings_.Ok(
      "neighbour",
      StrCat("tile state ", as_usual("beside") ? "outlasts" : "is lost to",
             " another context's run"));
  // That driver swaps an idle context out regardless, and npud says so.
  if (machine_.survey.Number("out_of_tree") > 0) return;
  Expect(as_usual("awake"), "keep-alive",
         StrCat("tile state ", as_usual("awake") ? "outlasts" : "is lost in",
                " 6 s with a query each second"),
         "that it lasts");
}

void Assumptions::CheckRunlist() {
  const auto seen = Probe("runlist");
  if (!seen) return;
  const bool npu1 = machine_.device.generation == Generation::kNpu1;
  if (seen->Text("listed") == seen->Text("apart")) {
    return findings_.Ok(
        "runlist",
        StrCat("a runlist gives the same output as separate runs",
               npu1 ? ", so npud's `batching` may be worth turning on" : ""));
  }
  profile_["runlist_bug"] = 1;
  const std::string detail =
      seen->Has("state") ? "a runlist ends in ERT state " + seen->Text("state")
                         : "a runlist gives other output than separate runs";
  if (npu1)
    return findings_.Warn("runlist", detail,
                          "leave npud's `batching` off, and use no chains");
  findings_.Fail(
      "runlist", detail,
      StrCat("turn npud's `batching` off, use no chains, and ", kReportIt));
}

void Assumptions::CheckRerun() {
  const auto seen = Probe("rerun");
  if (!seen) return;
  for (const char* key : {"dispatch_us", "switch_us"}) {
    profile_[key] = seen->Number(key);
  }
  absl::StrAppendFormat(&run_times_, ", warm run %.0f us, switch %.0f us",
                        profile_["dispatch_us"], profile_["switch_us"]);
  if (digest_.empty() || seen->Text("digest") == digest_) {
    return findings_.Ok("rerun", "a context runs again");
  }
  findings_.Warn("rerun", "a context's second run gives other output",
                 "the design keeps state, so keep it out of share groups");
}

void Assumptions::CheckNpud(bool rerun) {
  if (stopped_) return findings_.Skip("npud", kStopped);
  const absl::StatusOr<NpudRun> run = RunThroughNpud(work_, rerun);
  if (!run.ok()) {
    return findings_.Fail("npud", std::string(run.status().message()),
                          kReportIt);
  }
  absl::StrAppend(&transcript_, "npud.digest = ", run->digest, "\n");
  CompareOutput("npud", run->digest, "a job through npud");
  if (run->warm_us) {
    absl::StrAppendFormat(&run_times_, ", through npud %.0f us", *run->warm_us);
  }
}

void Assumptions::ReportTimings() {
  if (!profile_.contains("create_ms")) {
    return findings_.Skip("timings", "no context was timed");
  }
  findings_.Ok("timings",
               StrFormat("open %.1f ms, create %.1f ms, destroy %.1f ms%s",
                         profile_["open_ms"], profile_["create_ms"],
                         profile_["destroy_ms"], run_times_));
}

}  // namespace npud::selftest
