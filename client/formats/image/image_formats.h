// Image files that hold one image. These functions are thread-safe, and safe on any bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "powderd/types.h"

namespace powderd::formats {

// The most pixels that an image may have. It bounds what a small compressed file can ask for.
struct ImageLimit {
  uint64_t pixels = uint64_t{1} << 27;  // Seven times the largest detector.
  // The words before and after " is ROWS x COLUMNS" in a refusal.
  std::string subject = "it";
  std::string objection = ", which is not one detector image";
  bool takes_lists = false;  // A NumPy array with one axis is then an image of one row.

  // OutOfRange for a shape with more pixels, or none. The readers give that code for nothing else.
  absl::Status Check(uint64_t rows, uint64_t columns) const;
  // What a file of such an image can take, also once it is unzipped.
  uint64_t file_bytes() const { return 2 * sizeof(double) * pixels + (32 << 20); }
};

// float64 keeps every value that is not 0 from becoming 0.
using ParsedImage = absl::StatusOr<client::Image<double>>;

// Takes any format of image_page.h, plain, gzip or bzip2, and tells them apart by content. It
// checks the declared shape before it takes memory for pixels.
ParsedImage ParseImage(std::string_view content, const ImageLimit& limit = {});
// So much of a file's start decides its format.
inline constexpr size_t kImageHeadBytes = 512;
// Whether a file that starts with these bytes may be in one of the formats.
bool LooksLikeImage(std::string_view head);

}  // namespace powderd::formats
