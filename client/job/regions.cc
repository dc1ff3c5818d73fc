#include "client/job/regions.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/formats/result/result_writer.h"
#include "client/job/report.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

using client::Quantity;

constexpr size_t kFewestBins = 3;
constexpr double kSigmasOfPeak = 3;
constexpr double kRounding = 1e-6;  // Of a float32 intensity, with room to spare.

// The bins whose centres lie in a region, by rising position.
struct Window {
  std::vector<size_t> bins{};
  std::vector<double> positions{};
  std::vector<double> widths{};  // The weights of the trapezoid rule.
  // The area's variance is the sum of these times each bin's.
  std::vector<double> variance_weights{};
};

absl::Status Refuse(const formats::Region& region, const std::string& why) {
  return UsageError(
      absl::StrCat("--roi ", region.name, " ", region.low, " ", region.high, " ", why));
}

absl::StatusOr<Window> FindWindow(const formats::Region& region, const client::Axis& axis) {
  const std::vector<double>& centers = axis.centers;
  std::vector<size_t> order(centers.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](size_t bin) { return !std::isfinite(centers[bin]); });
  std::ranges::stable_sort(order, {}, [&](size_t bin) { return centers[bin]; });
  if (order.size() < kFewestBins) return Refuse(region, "needs a pattern of at least 3 bins");

  const double first = centers[order.front()];
  const double last = centers[order.back()];
  const double before = centers[order[1]] - first;
  const double after = last - centers[order.end()[-2]];
  const bool equal = axis.edges.empty();
  const std::string range =
      absl::StrCat("the axis, which runs from ", equal ? first - before / 2 : axis.edges.front(),
                   " to ", equal ? last + after / 2 : axis.edges.back(), " ", axis.unit);
  // A region that the axis cuts short would have too small an area.
  if (region.low <= first - before || region.high >= last + after) {
    return Refuse(region, absl::StrCat("is not within ", range,
                                       "; give LO and HI in that unit, or theirs as --unit"));
  }
  Window window;
  for (const size_t bin : order) {
    if (centers[bin] < region.low || centers[bin] > region.high) continue;
    window.bins.push_back(bin);
    window.positions.push_back(centers[bin]);
  }
  const std::vector<double>& x = window.positions;
  if (x.size() < kFewestBins || x.front() == x.back()) {
    return Refuse(region,
                  absl::StrCat("holds only ", x.size(), " of the ", axis.bins, " bins of ", range,
                               "; a peak needs 3 or more, so widen the region, or "
                               "give more --bins"));
  }
  for (size_t i = 0; i < x.size(); ++i) {
    window.widths.push_back((x[std::min(i + 1, x.size() - 1)] - x[i - (i > 0 ? 1 : 0)]) / 2);
  }
  return window;
}

// How many bins wide a pixel is whose squared weights add up to `squares`, on average over all the
// places where it may lie.
double PixelWidth(double squares) {
  squares = std::clamp(squares, 1e-6, 1.0);
  if (squares >= 2.0 / 3) return 3 * (1 - squares);
  return (1 + std::sqrt(1 - 4 * squares / 3)) / (2 * squares);
}

// Bins that share pixels scatter together. This slides a pixel across the bins, at each of which it
// has one of the `widths`, and gives for each how much more its pixels add to the variance of the
// sum of `weights` x bins than if they did not.
std::vector<double> Inflation(std::span<const double> weights, std::span<const double> widths) {
  constexpr double kSteps = 64;  // In a bin or a pixel, whichever is wider.
  const auto bins = static_cast<double>(weights.size());
  std::vector<double> inflation(weights.size());
  std::vector<double> totals(weights.size());
  double middle = -widths.front() / 2;
  while (middle < bins + widths.back() / 2) {
    const double width = widths[static_cast<size_t>(std::clamp(middle, 0.0, bins - 1))];
    const double step = std::max(width, 1.0) / kSteps;
    const double left = middle + (step - width) / 2;
    middle += step;
    const auto share = [&](size_t bin) {
      const auto edge = static_cast<double>(bin);
      return std::min(left + width, edge + 1) - std::max(left, edge);
    };
    const auto begin = static_cast<size_t>(std::max(left, 0.0));
    const auto end = static_cast<size_t>(std::clamp(std::ceil(left + width), 0.0, bins));
    double sum = 0;
    double squares = 0;
    for (size_t bin = begin; bin < end; ++bin) {
      sum += weights[bin] * share(bin);
      squares += std::pow(weights[bin] * share(bin), 2);
    }
    for (size_t bin = begin; bin < end && squares > 0; ++bin) {
      inflation[bin] += step * std::pow(share(bin), 2) * sum * sum / squares;
      totals[bin] += step * std::pow(share(bin), 2);
    }
  }
  for (size_t bin = 0; bin < totals.size(); ++bin) {
    inflation[bin] = totals[bin] > 0 ? inflation[bin] / totals[bin] : 1;
  }
  return inflation;
}

