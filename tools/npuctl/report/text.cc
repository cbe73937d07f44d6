#include "tools/npuctl/report/text.h"

#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "tools/npuctl/common/terminal.h"

namespace npud::npuctl {
namespace {

using absl::StrAppend;
using absl::StrCat;
using Kind = Column::Kind;

// With three of them, that leaves room for the rest and for the job's own text.
constexpr size_t kMaxTableBytes = 300 << 10;

// Names and prose are of any length, so in a terminal they go last.
std::vector<std::string> InTerminalOrder(const std::vector<Column>& columns,
                                         const std::vector<std::string>& row) {
  std::vector<std::string> cells;
  for (const bool last : {false, true}) {
    for (size_t i = 0; i < row.size(); ++i) {
      if ((columns[i].kind >= Kind::kName) == last) cells.push_back(row[i]);
    }
  }
  return cells;
}

// Whether Markdown could take `text[i]` for anything but itself.
bool NeedsEscape(std::string_view text, size_t i) {
  const auto is_word = [text](size_t at) {
    return at < text.size() && absl::ascii_isalnum(text[at]);
  };
  switch (text[i]) {
    case '_':
      return !is_word(i - 1) || !is_word(i + 1);
    case '.':  // It would make a link.
      return absl::EndsWithIgnoreCase(std::string(text.substr(0, i)), "www");
    case ':':  // A link again, or an emoji.
      return i + 1 < text.size() && text[i + 1] != ' ' &&
             !(absl::ascii_isdigit(text[i + 1]) && is_word(i - 1));
    default:
      return std::string_view("\\`*~[]<>&|!#$@").find(text[i]) !=
             std::string_view::npos;
  }
}

// Character references mean the same everywhere, which backslashes do not.
std::string Escaped(std::string_view text) {
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!NeedsEscape(text, i)) {
      escaped += text[i];
      continue;
    }
    // Addresses become links after references have been resolved.
    StrAppend(&escaped, "&#", static_cast<int>(text[i]), ";",
              text[i] == '@' ? "<span></span>" : "");
  }
  return escaped;
}

// In code, GitHub does not look for mentions and issues.
std::string Code(const std::string& text) {
  return text == "-" ? text : StrCat("<code>", Escaped(text), "</code>");
}

std::string MarkdownTable(const Section& section) {
  std::string text;
  std::string rule;
  for (const Column& column : section.columns) {
    StrAppend(&text, "| ", Escaped(column.title), " ");
    rule += column.kind == Kind::kNumber ? "|--:" : "|---";
  }
  StrAppend(&text, "|\n", rule, "|\n");
  size_t left = section.rows.size();
  for (const auto& row : section.rows) {
    if (text.size() > kMaxTableBytes) {
      StrAppend(&text, "\nLeft out for their size: ", Counted(left, "row"),
                ".\n");
      break;
    }
    for (size_t i = 0; i < row.size(); ++i) {
      StrAppend(&text, "| ",
                section.columns[i].kind >= Kind::kName ? Code(row[i])
                                                       : Escaped(row[i]),
                " ");
    }
    text += "|\n";
    --left;
  }
  return text;
}

}  // namespace

std::string ToTables(const Document& document) {
  std::string text = StrCat(document.title, ": ", document.scope, "\n");
  for (const std::string& caveat : document.caveats)
    StrAppend(&text, caveat, "\n");
  if (!document.summary.empty()) StrAppend(&text, document.summary, "\n");
  if (!document.hog.empty()) {
    StrAppend(&text, "Heaviest: ", Quoted(document.hog, 1024), " ",
              document.hog_deeds, "\n");
  }
  for (const Section& section : document.sections) {
    StrAppend(&text, "\n", section.title, "\n");
    std::vector<std::string> titles;
    titles.reserve(section.columns.size());
    for (const Column& column : section.columns)
      titles.push_back(absl::AsciiStrToUpper(column.title));
    Table table = {InTerminalOrder(section.columns, titles)};
    for (const auto& row : section.rows)
      table.push_back(InTerminalOrder(section.columns, row));
    if (!section.rows.empty()) text += FormatTable(table);
    if (!section.note.empty()) StrAppend(&text, section.note, "\n");
  }
  return text;
}

std::string ToMarkdown(const Document& document) {
  std::string text =
      StrCat("## ", document.title, "\n\n", Escaped(document.scope), "\n");
  if (!document.summary.empty()) StrAppend(&text, document.summary, "\n");
  if (!document.hog.empty()) {
    StrAppend(&text, "\n**Heaviest:** ", Code(document.hog), " ",
              document.hog_deeds, "\n");
  }
  for (const std::string& caveat : document.caveats)
    StrAppend(&text, "\n> ", Escaped(caveat), "\n");
  for (const Section& section : document.sections) {
    StrAppend(&text, "\n### ", section.title, "\n");
    if (!section.rows.empty()) StrAppend(&text, "\n", MarkdownTable(section));
    if (!section.note.empty())
      StrAppend(&text, "\n", Escaped(section.note), "\n");
  }
  return text;
}

}  // namespace npud::npuctl
