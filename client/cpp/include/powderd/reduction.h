// What can be made of a frame besides the plain mean of each bin. docs/spots.md has the formulas.
//
//   // The clipped pattern with its peaks, and the plain one from the same upload.
//   const Reduction spots{.sigma_clip = SigmaClip{}, .peaks = PeakSearch{}};
//   const StreamOptions options{
//       .geometries = {name, name}, .pixel_type = PixelType::kUint32, .reductions = {spots}};
#pragma once

#include <cstdint>
#include <optional>

namespace powderd::client {

// The mean without outliers. Each round drops the pixels that are further from their bin's mean
// than `threshold` times the spread of one pixel. The geometry must have Split::kNo.
//
// ErrorModel::kPoisson takes the spread from counting statistics, and kAzimuthal and kHybrid from
// the scatter along the ring. Otherwise it is the larger of the two, which neither erases a dim
// frame nor lets a hot pixel empty a bin.
struct SigmaClip {
  double threshold = 5;  // Chauvenet's limit for the bin takes its place where that is larger.
  uint32_t rounds = 5;   // At most 100.
};

// The mean of the pixels between two quantiles of their bin, each from 0 to 1. By default it is the
// median. It goes with neither ErrorModel::kAzimuthal nor merged frames.
struct Quantiles {
  double low = 0.5;
  double high = 0.5;
};

// Lists the unmasked, valid pixels whose stored value is above the cut.
struct PixelsAbove {
  double cut = 0;           // Not negative.
  uint32_t limit = 100000;  // The most entries for one frame.
};

// Lists the spots over the clipped background, as peakfinder8 finds them.
struct PeakSearch {
  // A pixel is strong if it exceeds the background by `snr` times sqrt(spread^2 + noise^2). The
  // frame's monitor has no part in this.
  double snr = 3;
  double noise = 1;
  uint32_t patch = 3;      // A peak is the highest pixel of a square with this side: odd, 3 to 15.
  uint32_t connected = 2;  // That square must have this many strong pixels, the peak included.
  uint32_t limit = 10000;  // The most entries for one frame.
};

// What one geometry makes of each frame. Lists do not go with merged frames.
struct Reduction {
  // At most one of these two, and not for a cake. Default: the mean of all valid pixels.
  std::optional<SigmaClip> sigma_clip{};
  std::optional<Quantiles> quantiles{};
  std::optional<PixelsAbove> pixels{};
  std::optional<PeakSearch> peaks{};  // Needs `sigma_clip`, and a geometry built from a PONI.
};

}  // namespace powderd::client
