#include "kernels/geometry/detector_lines.h"

#include <cmath>
#include <cstddef>
#include <numbers>

namespace powderd {
namespace {

double Rounded(double value) { return static_cast<float>(value); }

// Unbinned.
template <typename T>
std::vector<T> Widths(uint32_t length, uint32_t chip, double pixel, double border) {
  std::vector<T> widths(length);
  for (uint32_t i = 0; i < length; ++i) {
    widths[i] = static_cast<T>(IsOnBorder(i, length, chip) ? pixel * border : pixel);
  }
  return widths;
}

// Lays lines of these widths side by side, with `spacing` after each `chip` of them. pyFAI goes
// from their middles to their edges, in T.
template <typename T>
DetectorLines SideBySide(const std::vector<T>& widths, uint32_t chip, double spacing) {
  DetectorLines lines;
  T before = 0;
  for (size_t i = 0; i < widths.size(); ++i) {
    const T half = widths[i] / 2;
    const size_t chips = i / chip;
    const T middle = half + before + static_cast<T>(static_cast<double>(chips) * spacing);
    lines.starts.along.push_back(Rounded(middle - half));
    lines.ends.along.push_back(Rounded(middle + half));
    before += widths[i];
  }
  return lines;
}

// `count` of `values`, from `first` on in steps of `step`. None if there are no values.
std::vector<double> Every(const std::vector<double>& values, size_t first, size_t step,
                          size_t count) {
  std::vector<double> chosen(values.empty() ? 0 : count);
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = values[first + i * step];
  return chosen;
}

// The floats halfway from `starts` to the `ends` that are `ahead` places further on.
std::vector<double> Middles(const std::vector<double>& starts, const std::vector<double>& ends,
                            size_t ahead) {
  std::vector<double> middles(ends.empty() ? 0 : ends.size() - ahead);
  for (size_t i = 0; i < middles.size(); ++i) {
    middles[i] = Rounded((starts[i] + ends[i + ahead]) / 2);
  }
  return middles;
}

// Joins unbinned `lines`, which have ends, as `axis` says, and adds their centres.
DetectorLines Binned(const DetectorLines& lines, const DetectorAxis& axis) {
  const auto pick = [&](const Marks& marks, size_t first) {
    return Marks{Every(marks.along, first, axis.binning, axis.length),
                 Every(marks.depth, first, axis.binning, axis.length)};
  };
  DetectorLines binned{
      .centers = {}, .starts = pick(lines.starts, 0), .ends = pick(lines.ends, axis.binning - 1)};
  binned.centers = {Middles(binned.starts.along, binned.ends.along, 0),
                    Middles(binned.starts.depth, binned.ends.depth, 0)};
  return binned;
}

}  // namespace

DetectorLines EvenLines(const DetectorAxis& axis, bool rounded) {
  DetectorLines lines{.centers = {std::vector<double>(axis.length)},
                      .starts = {std::vector<double>(size_t{axis.length} + 1)}};
  for (size_t i = 0; i <= axis.length; ++i) {
    const auto line = static_cast<double>(i);
    if (i < axis.length) lines.centers.along[i] = axis.pixel * (line + 0.5);
    lines.starts.along[i] =
        rounded ? static_cast<float>(axis.pixel) * static_cast<float>(line) : axis.pixel * line;
  }
  return lines;
}

DetectorLines ChipLines(const DetectorAxis& axis, double pixel, double border, bool rounded) {
  std::vector<double> edges = {0};
  for (const double width : Widths<double>(axis.unbinned, axis.module, pixel, border)) {
    edges.push_back(edges.back() + width);
  }
  edges = Every(edges, 0, axis.binning, size_t{axis.length} + 1);
  DetectorLines lines;
  for (size_t i = 0; i < edges.size(); ++i) {
    if (i > 0) lines.centers.along.push_back((edges[i - 1] + edges[i]) / 2);
    lines.starts.along.push_back(rounded ? Rounded(edges[i]) : edges[i]);
  }
  return lines;
}

DetectorLines ModuleLines(const DetectorAxis& axis, double border, double spacing) {
  const auto widths = Widths<double>(axis.unbinned, axis.module, axis.pixel / axis.binning, border);
  return Binned(SideBySide(widths, axis.module, spacing), axis);
}

DetectorLines ArcLines(const DetectorAxis& axis, const DetectorFamily& family) {
  constexpr uint32_t kModuleRows = 560;
  constexpr double kTurnPerModule = 6.74 * std::numbers::pi / 180;
  const uint32_t chip = family.module.rows;
  const DetectorLines module =
      SideBySide(Widths<double>(kModuleRows, chip, family.pixel1, family.border), chip, 0);
  DetectorLines lines;
  double along = 0;  // Where the module starts.
  double depth = 0;
  for (uint32_t number = 0; number * kModuleRows < axis.unbinned; ++number) {
    const double cosine = std::cos(number * kTurnPerModule);
    const double sine = std::sin(number * kTurnPerModule);
    const auto append = [&](const Marks& from, Marks& to) {
      for (const double position : from.along) {
        to.along.push_back(along + cosine * position);
        to.depth.push_back(depth + sine * position);
      }
    };
    append(module.starts, lines.starts);
    append(module.ends, lines.ends);
    along += cosine * family.module_spacing;
    depth += sine * family.module_spacing;
  }
  return Binned(lines, axis);
}

DetectorLines ArcWidthLines(const DetectorAxis& axis, const DetectorFamily& family) {
  return Binned(SideBySide(Widths<float>(axis.unbinned, 1, family.pixel2, 1), 1, 0), axis);
}

DetectorLines CylinderLines(const DetectorAxis& axis, std::optional<double> radius) {
  Marks edges;
  for (size_t i = 0; i <= axis.length; ++i) {
    const auto line = static_cast<double>(i);
    if (radius) {
      const double angle = line * (axis.pixel / *radius);
      edges.along.push_back(Rounded(*radius * std::sin(angle)));
      edges.depth.push_back(Rounded(*radius * (std::cos(angle) - 1)));
    } else {
      edges.along.push_back(Rounded(line * axis.pixel));
    }
  }
  return {.centers = {Middles(edges.along, edges.along, 1), Middles(edges.depth, edges.depth, 1)},
          .starts = edges};
}

}  // namespace powderd
