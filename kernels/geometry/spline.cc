#include "kernels/geometry/spline.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/text.h"
#include "kernels/geometry/refusals.h"

namespace powderd {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 20;
constexpr double kLargestNumber = 1e5;  // Pixels or micrometres.
constexpr size_t kOrder = 4;            // One more than the degree.

enum Section : uint8_t { kRegion, kPixel, kXShift, kYShift };
constexpr std::array<const char*, 4> kHeadings = {
    "VALID REGION", "GRID SPACING, X-PIXEL SIZE, Y-PIXEL SIZE", "X-DISTORTION", "Y-DISTORTION"};

using Numbers = std::vector<double>;
using Sections = std::array<Numbers, kHeadings.size()>;

// Fortran leaves no space in front of a minus sign.
bool AppendNumbers(absl::string_view line, Numbers& numbers) {
  while (!line.empty()) {
    double number = 0;
    const auto [end, error] = absl::from_chars(line.data(), line.data() + line.size(), number);
    if (error != std::errc() || !std::isfinite(number)) return false;
    numbers.push_back(number);
    line.remove_prefix(end - line.data());
    if (!line.empty() && line.front() != '-' && !absl::ascii_isspace(line.front())) return false;
    line = absl::StripLeadingAsciiWhitespace(line);
  }
  return true;
}

// A number that has lost its last characters is still a number.
bool EndsInMidNumber(absl::string_view text) {
  const absl::string_view line = text.substr(text.rfind('\n') + 1);
  if (line.empty() || !absl::StrContains("0123456789.", line.back())) return false;
  const bool has_exponent = line.size() > 4 && absl::ascii_toupper(line[line.size() - 4]) == 'E';
  return !has_exponent && !absl::StrContains(line, '#');
}

absl::StatusOr<Sections> ReadSections(absl::string_view text) {
  Sections sections;
  Numbers* open = nullptr;  // What stands above the first heading is a title.
  size_t number = 0;
  for (const absl::string_view whole : absl::StrSplit(text, '\n')) {
    ++number;
    const absl::string_view line = absl::StripAsciiWhitespace(whole.substr(0, whole.find('#')));
    const auto* const heading = std::ranges::find_if(
        kHeadings, [&](const char* name) { return absl::EqualsIgnoreCase(line, name); });
    if (heading != kHeadings.end()) {
      open = &sections[heading - kHeadings.begin()];
      if (!open->empty()) return Invalid("line ", number, " begins a second ", *heading);
    } else if (open != nullptr && !AppendNumbers(line, *open)) {
      return Invalid("line ", number, ", ", Quoted(line),
                     ", is neither a heading nor finite numbers such as 0.25E+02");
    }
  }
  for (size_t i = 0; i < sections.size(); ++i) {
    if (sections[i].empty()) {
      return Invalid("it has no ", kHeadings[i], "; is it a whole spline file of Fit2D?");
    }
    for (const double value : sections[i]) {
      if (std::abs(value) <= kLargestNumber) continue;
      return Invalid(kHeadings[i], " has the number ", value, ", too large for any detector");
    }
  }
  if (EndsInMidNumber(text)) return Invalid("it ends in the middle of a number; is it cut off?");
  return sections;
}

// The inner knots must stay apart when they are divided by a binning.
bool AreSound(const std::vector<float>& knots) {
  const auto too_close = [](float a, float b) { return b - a < 1e-6F * (1 + std::abs(b)); };
  const std::span inner = std::span(knots).subspan(kOrder - 1, knots.size() - 2 * (kOrder - 1));
  return std::ranges::is_sorted(knots) &&
         std::ranges::adjacent_find(inner, too_close) == inner.end();
}

absl::StatusOr<SplineSurface> ReadSurface(const Sections& sections, Section section) {
  const Numbers& numbers = sections[section];
  const auto is_count = [](double count) {
    return count >= 2 * kOrder && count == std::floor(count);
  };
  if (numbers.size() < 2 || !is_count(numbers[0]) || !is_count(numbers[1])) {
    return Invalid(kHeadings[section], " must begin with two counts of knots, each 8 or more");
  }
  const auto x_count = static_cast<size_t>(numbers[0]);
  const auto y_count = static_cast<size_t>(numbers[1]);
  const size_t expected = x_count + y_count + (x_count - kOrder) * (y_count - kOrder);
  if (numbers.size() - 2 != expected) {
    return Invalid(kHeadings[section], " has ", numbers.size() - 2, " numbers, but its ", x_count,
                   " and ", y_count, " knots need ", expected,
                   numbers.size() - 2 < expected ? "; is the file cut off?" : "");
  }
  const auto part = [&](size_t first, size_t count) {
    const std::span values = std::span(numbers).subspan(2 + first, count);
    return std::vector<float>(values.begin(), values.end());
  };
  SplineSurface surface{.x_knots = part(0, x_count),
                        .y_knots = part(x_count, y_count),
                        .coefficients = part(x_count + y_count, expected - x_count - y_count)};
  if (!AreSound(surface.x_knots) || !AreSound(surface.y_knots)) {
    return Invalid("the knots of ", kHeadings[section], " do not rise");
  }
  return surface;
}

void Divide(std::vector<float>& values, uint32_t divisor) {
  for (float& value : values) value /= static_cast<float>(divisor);
}

}  // namespace

