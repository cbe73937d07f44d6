#include "tools/npuctl/report/html_chart.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "tools/npuctl/common/cells.h"

namespace npud::npuctl {
namespace {

using absl::StrAppendFormat;
using Values = google::protobuf::RepeatedField<double>;

// As many as a phone has room for.
constexpr int kMaxTimeLabels = 4;
constexpr int64_t kHour = 3600;
constexpr int64_t kDay = 24 * kHour;
constexpr auto kLabelSteps = std::to_array<int64_t>(
    {1,         2,         5,          10,   15,       30,       60,
     120,       300,       600,        900,  1800,     kHour,    2 * kHour,
     3 * kHour, 6 * kHour, 12 * kHour, kDay, 2 * kDay, 7 * kDay, 14 * kDay});

// In seconds since 1970.
struct TimeAxis {
  double Percent(double time) const {
    return std::clamp(100 * (time - start) / length, 0.0, 100.0);
  }

  double start;
  double length;
};

// A round number that is no less, and whose half is round too.
double RoundUp(double value) {
  if (value <= 0) return 1;
  const double power = std::pow(10, std::floor(std::log10(value)));
  for (const double factor : {1.0, 1.6, 2.0, 4.0, 6.0, 8.0}) {
    if (factor * power * 1.001 >= value) return factor * power;
  }
  return 10 * power;
}

// The plot is stretched to any width, so its text is HTML and not SVG.
std::string TimeLabels(const TimeAxis& axis) {
  const auto least =
      static_cast<int64_t>(std::ceil(axis.length / kMaxTimeLabels));
  const auto* const known = std::ranges::lower_bound(kLabelSteps, least);
  const int64_t step =
      known != kLabelSteps.end() ? *known : (least / kDay + 1) * kDay;
  const char* format = step < 60 ? "%H:%M:%S" : "%H:%M";
  if (step >= 6 * kHour) format = step < kDay ? "%a %H:%M" : "%b %d";
  const absl::TimeZone zone = absl::LocalTimeZone();
  const auto start = static_cast<int64_t>(axis.start);
  const int64_t offset = zone.At(absl::FromUnixSeconds(start)).offset;
  std::string html;
  for (int64_t time = (start + offset) / step * step + step - offset;
       axis.Percent(static_cast<double>(time)) < 96; time += step) {
    StrAppendFormat(
        &html, R"(<span class="axis x" style="left:%.1f%%">%s</span>)",
        axis.Percent(static_cast<double>(time)),
        absl::FormatTime(format, absl::FromUnixSeconds(time), zone));
  }
  return html;
}

// Shades the heaviest row's longest hold, if that is wide enough to see.
std::string HogBand(const v1::Report& report, const TimeAxis& axis) {
  if (report.rows().empty()) return "";
  const v1::ReportRow& hog = report.rows(0);
  const double end = static_cast<double>(hog.longest_hold_end_us()) / 1e6;
  const double left = axis.Percent(end - hog.longest_hold_s());
  const double width = axis.Percent(end) - left;
  if (width < 0.3) return "";
  return absl::StrFormat(R"(<rect x="%.2f" width="%.2f" height="100"/>)", left,
                         width);
}

std::string Figure(const char* name, const char* title, const Values& values,
                   const v1::Report& report) {
  const double period = static_cast<double>(report.chart().period_us()) / 1e6;
  const TimeAxis axis = {static_cast<double>(report.chart().start_us()) / 1e6,
                         period * values.size()};
  const double most = *std::max_element(values.begin(), values.end());
  const double top = RoundUp(most);
  const std::string band = HogBand(report, axis);
  std::string html = absl::StrFormat(
      R"(<figure class="%s"><h2>%s</h2><div class="plot"><svg role="img" )"
      R"(aria-label="%s over time, at most %.3g" viewBox="0 0 100 100" )"
      R"(preserveAspectRatio="none">%s)",
      name, title, title, most, band);
  std::string labels = TimeLabels(axis);
  for (const int y : {0, 50, 100}) {
    StrAppendFormat(&html, R"(<line x2="100" y1="%d" y2="%d"/>)", y, y);
    StrAppendFormat(&labels,
                    R"(<span class="axis y" style="top:%d%%">%g</span>)", y,
                    top * (100 - y) / 100);
  }
  html += "<path d=\"M0 100";
  for (int i = 0; i < values.size(); ++i) {
    StrAppendFormat(&html, "V%.1fH%.2f", 100 - 100 * values[i] / top,
                    100.0 * (i + 1) / values.size());
  }
  return absl::StrCat(
      html, "V100Z\"/></svg>", labels, "</div><p class=\"faint\">Means over ",
      ShortTime(absl::Seconds(period)), ".",
      band.empty() ? "" : " The heaviest one's longest hold is shaded.",
      "</p></figure>\n");
}

}  // namespace

std::string HtmlCharts(const v1::Report& report) {
  const v1::Report::Chart& chart = report.chart();
  if (chart.slots().empty() || chart.waiters().empty() ||
      chart.period_us() == 0)
    return "";
  return absl::StrCat("<div class=\"charts\">\n",
                      Figure("slots", "Slots held", chart.slots(), report),
                      Figure("waiters", "Waiting", chart.waiters(), report),
                      "</div>\n");
}

}  // namespace npud::npuctl