absl::Status WeighVariances(const formats::Region& region, const client::Patterns& ones,
                            bool equal_bins, Window& window) {
  std::vector<double> pixel_widths;
  double count = 0;
  double squares = 0;
  for (size_t i = 0; i < window.bins.size(); ++i) {
    const double reach = (*ones.Find(Quantity::kCount))[window.bins[i]];
    if (!(reach > 0)) {
      return Refuse(region,
                    absl::StrCat("has a gap: no unmasked pixel reaches the bin at ",
                                 window.positions[i], "; move the region, or give fewer --bins"));
    }
    count += reach;
    const double own = (*ones.Find(Quantity::kSumVariance))[window.bins[i]];
    squares += own;
    pixel_widths.push_back(PixelWidth(own / reach));
  }
  if (equal_bins) std::ranges::fill(pixel_widths, PixelWidth(squares / count));
  // The baseline takes half of the region's width off the weight of each end.
  std::vector<double> weights = window.widths;
  const double half = (window.positions.back() - window.positions.front()) / 2;
  weights.front() -= half;
  weights.back() -= half;
  window.variance_weights = Inflation(weights, pixel_widths);
  for (size_t i = 0; i < weights.size(); ++i) window.variance_weights[i] *= weights[i] * weights[i];
  return absl::OkStatus();
}

// The full width at half maximum of `net`, which is 0 at both ends and positive somewhere.
double HalfMaximumWidth(std::span<const double> x, std::span<const double> net) {
  const size_t top = std::ranges::max_element(net) - net.begin();
  const double half = net[top] / 2;
  const auto crossing = [&](size_t below, size_t above) {
    return std::lerp(x[below], x[above], (half - net[below]) / (net[above] - net[below]));
  };
  size_t left = top;
  while (net[left] > half) --left;
  size_t right = top;
  while (net[right] > half) ++right;
  return crossing(right, right - 1) - crossing(left, left + 1);
}

// The patterns of one geometry, in some rows.
struct Rows {
  const client::ResultArray& intensity;
  const client::ResultArray* sigma;  // Null without an error model.
  const client::ResultArray& normalization;
  std::optional<double> emptied;  // What stands in the bins that only a background lacks.

  bool IsEmpty(size_t at) const {
    if (!(normalization[at] > 0) || !std::isfinite(intensity[at])) return true;
    return intensity[at] == emptied && (sigma == nullptr || (*sigma)[at] == emptied);
  }
};

// `offset` is that of the row's first bin, and `net` is room to work in.
formats::Peak Measure(const Window& window, const Rows& rows, size_t offset,
                      std::vector<double>& net) {
  const std::vector<double>& x = window.positions;
  const double first = rows.intensity[offset + window.bins.front()];
  const double last = rows.intensity[offset + window.bins.back()];
  const double length = x.back() - x.front();
  const double slope = (last - first) / length;
  double area = 0;
  double moment = 0;
  double unsigned_area = 0;
  double variance = 0;
  double mean_variance = 0;
  double total_weight = 0;
  net.resize(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    const size_t at = offset + window.bins[i];
    // The top of a saturated ring is missing, and no interpolation would bring it back.
    if (rows.IsEmpty(at)) return {};
    const double along = x[i] - x.front();
    net[i] = i + 1 < x.size() ? rows.intensity[at] - first - slope * along : 0;
    area += window.widths[i] * net[i];
    moment += window.widths[i] * net[i] * along;
    unsigned_area += window.widths[i] * std::abs(net[i]);
    const double sigma = rows.sigma != nullptr ? (*rows.sigma)[at] : 0;
    variance += window.variance_weights[i] * sigma * sigma;
    mean_variance += sigma * sigma / static_cast<double>(x.size());
    total_weight += window.variance_weights[i];
  }
  formats::Peak peak{.area = area};
  if (rows.sigma != nullptr) peak.area_error = std::sqrt(variance);
  // What a flat pattern of as many counts may give. With few counts, the area's own error is too
  // small just when the baseline happens to be low.
  const double chance = kSigmasOfPeak * std::sqrt(total_weight * mean_variance) +
                        kRounding * length * (std::abs(first) + std::abs(last));
  if (area > chance && area > unsigned_area / 2 && moment > 0 && moment < area * length) {
    peak.centroid = x.front() + moment / area;
    peak.width = HalfMaximumWidth(x, net);
  }
  return peak;
}

}  // namespace

