// Parsers of image files that hold one image. They are thread-safe, and safe on any bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "powderd/types.h"

namespace powderd::io {

// Seven times the largest detector. It bounds what a small compressed file can ask for.
inline constexpr uint64_t kMaxImagePixels = uint64_t{1} << 27;

// float64 keeps every value that is not 0 from becoming 0.
using ParsedImage = absl::StatusOr<client::Image<double>>;

// Takes any of the formats below, gzipped or not, and tells them apart by content. Rows and columns
// are as fabio gives them.
ParsedImage ParseImage(std::string_view content, uint64_t max_pixels = kMaxImagePixels);
// So much of a file's start decides its format.
inline constexpr size_t kImageHeadBytes = 512;
// Whether a file that starts with these bytes may be in one of the formats.
bool LooksLikeImage(std::string_view head);

// The ESRF data format: a text header in braces, then uncompressed pixels.
ParsedImage ParseEdf(std::string_view content, uint64_t max_pixels = kMaxImagePixels);
// Fit2D's .msk, with one bit a pixel.
ParsedImage ParseFit2dMask(std::string_view content, uint64_t max_pixels = kMaxImagePixels);
// NumPy's .npy.
ParsedImage ParseNpy(std::string_view content, uint64_t max_pixels = kMaxImagePixels);
// Greyscale TIFF, which Dioptas's .mask is too.
ParsedImage ParseTiff(std::string_view content, uint64_t max_pixels = kMaxImagePixels);

// For the parsers: refuses a shape that is empty or too large.
absl::Status CheckImageShape(client::Shape shape, uint64_t max_pixels);

}  // namespace powderd::io
