#include "tools/npuctl/report/html.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "tools/npuctl/report/html_chart.h"

namespace npud::npuctl {
namespace {

using absl::StrAppend;
using absl::StrCat;
using Kind = Column::Kind;

constexpr char kHead[] = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff;
  --text: #1b2028; --faint: #5b6573; --line: #dde1e7; --slots: #2f6fd0;
  --waiters: #c2570c; --hog: #fdf0d5; }
@media (prefers-color-scheme: dark) {
  :root { --page: #111418; --card: #1a1f26; --text: #e4e8ee; --faint: #9aa5b4;
    --line: #323a45; --slots: #6ba3f5; --waiters: #f29a55; --hog: #3a3118; }
}
* { box-sizing: border-box; }
body { max-width: 70rem; margin: 0 auto; padding: 1.25rem 1rem 2rem;
  background: var(--page); color: var(--text);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 1.6rem; }
h2 { margin: 0 0 .5rem; font-size: 1.05rem; }
p { margin: .4rem 0 0; }
.faint, dt, th, .axis { color: var(--faint); }
section, figure, dl > div, .hog, .caveat { margin: .75rem 0 0;
  padding: .75rem 1rem; background: var(--card); border: 1px solid var(--line);
  border-radius: 8px; min-width: 0; }
.hog { background: var(--hog); }
.caveat { border-left: 4px solid var(--waiters); }
dl, .charts { display: grid; gap: 0 .75rem; margin: 0; }
dl { grid-template-columns: repeat(4, 1fr); }
dd { margin: 0; font-size: 1.5rem; font-weight: 600; }
.charts { grid-template-columns: 1fr 1fr; }
.plot { position: relative; height: 9rem; margin: 1.1rem 0 1.5rem 2.2rem; }
.plot svg { display: block; width: 100%; height: 100%; }
.plot line { stroke: var(--line); vector-effect: non-scaling-stroke; }
.plot rect { fill: var(--hog); }
.slots path { fill: var(--slots); }
.waiters path { fill: var(--waiters); }
.axis { position: absolute; font-size: .75rem; white-space: nowrap; }
.axis.y { right: 100%; padding-right: .4rem; transform: translateY(-50%); }
.axis.x { top: 100%; padding-top: .2rem; transform: translateX(-50%); }
figure p, section p { font-size: .85rem; }
table { width: 100%; border-collapse: collapse; }
th { font-size: .8rem; font-weight: 600; white-space: nowrap; }
th, td { padding: .35rem 0 .35rem 1rem; text-align: left; vertical-align: top; }
th:first-child, td:first-child { padding-left: 0; width: 40%; }
td { border-top: 1px solid var(--line); }
.number, .word { white-space: nowrap; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
.bar { height: 4px; margin-top: 3px; min-width: 2px; border-radius: 2px;
  background: var(--slots); }
@media (max-width: 52rem) {
  dl { grid-template-columns: 1fr 1fr; }
  .charts { grid-template-columns: 1fr; }
  thead, td.none { display: none; }
  table, tbody { display: block; }
  tr { display: flex; flex-wrap: wrap; gap: .1rem .9rem; padding: .5rem 0;
    border-top: 1px solid var(--line); }
  td { padding: 0; border: 0; font-size: .85rem; }
  td:first-child { width: 100%; font-size: 1em; font-weight: 600; }
  td + td::before { content: attr(data-title) " "; color: var(--faint); }
}
</style>
)";

std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"},
                                    {"<", "&lt;"},
                                    {">", "&gt;"},
                                    {"\"", "&quot;"},
                                    {"'", "&#39;"}});
}

const char* ClassOf(const Column& column) {
  if (column.kind == Kind::kNumber) return "number";
  return column.kind == Kind::kWord ? "word" : "text";
}

std::string HtmlTable(const Section& section) {
  std::string html = "<table>\n<thead><tr>";
  for (const Column& column : section.columns) {
    StrAppend(&html, "<th class=\"", ClassOf(column), "\">",
              Escaped(column.title), "</th>");
  }
  html += "</tr></thead>\n<tbody>\n";
  for (size_t row = 0; row < section.rows.size(); ++row) {
    html += "<tr>";
    for (size_t i = 0; i < section.columns.size(); ++i) {
      const std::string& cell = section.rows[row][i];
      // On a narrow screen a cell carries its title, and an empty one goes.
      StrAppend(&html, "<td class=\"", ClassOf(section.columns[i]),
                i > 0 && cell == "-" ? " none" : "", "\" data-title=\"",
                Escaped(section.columns[i].title), "\">", Escaped(cell));
      if (i == 0 && !section.weights.empty()) {
        absl::StrAppendFormat(&html,
                              R"(<div class="bar" style="width:%.1f%%"></div>)",
                              100 * section.weights[row]);
      }
      html += "</td>";
    }
    html += "</tr>\n";
  }
  return html + "</tbody>\n</table>\n";
}

}  // namespace

std::string ToHtml(const Document& document, const v1::Report& report) {
  std::string html =
      StrCat(kHead, "<title>", document.title,
             "</title>\n</head>\n<body>\n<h1>", document.title,
             "</h1>\n<p class=\"faint\">", Escaped(document.scope), "</p>\n");
  for (const std::string& caveat : document.caveats)
    StrAppend(&html, "<p class=\"caveat\">", Escaped(caveat), "</p>\n");
  if (!document.hog.empty()) {
    StrAppend(&html, "<p class=\"hog\">Heaviest: <strong><bdi>",
              Escaped(document.hog), "</bdi></strong> ", document.hog_deeds,
              "</p>\n");
  }
  html += "<dl>\n";
  for (const auto& [title, value] : document.totals)
    StrAppend(&html, "<div><dt>", title, "</dt><dd>", value, "</dd></div>\n");
  StrAppend(&html, "</dl>\n", HtmlCharts(report));
  for (const Section& section : document.sections) {
    StrAppend(&html, "<section>\n<h2>", section.title, "</h2>\n");
    if (!section.rows.empty()) html += HtmlTable(section);
    if (!section.note.empty())
      StrAppend(&html, "<p class=\"faint\">", Escaped(section.note), "</p>\n");
    html += "</section>\n";
  }
  return html + "</body>\n</html>\n";
}

}  // namespace npud::npuctl
