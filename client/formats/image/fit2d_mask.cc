#include <array>
#include <string>

#include "absl/strings/str_cat.h"
#include "client/formats/image/image_page.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {

ParsedPage ParseFit2dMask(ByteSource& source, uint64_t /*place*/, const ImageLimit& limit) {
  constexpr size_t kHeaderBytes = 1024;
  constexpr size_t kShapeOffset = 16;
  const std::string head = source.Text(0, kHeaderBytes);
  if (head.size() < kHeaderBytes) {
    return absl::InvalidArgumentError("the Fit2D mask is truncated in its header");
  }
  std::array<double, 2> lengths{};
  LoadNumbers(&head[kShapeOffset], {NumberType::kUnsigned, 4}, /*big_endian=*/false, lengths);
  const client::Shape shape{static_cast<uint32_t>(lengths[1]), static_cast<uint32_t>(lengths[0])};
  POWDERD_RETURN_IF_ERROR(limit.Check(shape.rows, shape.columns));
  const size_t row_bytes = (size_t{shape.columns} + 31) / 32 * 4;
  ImagePage page{.images = 1, .shape = shape, .end = kHeaderBytes + shape.rows * row_bytes};
  page.decode = [&source, shape, row_bytes](uint64_t, std::span<uint8_t> pixels) {
    const client::SharedBytes bits = source.View(kHeaderBytes, shape.rows * row_bytes);
    if (bits.bytes.size() < shape.rows * row_bytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("the Fit2D mask is truncated: ", bits.bytes.size(), " bytes for ",
                       shape.ToString(), " pixels"));
    }
    for (size_t row = 0; row < shape.rows; ++row) {
      for (size_t column = 0; column < shape.columns; ++column) {
        pixels[row * shape.columns + column] =
            bits.bytes[row * row_bytes + column / 8] >> (column % 8) & 1;
      }
    }
    return absl::OkStatus();
  };
  return page;
}

}  // namespace powderd::formats
