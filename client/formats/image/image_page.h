// What the parsers of image files have in common. Each is safe on any bytes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/header_entry.h"
#include "client/formats/image/byte_source.h"
#include "client/formats/image/image_formats.h"
#include "client/formats/number_type.h"

namespace powderd::formats {

// A header, and the images that it describes. It must not outlive its source.
struct ImagePage {
  // A thumbnail or padding counts as none. More than one lie side by side, uncompressed.
  uint64_t images = 0;
  client::Shape shape{};
  NumberType type{};
  std::vector<HeaderEntry> header{};
  uint64_t end = 0;                // In the source, of the first image's pixels.
  uint64_t stride = 0;             // From image to image.
  std::optional<uint64_t> next{};  // The place of another page.
  // Fills image_bytes() with little-endian pixels. Rows and columns are as fabio gives them.
  std::function<absl::Status(uint64_t image, std::span<uint8_t> pixels)> decode{};

  uint64_t image_bytes() const { return shape.pixels() * type.bytes; }
  // Sets `end`, `stride` and `decode` for uncompressed images from `start` on.
  void StoreAt(ByteSource& source, uint64_t start, bool big_endian);
};

using ParsedPage = absl::StatusOr<ImagePage>;

// Each reads the page at `place`, which is 0 for the first, and checks its shape against `limit`.

// The Crystallographic Binary File, mini or full, with byte offsets or uncompressed.
ParsedPage ParseCbf(ByteSource& source, uint64_t place, const ImageLimit& limit);
// The ESRF data format: for each frame, a text header in braces and then the pixels.
ParsedPage ParseEdf(ByteSource& source, uint64_t place, const ImageLimit& limit);
// Fit2D's .msk, with one bit a pixel.
ParsedPage ParseFit2dMask(ByteSource& source, uint64_t place, const ImageLimit& limit);
// NumPy's .npy.
ParsedPage ParseNpy(ByteSource& source, uint64_t place, const ImageLimit& limit);
// Greyscale TIFF, which MarCCD files and Dioptas's .mask are too.
ParsedPage ParseTiff(ByteSource& source, uint64_t place, const ImageLimit& limit);

}  // namespace powderd::formats
