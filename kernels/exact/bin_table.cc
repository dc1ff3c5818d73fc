#include "kernels/exact/bin_table.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/base/huge_pages.h"
#include "kernels/exact/accumulate.h"
#include "kernels/geometry/bulk.h"

namespace powderd {
namespace {

template <typename T>
Table<T> NewTable(size_t size) {
  Table<T> table(size);
  Prefault(table.data(), size * sizeof(T));
  return table;
}

// Calls `visit(pixel, entry, kept)` for each entry of one part of the pixels, in order.
template <typename Visit>
void ForEachEntry(const GeometryView& geometry, size_t parts, size_t part, Visit visit) {
  const uint32_t end = PartStart(geometry.pixels, parts, part + 1);
  for (uint32_t pixel = PartStart(geometry.pixels, parts, part); pixel < end; ++pixel) {
    for (uint32_t i = geometry.column_starts[pixel]; i < geometry.column_starts[pixel + 1]; ++i) {
      visit(pixel, i, geometry.weights[i] > 0 && NormalizationAt(geometry, pixel) > 0);
    }
  }
}

std::vector<float> ChauvenetLimits(uint32_t longest) {
  std::vector<float> limits(longest + 1);
  for (uint32_t count = 0; count <= longest; ++count) {
    const double ratio = std::max(count, 3U) / std::sqrt(2 * std::numbers::pi);
    limits[count] = static_cast<float>(std::sqrt(2 * std::log(ratio)));
  }
  return limits;
}

}  // namespace

BinTable::BinTable(const GeometryView& geometry) : extents(geometry.bins) {
  // For each part of the pixels and each bin: its number of entries, and then its next place.
  const size_t parts = UsableCores();
  std::vector<std::vector<uint32_t>> next(parts, std::vector<uint32_t>(geometry.bins));
  ParallelFor(parts, [&](size_t part) {
    ForEachEntry(geometry, parts, part, [&](uint32_t /*pixel*/, uint32_t entry, bool kept) {
      next[part][geometry.bin_indices[entry]] += kept ? 1 : 0;
    });
  });
  uint32_t end = 0;
  for (uint32_t bin = 0; bin < geometry.bins; ++bin) {
    const uint32_t start = end;
    for (std::vector<uint32_t>& counts : next) end += std::exchange(counts[bin], end);
    extents[bin] = {start, end - start};
    end = (end + 31) / 32 * 32;
  }
  chauvenet = ChauvenetLimits(std::ranges::max(extents, {}, &BinExtent::size).size);

  pixels = NewTable<uint32_t>(end);
  normalization = NewTable<float>(end);
  if (SplitsPixels(geometry)) weights = NewTable<float>(end);
  if (geometry.dark != nullptr) dark = NewTable<float>(end);
  places = NewTable<uint32_t>(geometry.column_starts[geometry.pixels]);
  ParallelFor(parts, [&](size_t part) {
    ForEachEntry(geometry, parts, part, [&](uint32_t pixel, uint32_t entry, bool kept) {
      places[entry] = BinView::kLeftOut;
      if (!kept) return;
      const uint32_t place = places[entry] = next[part][geometry.bin_indices[entry]]++;
      pixels[place] = pixel;
      normalization[place] = static_cast<float>(NormalizationAt(geometry, pixel));
      if (weights.size() != 0) weights[place] = geometry.weights[entry];
      if (dark.size() != 0) dark[place] = geometry.dark[pixel];
    });
  });
}

bool SplitsPixels(const GeometryView& geometry) {
  return ParallelSum(geometry.pixels, [&](size_t pixel) {
           const uint32_t first = geometry.column_starts[pixel];
           const uint32_t count = geometry.column_starts[pixel + 1] - first;
           return count > 1 || (count == 1 && geometry.weights[first] != 1) ? 1 : 0;
         }) != 0;
}

}  // namespace powderd
