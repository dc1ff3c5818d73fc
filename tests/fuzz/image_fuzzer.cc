// The parsers of image files. Input: a file.
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "client/formats/image/image_file.h"
#include "tests/fuzz/fuzz.h"

namespace powderd::formats {
namespace {

constexpr uint64_t kMaxPixels = 1 << 14;

// The first few images, as a scan reads them. Their buffers start out full of `stale`.
std::vector<std::vector<uint8_t>> ReadStack(std::span<const uint8_t> content, uint8_t stale) {
  constexpr size_t kMostImages = 6;
  MemoryBytes stored({nullptr, content});
  const ImageFile file(stored, {.pixels = kMaxPixels}, 1 << 20, BytePool());
  if (file.unpacked() != nullptr) file.unpacked()->UnpackAll();
  std::vector<std::vector<uint8_t>> images;
  file.Walk(0, [&](uint64_t, const ParsedPage& page) {
    for (uint64_t i = 0; page.ok() && i < page->images && images.size() < kMostImages; ++i) {
      FUZZ_CHECK(page->type.valid() && page->shape.pixels() > 0);
      FUZZ_CHECK(page->shape.pixels() <= kMaxPixels && (page->images == 1 || page->stride > 0));
      const NumberType type = i % 2 == 0 ? page->type : kFloat32;
      std::vector<uint8_t>& pixels = images.emplace_back(page->shape.pixels() * type.bytes, stale);
      if (!file.Decode(*page, i, type, pixels).ok()) pixels.clear();
    }
    return images.size() < kMostImages;
  });
  return images;
}

}  // namespace
}  // namespace powderd::formats

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using powderd::formats::kMaxPixels;
  using powderd::formats::ParseImage;
  using powderd::formats::ReadStack;
  FUZZ_CHECK(ReadStack({data, size}, 0) == ReadStack({data, size}, 255));

  const std::string_view file(reinterpret_cast<const char*>(data), size);
  const auto image = ParseImage(file, {.pixels = kMaxPixels});
  if (!image.ok()) {
    FUZZ_CHECK(!image.status().message().empty());
    return 0;
  }
  const uint64_t pixels = image->shape.pixels();
  FUZZ_CHECK(pixels > 0 && pixels <= kMaxPixels && image->pixels.size() == pixels);
  FUZZ_CHECK(powderd::formats::LooksLikeImage(file.substr(0, powderd::formats::kImageHeadBytes)));
  FUZZ_CHECK(!ParseImage(file, {.pixels = pixels - 1}).ok());

  // Pixels that come from anywhere but the file would differ.
  const auto again = ParseImage(std::string(file), {.pixels = kMaxPixels});
  FUZZ_CHECK(again.ok() && again->shape == image->shape);
  FUZZ_CHECK(std::memcmp(again->pixels.data(), image->pixels.data(), pixels * sizeof(double)) == 0);
  return 0;
}
