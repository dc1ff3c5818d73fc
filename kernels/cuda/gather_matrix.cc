#include "kernels/cuda/gather_matrix.h"

#include <algorithm>
#include <bit>
#include <span>

#include "kernels/base/huge_pages.h"
#include "kernels/base/parallel.h"
#include "kernels/cuda/tile.h"

namespace powderd {
namespace {

// Longer rows are cut, so that a pattern with few bins still keeps all lanes busy.
constexpr uint32_t kMostSteps = 32;

// What one lane sums.
struct Segment {
  uint32_t row;
  uint32_t first;  // Among the tile's entries, in the order of rows.
  uint32_t length;
};

// Lays out one tile after another.
class TileSlicer {
 public:
  TileSlicer(const IntegerMatrix& matrix, uint32_t tile_pixels)
      : matrix_(matrix), tile_pixels_(tile_pixels), cursors_(matrix.row_units.size()) {}

  // Returns the tile's segments, in the order in which lanes take them.
  std::vector<Segment> Slice(uint32_t tile) {
    rows_.clear();
    ForEachEntry(tile, [&](uint32_t /*pixel*/, IntegerEntry entry) {
      if (cursors_[entry.row]++ == 0) rows_.push_back(entry.row);
    });
    std::ranges::sort(rows_);
    std::vector<Segment> segments;
    uint32_t first = 0;
    for (const uint32_t row : rows_) {
      const uint32_t length = std::exchange(cursors_[row], 0);
      const uint32_t parts = (length + kMostSteps - 1) / kMostSteps;
      for (uint32_t part = 0; part < parts; ++part) {
        const uint32_t begin = PartStart(length, parts, part);
        segments.push_back({row, first + begin, PartStart(length, parts, part + 1) - begin});
      }
      first += length;
    }
    // Like lengths together waste few steps. Sorting only coarsely keeps neighbouring rows in
    // neighbouring lanes, whose atomic additions then share memory sectors.
    std::ranges::stable_sort(segments, std::greater(),
                             [](const Segment& s) { return std::bit_width(s.length - 1); });
    return segments;
  }

  // Returns the tile's entries, where the segments expect them.
  std::span<const GatherEntry> Sort(uint32_t tile, std::span<const Segment> segments) {
    size_t count = 0;
    for (const Segment& segment : segments) {
      cursors_[segment.row] = UINT32_MAX;
      count += segment.length;
    }
    for (const Segment& s : segments) cursors_[s.row] = std::min(cursors_[s.row], s.first);
    sorted_.resize(count);
    ForEachEntry(tile, [&](uint32_t pixel, IntegerEntry entry) {
      sorted_[cursors_[entry.row]++] = {GatherAddress(pixel, tile_pixels_ / 8), entry.weight};
    });
    for (const Segment& segment : segments) cursors_[segment.row] = 0;
    return sorted_;
  }

 private:
  template <typename Visit>
  void ForEachEntry(uint32_t tile, Visit visit) const {
    const size_t first = size_t{tile} * tile_pixels_;
    const size_t count = std::min<size_t>(tile_pixels_, matrix_.column_starts.size() - 1 - first);
    const uint32_t* starts = &matrix_.column_starts[first];
    for (uint32_t pixel = 0; pixel < count; ++pixel) {
      for (uint32_t i = starts[pixel]; i < starts[pixel + 1]; ++i) visit(pixel, matrix_.entries[i]);
    }
  }

  const IntegerMatrix& matrix_;
  uint32_t tile_pixels_;
  std::vector<uint32_t> cursors_;  // One a row; all zero between calls.
  std::vector<uint32_t> rows_;
  std::vector<GatherEntry> sorted_;
};

std::span<const Segment> SliceAt(std::span<const Segment> segments, size_t first) {
  return segments.subspan(first, std::min<size_t>(kLanes, segments.size() - first));
}

}  // namespace

GatherMatrix ToGatherMatrix(const IntegerMatrix& matrix, uint32_t pixel_bytes) {
  const uint32_t tile_pixels = kTileBytes / pixel_bytes;
  const size_t tiles = (matrix.column_starts.size() - 1 + tile_pixels - 1) / tile_pixels;
  const auto for_each_tile = [&](auto task) {
    const size_t parts = std::min<size_t>(tiles, size_t{2} * UsableCores());
    ParallelFor(parts, [&](size_t part) {
      TileSlicer slicer(matrix, tile_pixels);
      for (size_t tile = part; tile < tiles; tile += parts) task(slicer, tile);
    });
  };

  std::vector<std::vector<Segment>> segments(tiles);
  for_each_tile([&](TileSlicer& slicer, size_t tile) { segments[tile] = slicer.Slice(tile); });

  GatherMatrix result;
  result.tile_slices = {0};
  result.slice_steps = {0};
  for (const auto& tile : segments) {
    for (size_t first = 0; first < tile.size(); first += kLanes) {
      const uint32_t steps = std::ranges::max(SliceAt(tile, first), {}, &Segment::length).length;
      result.slice_steps.push_back(result.slice_steps.back() + steps);
    }
    result.tile_slices.push_back(result.slice_steps.size() - 1);
  }
  result.rows.resize(size_t{result.tile_slices.back()} * kLanes);
  result.entries = Table<GatherEntry>(size_t{result.slice_steps.back()} * kLanes);
  Prefault(result.entries.data(), result.entries.size() * sizeof(GatherEntry));

  for_each_tile([&](TileSlicer& slicer, size_t tile) {
    const std::span<const GatherEntry> sorted = slicer.Sort(tile, segments[tile]);
    size_t slice = result.tile_slices[tile];
    for (size_t first = 0; first < segments[tile].size(); first += kLanes, ++slice) {
      GatherEntry* out = &result.entries[size_t{result.slice_steps[slice]} * kLanes];
      const size_t steps = result.slice_steps[slice + 1] - result.slice_steps[slice];
      std::fill_n(out, steps * kLanes, GatherEntry{0, 0});
      size_t lane = 0;
      for (const Segment& segment : SliceAt(segments[tile], first)) {
        result.rows[slice * kLanes + lane] = segment.row;
        for (size_t i = 0; i < segment.length; ++i)
          out[i * kLanes + lane] = sorted[segment.first + i];
        ++lane;
      }
    }
  });
  return result;
}

}  // namespace powderd
