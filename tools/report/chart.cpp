#include "tools/report/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "tools/report/markup.hpp"

namespace engine::report {
namespace {

// The plot's edges, in a picture of 480 by 280. They leave room for ticks of seven digits.
constexpr double kLeft = 80;
constexpr double kRight = 448;
constexpr double kTop = 10;
constexpr double kBottom = 236;

// Okabe and Ito's colours, which colour-blind readers can tell apart.
constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222"};
// Paths from a point: a circle, a square, a triangle, a diamond, and a triangle upside down.
constexpr std::array kMarkers{"m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0", "m-3-3h6v6h-6z", "m0-4 4 7h-8z",
                              "m0-4.5 4.5 4.5-4.5 4.5-4.5-4.5z", "m0 4 4-7h-8z"};

class Scale {
 public:
  Scale(const Chart& chart, const Axis& axis, double Point::* coordinate, double start, double end)
      : logarithmic_(axis.logarithmic), start_(start), end_(end) {
    std::vector<double> values;
    for (const Series& series : chart.series) {
      for (const Point& point : series.points) values.push_back(point.*coordinate);
    }
    const auto [lowest, highest] = std::ranges::minmax(values);
    ticks_ = choose_ticks(lowest, highest, logarithmic_);
  }

  const std::vector<double>& ticks() const { return ticks_; }

  double place(double value) const {
    const double first = warp(ticks_.front());
    return start_ + (end_ - start_) * (warp(value) - first) / (warp(ticks_.back()) - first);
  }

 private:
  double warp(double value) const { return logarithmic_ ? std::log10(value) : value; }

  bool logarithmic_;
  double start_;
  double end_;
  std::vector<double> ticks_;
};

// Far beyond anything measured, and far enough from a double's ends to leave room for the ticks.
bool can_show(const Axis& axis, double value) {
  return value < 1e100 && (value > 1e-100 || (value == 0 && !axis.logarithmic));
}

std::string draw_axes(const Chart& chart, const Scale& across, const Scale& up) {
  std::string svg;
  for (const double tick : across.ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}">{4:.7g}</text>)",
                       across.place(tick), kTop, kBottom, kBottom + 16, tick);
  }
  for (const double tick : up.ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M{1} {0:.1f}H{2}"/><text class="y" x="{3}" y="{0:.1f}">{4:.7g}</text>)",
                       up.place(tick), kLeft, kRight, kLeft - 6, tick);
  }
  return svg +
         fmt::format(R"svg(<text x="{}" y="{}">{}</text><text transform="translate(13 {})rotate(-90)">{}</text>)svg",
                     (kLeft + kRight) / 2, kBottom + 36, escape(chart.x.label), (kTop + kBottom) / 2,
                     escape(chart.y.label));
}

std::string draw_line(const Series& series, std::size_t style, const std::string& path) {
  if (series.marks == Series::Marks::kPoints) return {};
  return fmt::format(R"(<path class="line{}" stroke="{}" d="{}"/>)", series.is_level ? " dashed" : "",
                     kColours.at(style % kColours.size()), path);
}

std::string draw_marker(const Series& series, std::size_t style, const Point& at) {
  if (series.marks == Series::Marks::kLine) return {};
  return fmt::format(R"(<path fill="{}" d="M{:.1f} {:.1f}{}"{})", kColours.at(style % kColours.size()), at.x, at.y,
                     kMarkers.at(style % kMarkers.size()),
                     at.label.empty() ? "/>" : fmt::format("><title>{}</title></path>", escape(at.label)));
}

std::string draw_series(const Series& series, std::size_t style, const Scale& across, const Scale& up) {
  constexpr std::size_t kMostMarkers = 12;  // on a line
  const std::size_t stride = series.marks == Series::Marks::kPoints ? 1 : series.points.size() / kMostMarkers + 1;
  std::string path;
  std::string markers;
  for (std::size_t index = 0; index < series.points.size(); ++index) {
    const Point& point = series.points[index];
    const Point at{across.place(point.x), up.place(point.y), point.label};
    path += series.is_level ? fmt::format("M{} {:.1f}H{}", kLeft, at.y, kRight)
                            : fmt::format("{}{:.1f} {:.1f}", index == 0 ? 'M' : 'L', at.x, at.y);
    if (index % stride == 0) markers += draw_marker(series, style, at);
  }
  return draw_line(series, style, path) + markers;
}

}  // namespace

std::vector<double> choose_ticks(double lowest, double highest, bool logarithmic) {
  constexpr int kMostSteps = 6;
  std::vector<double> ticks;
  if (logarithmic) {
    const int first = static_cast<int>(std::floor(std::log10(lowest)));
    const int decades = std::max(1, static_cast<int>(std::ceil(std::log10(highest))) - first);
    const int stride = (decades + kMostSteps - 1) / kMostSteps;
    for (int power = 0; power < decades + stride; power += stride) ticks.push_back(std::pow(10.0, first + power));
    return ticks;
  }
  if (highest <= 0) highest = 1;
  const double unit = std::pow(10.0, std::floor(std::log10(highest / kMostSteps)));
  double step = 10 * unit;
  for (const double multiple : {5, 2, 1}) {
    if (multiple * unit * kMostSteps >= highest) step = multiple * unit;
  }
  while (ticks.empty() || ticks.back() < highest) ticks.push_back(static_cast<double>(ticks.size()) * step);
  return ticks;
}

std::string to_html(Chart chart) {
  for (Series& series : chart.series) {
    std::erase_if(series.points,
                  [&](const Point& point) { return !can_show(chart.x, point.x) || !can_show(chart.y, point.y); });
  }
  std::erase_if(chart.series, [](const Series& series) { return series.points.empty(); });
  const std::string title = escape(chart.title);
  if (chart.series.empty()) {
    return fmt::format("<figure><h3>{}</h3><p class=\"empty\">{}</p></figure>\n", title, escape(chart.if_empty));
  }

  const Scale across(chart, chart.x, &Point::x, kLeft, kRight);
  const Scale up(chart, chart.y, &Point::y, kBottom, kTop);
  std::string picture = draw_axes(chart, across, up);
  std::string legend;
  for (std::size_t style = 0; style < chart.series.size(); ++style) {
    const Series& series = chart.series[style];
    picture += draw_series(series, style, across, up);
    legend += fmt::format(R"(<li><svg viewBox="0 0 26 10">{}{}</svg>{}</li>)", draw_line(series, style, "M0 5h26"),
                          draw_marker(series, style, {13, 5}), escape(series.name));
  }
  return fmt::format(
      "<figure><h3>{0}</h3><svg viewBox=\"0 0 480 280\" role=\"img\" aria-label=\"{0}\">{1}</svg>"
      "<ul>{2}</ul><figcaption>{3}</figcaption></figure>\n",
      title, picture, legend, escape(chart.caption));
}

}  // namespace engine::report
