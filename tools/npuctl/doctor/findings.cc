#include "tools/npuctl/doctor/findings.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/text.h"

namespace npud::doctor {
namespace {

const char* Name(Verdict verdict) {
  constexpr std::array kNames = {"ok", "skipped", "warning", "failed"};
  return kNames[static_cast<size_t>(verdict)];
}

}  // namespace

void Findings::Ok(const std::string& check, const std::string& detail) {
  Add({check, Verdict::kOk, detail});
}

void Findings::Skip(const std::string& check, const std::string& why) {
  Add({check, Verdict::kSkipped, why});
}

void Findings::Warn(const std::string& check, const std::string& detail,
                    const std::string& fix) {
  Add({check, Verdict::kWarning, detail, fix});
}

void Findings::Fail(const std::string& check, const std::string& detail,
                    const std::string& fix) {
  Add({check, Verdict::kFailed, detail, fix});
}

void Findings::Add(const Finding& finding) {
  findings_.push_back({finding.check, finding.verdict,
                       Printable(finding.detail), Printable(finding.fix)});
}

int Findings::Count(Verdict verdict) const {
  return static_cast<int>(
      std::ranges::count(findings_, verdict, &Finding::verdict));
}

std::string Findings::Text() const {
  std::string text;
  for (const Finding& finding : findings_) {
    absl::StrAppendFormat(
        &text, "%-8s %-12s %s\n",
        finding.verdict == Verdict::kFailed ? "FAILED" : Name(finding.verdict),
        finding.check, finding.detail);
    if (!finding.fix.empty()) {
      absl::StrAppendFormat(&text, "%21s %s\n", "fix:", finding.fix);
    }
  }
  absl::StrAppendFormat(&text, "\nfailed: %d, warnings: %d, skipped: %d\n",
                        Count(Verdict::kFailed), Count(Verdict::kWarning),
                        Count(Verdict::kSkipped));
  if (simulated_) {
    text +=
        "The device is simulated by npusim, so none of this says anything "
        "about hardware.\n";
  }
  return text;
}

std::string Findings::Json() const {
  auto checks = nlohmann::ordered_json::array();
  for (const Finding& finding : findings_) {
    checks.push_back({{"check", finding.check},
                      {"verdict", Name(finding.verdict)},
                      {"detail", finding.detail},
                      {"fix", finding.fix}});
  }
  const nlohmann::ordered_json json = {
      {"ok", !failed()}, {"simulated", simulated_}, {"checks", checks}};
  return absl::StrCat(json.dump(2), "\n");
}

}  // namespace npud::doctor
