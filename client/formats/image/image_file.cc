#include "client/formats/image/image_file.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

using std::string_view_literals::operator""sv;  // NOLINT(misc-unused-using-decls)
using Parser = ParsedPage (*)(ByteSource&, uint64_t, const ImageLimit&);

ParsedPage RefuseSmv(ByteSource& /*source*/, uint64_t /*place*/, const ImageLimit& /*limit*/) {
  return absl::InvalidArgumentError(
      "it is an ADSC or d*TREK (SMV) image, which is not supported; convert it, as with "
      "`fabio-convert -F edf`");
}

// Null for an unknown format.
Parser ParserFor(const std::string& head) {
  if (head.starts_with("\x93NUMPY")) return ParseNpy;
  if (head.starts_with("M\0\0\0A\0\0\0S\0\0\0K\0\0\0"sv)) return ParseFit2dMask;
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (head.starts_with(magic)) return ParseTiff;
  }
  if (absl::StartsWithIgnoreCase(head, "###CBF")) return ParseCbf;
  const absl::string_view text = absl::StripLeadingAsciiWhitespace(head);
  if (!absl::StartsWith(text, "{") || !absl::StrContains(text, '=')) return nullptr;
  const absl::string_view keys = absl::StripLeadingAsciiWhitespace(text.substr(1));
  return absl::StartsWith(keys, "HEADER_BYTES") ? RefuseSmv : ParseEdf;
}

template <typename T>
void Store(std::span<const double> values, uint8_t* stored) {
  for (const double value : values) {
    const auto narrow = static_cast<T>(value);
    std::memcpy(stored, &narrow, sizeof(T));
    stored += sizeof(T);
  }
}

// `to` is a float, or a wider integer of up to 32 bits.
void Convert(std::span<const uint8_t> stored, NumberType from, NumberType to, uint8_t* converted) {
  const bool is_signed = to.kind == NumberType::kSigned;
  auto store = to.bytes == 2 ? (is_signed ? Store<int16_t> : Store<uint16_t>)
                             : (is_signed ? Store<int32_t> : Store<uint32_t>);
  if (to.kind == NumberType::kFloat) store = to == kFloat32 ? Store<float> : Store<double>;
  std::array<double, 1024> room{};
  const size_t count = stored.size() / from.bytes;
  for (size_t first = 0; first < count; first += room.size()) {
    const std::span values(room.data(), std::min(room.size(), count - first));
    LoadNumbers(&AsText(stored)[first * from.bytes], from, /*big_endian=*/false, values);
    store(values, converted + first * to.bytes);
  }
}

}  // namespace

ImageFile::ImageFile(ByteSource& stored, ImageLimit limit, uint64_t max_bytes, const BytePool& pool)
    : limit_(std::move(limit)),
      pool_(pool),
      unpacked_(IsPacked(stored.Text(0, kImageHeadBytes))
                    ? std::make_unique<UnpackedBytes>(stored, max_bytes, pool)
                    : nullptr),
      bytes_(unpacked_ != nullptr ? *unpacked_ : stored),
      parse_(ParserFor(bytes_.Text(0, kImageHeadBytes))) {}

absl::Status ImageFile::Explain(const absl::Status& status) const {
  const bool clear = status.ok() || absl::IsOutOfRange(status) || bytes_.problem().ok();
  return clear ? status : bytes_.problem();
}

ParsedPage ImageFile::Page(uint64_t place) const {
  if (!is_image()) {
    return Explain(absl::InvalidArgumentError(
        bytes_.Reach(1) == 0 ? "it is empty" : "it is not TIFF, CBF, EDF, NumPy or a Fit2D mask"));
  }
  ParsedPage page = parse_(bytes_, place, limit_);
  if (page.ok()) return page;
  return Explain(page.status());
}

void ImageFile::Walk(std::optional<uint64_t> place,
                     absl::FunctionRef<bool(uint64_t, const ParsedPage&)> visit) const {
  // A TIFF's pages may form a ring.
  std::set<uint64_t> seen;
  while (place) {
    const ParsedPage page = seen.insert(*place).second
                                ? Page(*place)
                                : absl::InvalidArgumentError("its pages form a ring");
    const bool passed = (page.ok() && page->images == 0) || visit(*place, page);
    if (!passed || !page.ok()) return;
    place = page->next;
  }
}

bool ImageFile::IsLast(const ImagePage& page, uint64_t image) const {
  bool last = image + 1 >= page.images;
  Walk(page.next, [&last](uint64_t, const ParsedPage&) { return last = false; });
  return last;
}

absl::Status ImageFile::Decode(const ImagePage& page, uint64_t image, NumberType type,
                               std::span<uint8_t> pixels) const {
  if (type == page.type) return Explain(page.decode(image, pixels));
  const client::Buffer stored = pool_.Allocate(page.image_bytes());
  POWDERD_RETURN_IF_ERROR(Explain(page.decode(image, stored.bytes)));
  Convert(stored.bytes, page.type, type, pixels.data());
  return absl::OkStatus();
}

bool LooksLikeImage(std::string_view head) {
  const std::string start(head.substr(0, kImageHeadBytes));
  return IsPacked(start) || ParserFor(start) != nullptr;
}

ParsedImage ParseImage(std::string_view content, const ImageLimit& limit) {
  MemoryBytes stored({nullptr, {reinterpret_cast<const uint8_t*>(content.data()), content.size()}});
  const ImageFile file(stored, limit, limit.file_bytes(), BytePool());
  ParsedPage page = absl::InvalidArgumentError("it holds no image");
  file.Walk(0, [&page](uint64_t, const ParsedPage& first) {
    page = first;
    return false;
  });
  if (absl::IsOutOfRange(page.status())) return page.status();
  if (page.ok() && file.unpacked() != nullptr) file.unpacked()->UnpackAll();
  if (content.size() > limit.file_bytes() || absl::IsResourceExhausted(file.bytes().problem())) {
    return absl::InvalidArgumentError(absl::StrCat("it has over ", limit.file_bytes(),
                                                   " bytes, too many for one image of up to ",
                                                   limit.pixels, " pixels"));
  }
  POWDERD_RETURN_IF_ERROR(file.bytes().problem());
  POWDERD_RETURN_IF_ERROR(page.status());
  // The pages of this buffer are not touched unless there are pixels for them.
  const client::Buffer pixels = BytePool().Allocate(page->image_bytes());
  POWDERD_RETURN_IF_ERROR(file.Decode(*page, 0, page->type, pixels.bytes));
  if (!file.IsLast(*page, 0)) return absl::InvalidArgumentError("it holds more than one image");
  client::Image<double> image{page->shape, std::vector<double>(page->shape.pixels())};
  LoadNumbers(&AsText(pixels.bytes).front(), page->type, /*big_endian=*/false, image.pixels);
  return image;
}

absl::Status ImageLimit::Check(uint64_t rows, uint64_t columns) const {
  if (rows > 0 && columns > 0 && columns <= pixels / rows) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat(subject, " is ", rows, " x ", columns, objection));
}

}  // namespace powderd::formats
