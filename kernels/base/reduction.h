// What a geometry makes of a frame besides the plain mean. proto/powderd/v1/reduction.proto
// explains the fields.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace powderd {

struct SigmaClip {
  double threshold = 5;
  uint32_t rounds = 5;

  bool operator==(const SigmaClip&) const = default;
};

struct Quantiles {
  double low = 0.5;
  double high = 0.5;

  bool operator==(const Quantiles&) const = default;
};

struct PixelsAbove {
  double cut = 0;
  uint32_t limit = 100000;

  bool operator==(const PixelsAbove&) const = default;
};

struct PeakSearch {
  double snr = 3;
  double noise = 1;
  uint32_t patch = 3;
  uint32_t connected = 2;
  uint32_t limit = 10000;

  bool operator==(const PeakSearch&) const = default;
};

// The entries of the lists, as they travel.
struct ListedPixel {
  uint32_t index;
  uint32_t bits;
};

struct Peak {
  uint32_t index;
  float row;
  float column;
  float intensity;
  float sigma;
};

enum ListKind : uint8_t { kPixelList, kPeakList };
inline constexpr size_t kListKinds = 2;

constexpr size_t EntryBytes(size_t kind) {
  return kind == kPixelList ? sizeof(ListedPixel) : sizeof(Peak);
}

struct Reduction {
  std::optional<SigmaClip> sigma_clip{};
  std::optional<Quantiles> quantiles{};
  std::optional<PixelsAbove> pixels{};
  std::optional<PeakSearch> peaks{};

  // The most entries that a list of this kind can have for a frame; 0 if it is not asked for.
  uint32_t ListLimit(size_t kind, uint64_t frame_pixels) const {
    uint32_t limit = 0;
    if (kind == kPixelList && pixels) limit = pixels->limit;
    if (kind == kPeakList && peaks) limit = peaks->limit;
    return frame_pixels < limit ? static_cast<uint32_t>(frame_pixels) : limit;
  }
  bool operator==(const Reduction&) const = default;
};

}  // namespace powderd
