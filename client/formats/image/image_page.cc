#include "client/formats/image/image_page.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"

namespace powderd::formats {
namespace {

static_assert(std::endian::native == std::endian::little);

template <size_t kBytes>
void Reverse(std::span<uint8_t> values) {
  for (size_t at = 0; at < values.size(); at += kBytes) {
    std::ranges::reverse(values.subspan(at).first<kBytes>());
  }
}

}  // namespace

void ImagePage::StoreAt(ByteSource& source, uint64_t start, bool big_endian) {
  stride = image_bytes();
  end = start + stride;
  decode = [&source, start, shape = shape, reversed = big_endian ? type.bytes : 1](
               uint64_t image, std::span<uint8_t> pixels) {
    const size_t read = source.Read(start + image * pixels.size(), pixels);
    if (read < pixels.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("it is truncated: ", read, " bytes for ", shape.ToString(), " pixels"));
    }
    if (reversed == 2) Reverse<2>(pixels);
    if (reversed == 4) Reverse<4>(pixels);
    if (reversed == 8) Reverse<8>(pixels);
    return absl::OkStatus();
  };
}

}  // namespace powderd::formats