absl::StatusOr<client::Patterns> IntegrateOnes(const client::Client& client, const Job& job,
                                               const client::Geometry& geometry) {
  const client::StreamOptions options{.geometries = {geometry.name},
                                      .pixel_type = client::PixelType::kUint8,
                                      .outputs = {Quantity::kCount, Quantity::kSumVariance},
                                      .float_type = client::FloatType::kFloat64,
                                      .error_model = client::ErrorModel::kPoissonCounts,
                                      .no_dummy = true,
                                      .mask = job.StreamOptions().mask,
                                      .priority = job.options.stream.priority};
  client::Patterns sums;
  const auto keep = [&sums](client::Results results) {
    sums = std::move(results.patterns[0]);
    return absl::OkStatus();
  };
  POWDERD_ASSIGN_OR_RETURN(client::Stream stream, client.OpenStream(options, keep));
  std::vector<uint8_t> ones(geometry.shape.pixels(), 1);
  POWDERD_RETURN_IF_ERROR(stream.Send({.encoding = client::Encoding::kRaw},
                                      client::SharedBytes::From(std::move(ones))));
  POWDERD_RETURN_IF_ERROR(stream.Finish());
  return sums;
}

absl::StatusOr<PeakFinder> PlanRegions(const client::Client& client, const Job& job, const Say& say,
                                       const client::Patterns* ones) {
  const auto geometry = std::ranges::find_if(
      job.geometries, [](const client::Geometry& each) { return !each.azimuthal; });
  if (geometry == job.geometries.end()) {
    return UsageError(
        absl::StrCat("--roi needs a 1-D pattern, and a cake is none; give ",
                     job.options.poni.empty() ? "a 1-D --geometry as well" : "--with-pattern"));
  }
  if (!job.options.stream.outputs.empty()) return UsageError("--roi excludes a choice of outputs");
  // A text format has chosen the unit, and said so.
  const bool is_said = !job.options.poni.empty() &&
                       formats::FormatOf(job.options.output) != formats::OutputFormat::kNexus;
  if (say && !is_said && !job.options.given.contains("--unit")) {
    say(absl::StrCat("note: the unit is ", geometry->radial.unit, ", and so is that of --roi"));
  }
  client::Patterns own;
  if (ones == nullptr) {
    POWDERD_ASSIGN_OR_RETURN(own, IntegrateOnes(client, job, *geometry));
    ones = &own;
  }
  std::vector<Window> windows;
  for (const formats::Region& region : job.options.regions) {
    POWDERD_ASSIGN_OR_RETURN(windows.emplace_back(), FindWindow(region, geometry->radial));
    POWDERD_RETURN_IF_ERROR(
        WeighVariances(region, *ones, geometry->radial.edges.empty(), windows.back()));
  }
  std::optional<double> emptied;
  if (!job.options.background.locations.empty()) emptied = job.options.stream.empty;
  return [windows = std::move(windows), emptied, place = geometry - job.geometries.begin(),
          bins = geometry->bins()](const client::Results& results) {
    const client::Patterns& patterns = results.patterns[place];
    const Rows rows{*patterns.Find(Quantity::kIntensity), patterns.Find(Quantity::kSigma),
                    *patterns.Find(Quantity::kSumNormalization), emptied};
    std::vector<std::vector<formats::Peak>> peaks(windows.size());
    std::vector<double> net;
    for (size_t region = 0; region < windows.size(); ++region) {
      for (size_t row = 0; row < results.rows.size(); ++row) {
        peaks[region].push_back(Measure(windows[region], rows, row * bins, net));
      }
    }
    return peaks;
  };
}

}  // namespace powderd::job