Spline Spline::Binned(FrameShape binning) const {
  Spline binned = *this;
  for (SplineSurface* surface : {&binned.x_shift, &binned.y_shift}) {
    Divide(surface->x_knots, binning.columns);
    Divide(surface->y_knots, binning.rows);
  }
  Divide(binned.x_shift.coefficients, binning.columns);
  Divide(binned.y_shift.coefficients, binning.rows);
  for (double* x : {&binned.x_min, &binned.x_max}) *x /= binning.columns;
  for (double* y : {&binned.y_min, &binned.y_max}) *y /= binning.rows;
  binned.x_pixel *= binning.columns;
  binned.y_pixel *= binning.rows;
  return binned;
}

absl::StatusOr<Spline> ParseSpline(absl::string_view file) {
  if (file.size() > kMaxFileBytes) {
    return Invalid("it has more than ", kMaxFileBytes, " bytes, too many for a spline file");
  }
  POWDERD_ASSIGN_OR_RETURN(const std::string text, PlainText(file));
  POWDERD_ASSIGN_OR_RETURN(const Sections sections, ReadSections(text));
  const Numbers& region = sections[kRegion];
  if (region.size() != 4 || region[2] - region[0] < 1 || region[3] - region[1] < 1) {
    return Invalid(kHeadings[kRegion], " must be the least x and y, and then the greatest");
  }
  const Numbers& sizes = sections[kPixel];
  if (sizes.size() != 3 || std::min(sizes[1], sizes[2]) < 0.01) {
    return Invalid(kHeadings[kPixel], " must be three numbers, with the sizes in micrometres");
  }
  POWDERD_ASSIGN_OR_RETURN(SplineSurface x_shift, ReadSurface(sections, kXShift));
  POWDERD_ASSIGN_OR_RETURN(SplineSurface y_shift, ReadSurface(sections, kYShift));
  return Spline{.x_min = region[0],
                .y_min = region[1],
                .x_max = region[2],
                .y_max = region[3],
                .x_pixel = sizes[1],
                .y_pixel = sizes[2],
                .x_shift = std::move(x_shift),
                .y_shift = std::move(y_shift)};
}

SplineGrid::SplineGrid(const SplineSurface& surface, FrameShape shape, float y0, float x0)
    : surface_(surface),
      rows_(Bases(surface.y_knots, shape.rows, y0)),
      columns_(Bases(surface.x_knots, shape.columns, x0)) {}

// By the recurrence of Cox and de Boor. Beyond the knots, the surface keeps its value at their end.
std::vector<SplineGrid::Basis> SplineGrid::Bases(const std::vector<float>& knots, uint32_t length,
                                                 float start) {
  const size_t last = knots.size() - kOrder;
  std::vector<Basis> bases(size_t{length} + 1);
  size_t above = kOrder;  // The knot that ends the point's interval.
  for (size_t i = 0; i < bases.size(); ++i) {
    const float at = std::clamp(start + static_cast<float>(i), knots[kOrder - 1], knots[last]);
    while (above < last && knots[above] <= at) ++above;
    std::array<float, kOrder> weights = {1};
    for (size_t degree = 1; degree < kOrder; ++degree) {
      float carried = 0;
      for (size_t k = 0; k < degree; ++k) {
        const float high = knots[above + k];
        const float low = knots[above + k - degree];
        const float slope = weights[k] / (high - low);
        weights[k] = carried + slope * (high - at);
        carried = slope * (at - low);
      }
      weights[degree] = carried;
    }
    bases[i] = {.first = above - kOrder, .weights = weights};
  }
  return bases;
}

float SplineGrid::At(size_t row, size_t column) const {
  const Basis& x = columns_[column];
  const Basis& y = rows_[row];
  const size_t stride = surface_.y_knots.size() - kOrder;
  const float* patch = &surface_.coefficients[x.first * stride + y.first];
  float sum = 0;
  float excess = 0;  // Kahan's compensation.
  for (size_t i = 0; i < kOrder; ++i) {
    for (size_t j = 0; j < kOrder; ++j) {
      const float term = patch[i * stride + j] * x.weights[i] * y.weights[j] - excess;
      const float before = sum;
      sum += term;
      excess = (sum - before) - term;
    }
  }
  return sum;
}

}  // namespace powderd
