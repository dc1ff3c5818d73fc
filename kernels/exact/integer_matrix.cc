#include "kernels/exact/integer_matrix.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "kernels/base/huge_pages.h"
#include "kernels/base/parallel.h"
#include "kernels/exact/accumulate.h"

namespace powderd {
namespace {

constexpr int kWidestLimb = 31;
// With 16 bits for the factor, one for the carry between a pixel's halves, and one for the sign.
constexpr int kRowBits = 46;
// Leaves room to index all of a frame's sums with 32 bits.
constexpr uint64_t kMaxRows = uint64_t{1} << 28;

// The binary places that a bin's weights occupy: from 2^bottom to below 2^top.
struct Extent {
  uint32_t entries = 0;
  int top = INT_MIN;
  int bottom = INT_MAX;

  void Add(double weight) {
    if (weight == 0) return;
    // No product of two floats is subnormal as a double, so the leading 1 is always there.
    const auto bits = std::bit_cast<uint64_t>(weight);
    const int leading = static_cast<int>(bits >> 52 & 0x7FF) - 1023;
    Merge({1, leading + 1, leading - 52 + std::countr_zero(bits | uint64_t{1} << 52)});
  }
  void Merge(const Extent& other) {
    entries += other.entries;
    top = std::max(top, other.top);
    bottom = std::min(bottom, other.bottom);
  }
};

struct BinFormat {
  double scale = 1;  // From a weight to its first limb.
  double radix = 1;  // From one limb to the next.
};

// Chooses each bin's limbs: as wide as its number of entries allows, and as many as it needs.
std::vector<BinFormat> LayOutRows(const std::vector<Extent>& extents, IntegerMatrix& result) {
  std::vector<BinFormat> formats(extents.size());
  result.row_units.assign(extents.size(), 1);
  for (size_t bin = 0; bin < extents.size(); ++bin) {
    result.extra_rows.push_back(result.row_units.size());
    const Extent& extent = extents[bin];
    if (extent.entries == 0) continue;
    const int width =
        std::min(kWidestLimb, kRowBits - static_cast<int>(std::bit_width(extent.entries)));
    int unit = extent.top - width;
    formats[bin] = {std::ldexp(1.0, -unit), std::ldexp(1.0, width)};
    result.row_units[bin] = std::ldexp(1.0, unit);
    while (unit > extent.bottom) {
      unit -= width;
      result.row_units.push_back(std::ldexp(1.0, unit));
    }
  }
  result.extra_rows.push_back(result.row_units.size());
  return formats;
}

}  // namespace

absl::StatusOr<IntegerMatrix> ToIntegers(const GeometryView& geometry, Weights kind) {
  IntegerMatrix result;
  const auto extents = ReduceByBin<Extent>(
      geometry,
      [&](Extent& extent, uint32_t pixel, uint32_t, float weight) {
        extent.Add(WeightOf(kind, geometry, pixel, weight));
      },
      [](Extent& extent, const Extent& other) { extent.Merge(other); });
  const std::vector<BinFormat> formats = LayOutRows(extents, result);

  // Calls `emit` with each limb of a pixel's weights that is not zero. Every step is exact.
  const auto for_each_limb = [&](uint32_t pixel, auto emit) {
    for (uint32_t i = geometry.column_starts[pixel]; i < geometry.column_starts[pixel + 1]; ++i) {
      const uint32_t bin = geometry.bin_indices[i];
      double rest = WeightOf(kind, geometry, pixel, geometry.weights[i]) * formats[bin].scale;
      for (uint32_t row = bin, next = result.extra_rows[bin]; rest != 0; row = next++) {
        const auto limb = static_cast<int32_t>(rest);
        if (limb != 0) emit(IntegerEntry{row, limb});
        rest = (rest - limb) * formats[bin].radix;
      }
    }
  };

  const size_t pixels = geometry.pixels;
  const size_t parts = std::min<size_t>(pixels / 16384 + 1, 256);
  std::vector<uint64_t> part_starts(parts + 1);
  ParallelFor(parts, [&](size_t part) {
    uint64_t count = 0;
    const uint32_t end = PartStart(pixels, parts, part + 1);
    for (uint32_t pixel = PartStart(pixels, parts, part); pixel < end; ++pixel) {
      for_each_limb(pixel, [&count](IntegerEntry) { ++count; });
    }
    part_starts[part + 1] = count;
  });
  std::partial_sum(part_starts.begin(), part_starts.end(), part_starts.begin());
  if (part_starts.back() > INT32_MAX || result.row_units.size() > kMaxRows) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the matrix is too large to hold in fixed point; the limit is ", INT32_MAX,
                     " entries and ", kMaxRows, " rows"));
  }

  result.column_starts = Table<uint32_t>(pixels + 1);
  result.entries = Table<IntegerEntry>(part_starts.back());
  Prefault(result.column_starts.data(), result.column_starts.size() * sizeof(uint32_t));
  Prefault(result.entries.data(), result.entries.size() * sizeof(IntegerEntry));
  ParallelFor(parts, [&](size_t part) {
    uint32_t next = part_starts[part];
    const uint32_t end = PartStart(pixels, parts, part + 1);
    for (uint32_t pixel = PartStart(pixels, parts, part); pixel < end; ++pixel) {
      result.column_starts[pixel] = next;
      for_each_limb(pixel, [&](IntegerEntry entry) { result.entries[next++] = entry; });
    }
  });
  result.column_starts[pixels] = part_starts.back();
  return result;
}

}  // namespace powderd
