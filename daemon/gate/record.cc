#include "daemon/gate/record.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace npud::daemon {
namespace {

constexpr char kMagic[] = "npud-holds";
constexpr int kRecordVersion = 1;

struct KindName {
  const char* name;
  Grant::Kind kind;
  gate::Request::Type type;
};

constexpr std::array<KindName, 7> kKinds = {{
    {"context", Grant::Kind::kContext, gate::Request::Type::kAcquire},
    {"turn", Grant::Kind::kTurn, gate::Request::Type::kAcquire},
    {"late-turn", Grant::Kind::kLateTurn, gate::Request::Type::kAcquire},
    {"reserved", Grant::Kind::kReservation, gate::Request::Type::kReserve},
    {"exclusive", Grant::Kind::kReservation, gate::Request::Type::kExclude},
    {"queued-reserved", Grant::Kind::kQueuedReservation,
     gate::Request::Type::kReserve},
    {"queued-exclusive", Grant::Kind::kQueuedReservation,
     gate::Request::Type::kExclude},
}};

// npud's budget is never larger.
constexpr int64_t kMostReserved = 1024;

std::string Hex(std::string_view text) {
  return absl::BytesToHexString({text.data(), text.size()});
}

template <size_t kSize>
bool ParseHex(const std::string& hex, char (&field)[kSize]) {
  if (hex.size() % 2 != 0 || hex.size() > 2 * kSize ||
      !std::ranges::all_of(hex, absl::ascii_isxdigit)) {
    return false;
  }
  // Abseil's own function for this differs between the supported versions.
  std::string text(hex.size() / 2, '\0');
  for (size_t i = 0; i < text.size(); ++i) {
    text[i] = static_cast<char>(std::stoi(hex.substr(2 * i, 2), nullptr, 16));
  }
  gate::SetText(field, text);
  return true;
}

std::optional<gate::Terms> ParseTerms(std::span<const std::string> words) {
  gate::Terms terms;
  if (words.size() < 5 || !absl::SimpleAtoi(words[0], &terms.bell) ||
      !absl::SimpleAtoi(words[1], &terms.idle_after_ms) ||
      !absl::SimpleAtoi(words[2], &terms.firm) ||
      !absl::SimpleAtoi(words[3], &terms.power_mode)) {
    return std::nullopt;
  }
  const std::vector<std::string> numbers =
      absl::StrSplit(words[4], absl::ByAnyChar(":,"), absl::SkipEmpty());
  for (size_t i = 0; i < std::min(numbers.size() / 2, gate::kMostScopes); ++i) {
    if (!absl::SimpleAtoi(numbers[2 * i], &terms.scopes[i].id) ||
        !absl::SimpleAtoi(numbers[2 * i + 1], &terms.scopes[i].max_hold_ms)) {
      return std::nullopt;
    }
  }
  return terms;
}

void AppendTerms(const gate::Terms& terms, std::string& text) {
  absl::StrAppend(&text, " ", terms.bell, " ", terms.idle_after_ms, " ",
                  terms.firm, " ", terms.power_mode, " ");
  for (const gate::Scope& scope : terms.scopes) {
    if (scope.id != 0)
      absl::StrAppend(&text, scope.id, ":", scope.max_hold_ms, ",");
  }
}

std::optional<Grant> ParseGrant(const std::string& line) {
  const std::vector<std::string> words = absl::StrSplit(line, ' ');
  const auto* kind = std::ranges::find(kKinds, words[0], &KindName::name);
  if (words.size() < 10 || kind == kKinds.end()) return std::nullopt;
  Grant grant = {.kind = kind->kind, .request = {.type = kind->type}};
  gate::Request& request = grant.request;
  const bool valid = absl::SimpleAtoi(words[1], &grant.process.pid) &&
                     absl::SimpleAtoi(words[2], &grant.process.inode) &&
                     absl::SimpleAtoi(words[3], &grant.start_time) &&
                     absl::SimpleAtoi(words[4], &grant.uid) &&
                     absl::SimpleAtoi(words[5], &request.id) &&
                     absl::SimpleAtoi(words[6], &request.count) &&
                     absl::SimpleAtob(words[7], &grant.marked) &&
                     ParseHex(words[8], request.command) &&
                     ParseHex(words[9], request.label) &&
                     grant.process.pid >= 0 &&
                     (request.type != gate::Request::Type::kReserve ||
                      request.count <= kMostReserved);
  grant.terms =
      ParseTerms(std::span(words).subspan(10)).value_or(gate::Terms());
  return valid ? std::optional(grant) : std::nullopt;
}

}  // namespace

std::string Record::Format() const {
  std::string text = absl::StrCat(kMagic, " ", kRecordVersion, " ", boot_id,
                                  " ", marks_inode, "\n");
  for (const Grant& grant : grants) {
    const gate::Request& request = grant.request;
    const auto* kind = std::ranges::find_if(kKinds, [&](const KindName& k) {
      return k.kind == grant.kind && k.type == request.type;
    });
    absl::StrAppend(&text, kind->name, " ", grant.process.pid, " ",
                    grant.process.inode, " ", grant.start_time, " ", grant.uid,
                    " ", request.id, " ", request.count,
                    grant.marked ? " 1 " : " 0 ",
                    Hex(gate::GetText(request.command)), " ",
                    Hex(gate::GetText(request.label)));
    AppendTerms(grant.terms, text);
    text += '\n';
  }
  return text;
}

absl::StatusOr<Record> Record::Parse(std::string_view text) {
  const std::vector<std::string> lines =
      absl::StrSplit(absl::string_view(text.data(), text.size()), '\n');
  const std::vector<std::string> header = absl::StrSplit(lines[0], ' ');
  int version = 0;
  if (header.size() < 2 || header[0] != kMagic ||
      !absl::SimpleAtoi(header[1], &version)) {
    return absl::DataLossError("it is not a record of npud's");
  }
  if (version != kRecordVersion) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it has version ", version, ", and this npud reads ", kRecordVersion));
  }
  Record record;
  if (lines.size() < 2 || header.size() < 4 ||
      !absl::SimpleAtoi(header[3], &record.marks_inode)) {
    return absl::DataLossError("its header is damaged");
  }
  record.boot_id = header[2];
  // What follows the last line's end was cut short.
  record.damaged_lines = lines.back().empty() ? 0 : 1;
  for (size_t i = 1; i + 1 < lines.size(); ++i) {
    if (const std::optional<Grant> grant = ParseGrant(lines[i])) {
      record.grants.push_back(*grant);
    } else {
      ++record.damaged_lines;
    }
  }
  return record;
}

}  // namespace npud::daemon
