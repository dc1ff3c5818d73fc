// Synthetic frames: ceria rings on a falling background, as an Eiger2 CdTe 4M counts them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "powderd/types.h"

namespace powderd::bench {

struct StandardScan {
  const char* name;
  client::PixelType pixel_type;  // uint16 or uint32.
  double mean_counts;            // In a pixel of a frame.
  bool gaps_at_maximum;          // Masked pixels hold the type's largest value, and not 0.
  uint32_t spots = 0;  // Single-crystal spots on the rings, in other places in each frame.
};

inline constexpr std::array<StandardScan, 4> kStandardScans = {{
    {"sparse", client::PixelType::kUint16, 0.005, false},
    {"sparse_gaps", client::PixelType::kUint16, 0.005, true},
    {"medium", client::PixelType::kUint16, 0.5, true},
    {"dense", client::PixelType::kUint32, 50, true},
}};

// The standard scans with these names, each once; all of them if there is no name.
std::vector<StandardScan> SelectScans(const std::vector<std::string>& names, uint32_t spots);

// The geometry of the standard scans.
std::string StandardPoni();

// Immutable.
class Simulator {
 public:
  static absl::StatusOr<Simulator> Create();

  // The detector's module gaps.
  const client::Image<uint8_t>& mask() const { return mask_; }

  // Makes `count` frames from number `first` on, on all cores, as bitshuffle-LZ4 chunks. A frame
  // depends only on the scan, the seed and its number.
  std::vector<client::SharedBytes> Frames(const StandardScan& scan, uint64_t seed, uint64_t first,
                                          size_t count) const;

 private:
  Simulator() = default;

  template <typename Pixel>
  void AddSpots(const StandardScan& scan, uint64_t state, std::vector<Pixel>& pixels) const;

  client::Image<uint8_t> mask_;
  // Count rates are rounded to levels 0.4 % apart, so that pixels can share their tables.
  std::vector<uint16_t> pixel_levels_;
  std::vector<double> level_rates_;  // Their mean over all pixels is 1.
};

}  // namespace powderd::bench
