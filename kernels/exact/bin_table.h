// A geometry's matrix by bin, for the reductions that look at a bin's pixels more than once.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/exact/plan.h"
#include "kernels/exact/table.h"

namespace powderd {

// A bin's entries are those from `start` on, in the order of their pixels.
struct alignas(8) BinExtent {
  uint32_t start;  // A multiple of 32, so that no word of a bitmap is shared between bins.
  uint32_t size;
};

// An entry whose weight or normalization is not positive has no value to go by, and is left out.
struct BinView {
  static constexpr uint32_t kLeftOut = UINT32_MAX;

  const BinExtent* extents = nullptr;
  // One an entry:
  const uint32_t* pixels = nullptr;
  const float* normalization = nullptr;
  const float* weights = nullptr;  // Null if each pixel goes whole to one bin, or to none.
  const float* dark = nullptr;     // Null for all zeros.
  // For each entry of the geometry's own matrix, its place in the above, or kLeftOut.
  const uint32_t* places = nullptr;
  // For each number of pixels up to `longest`: how many standard deviations from the mean half a
  // pixel is expected. Processors disagree on logarithms, so the host has worked it out.
  const float* chauvenet = nullptr;
  uint32_t longest = 0;
  uint32_t entries = 0;  // With the gaps between bins.
};

// Owns what a BinView points to.
struct BinTable {
  // Builds on all cores.
  explicit BinTable(const GeometryView& geometry);

  // `place(table)` returns the address at which the back end will find the table.
  template <typename Place>
  BinView View(Place&& place) const {
    return {.extents = place(extents),
            .pixels = place(pixels),
            .normalization = place(normalization),
            .weights = place(weights),
            .dark = place(dark),
            .places = place(places),
            .chauvenet = place(chauvenet),
            .longest = static_cast<uint32_t>(chauvenet.size() - 1),
            .entries = static_cast<uint32_t>(pixels.size())};
  }

  std::vector<BinExtent> extents;
  Table<uint32_t> pixels;
  Table<float> normalization;
  Table<float> weights;
  Table<float> dark;
  Table<uint32_t> places;
  std::vector<float> chauvenet;
};

// Whether some pixel is shared between bins, or has a weight other than 1.
bool SplitsPixels(const GeometryView& geometry);

}  // namespace powderd
