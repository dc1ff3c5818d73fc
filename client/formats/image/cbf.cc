// A CBF file is a CIF whose last text field holds a MIME header and then the pixels.

// Unlike EVP, the plain MD5() reads no configuration file, and also works in FIPS mode.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/md5.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/formats/image/image_header.h"
#include "client/formats/image/image_page.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr absl::string_view kSection = "--CIF-BINARY-FORMAT-SECTION--";
constexpr absl::string_view kPixelsStart = "\x0c\x1a\x04\xd5";
constexpr size_t kLongestMime = 2048;
constexpr size_t kLongestOffset = 15;

// Takes a difference that may need 1, 2, 4 or 8 bytes. The least value of each says so of the next.
template <typename Width, typename... Wider>
bool TakeOffset(const uint8_t*& in, const uint8_t* end, uint64_t& value) {
  if (end - in < std::ptrdiff_t{sizeof(Width)}) return false;
  Width offset = 0;
  std::memcpy(&offset, in, sizeof(Width));
  in += sizeof(Width);
  if constexpr (sizeof...(Wider) > 0) {
    if (offset == std::numeric_limits<Width>::min()) return TakeOffset<Wider...>(in, end, value);
  }
  value += static_cast<uint64_t>(int64_t{offset});
  return true;
}

// Each pixel is stored as its difference from the last. Sums wrap, as they do in the writers.
template <typename Pixel>
bool DecodeOffsets(std::span<const uint8_t> stored, std::span<uint8_t> pixels) {
  constexpr std::ptrdiff_t kGroup = 8;
  constexpr uint64_t kOnes = 0x0101010101010101;
  const uint8_t* in = stored.data();
  const uint8_t* const end = in + stored.size();
  uint8_t* out = pixels.data();
  const uint8_t* const full = out + pixels.size();
  uint64_t value = 0;
  const auto put = [&out](uint64_t sum) {
    const auto pixel = static_cast<Pixel>(sum);
    std::memcpy(out, &pixel, sizeof(Pixel));
    out += sizeof(Pixel);
  };
  while (out < full) {
    // Most differences take one byte, so eight at a time are searched for the escape 0x80.
    std::ptrdiff_t plain = 0;
    if (end - in >= kGroup && full - out >= kGroup * std::ptrdiff_t{sizeof(Pixel)}) {
      uint64_t group = 0;
      std::memcpy(&group, in, kGroup);
      const uint64_t escapes = ((group ^ 0x80 * kOnes) - kOnes) & group & 0x80 * kOnes;
      if (escapes == 0) {
#pragma GCC unroll 8
        for (int i = 0; i < kGroup; ++i) put(value += static_cast<int8_t>(group >> 8 * i));
        in += kGroup;
        continue;
      }
      plain = std::countr_zero(escapes) / 8;
    }
    for (; plain > 0; --plain) put(value += static_cast<int8_t>(*in++));
    if (!TakeOffset<int8_t, int16_t, int32_t, int64_t>(in, end, value)) return false;
    put(value);
  }
  return std::all_of(in, end, [](uint8_t padding) { return padding == 0; });
}

absl::Status Decode(std::span<const uint8_t> stored, NumberType type, std::span<uint8_t> pixels) {
  constexpr std::array kDecoders = {DecodeOffsets<uint8_t>, DecodeOffsets<uint16_t>,
                                    DecodeOffsets<uint32_t>, DecodeOffsets<uint64_t>};
  if (kDecoders.at(std::countr_zero(type.bytes))(stored, pixels)) return absl::OkStatus();
  return absl::InvalidArgumentError("the CBF data is damaged: it holds another number of pixels");
}

std::vector<HeaderEntry> ParseMime(absl::string_view text) {
  ImageHeader mime;
  for (const absl::string_view line : absl::StrSplit(text, absl::ByAnyChar(";\r\n"))) {
    const size_t sign = line.find_first_of(":=");
    if (sign == absl::string_view::npos) continue;
    std::string value(line.substr(sign + 1));
    std::erase(value, '"');
    mime.Set(line.substr(0, sign), value);
  }
  return std::move(mime).Take();
}

absl::StatusOr<NumberType> FindType(absl::string_view name) {
  if (name.empty()) return NumberType{NumberType::kSigned, 4};
  for (const size_t bytes : {1, 2, 4, 8}) {
    const auto is = [&](const char* sign, const char* kind) {
      return absl::EqualsIgnoreCase(name, absl::StrCat(sign, " ", 8 * bytes, "-bit ", kind));
    };
    if (is("signed", "integer")) return NumberType{NumberType::kSigned, bytes};
    if (is("unsigned", "integer")) return NumberType{NumberType::kUnsigned, bytes};
    if (bytes >= 4 && is("signed", "real IEEE")) return NumberType{NumberType::kFloat, bytes};
  }
  return absl::InvalidArgumentError(
      absl::StrCat("CBF pixels of type '", name, "' are not supported"));
}

absl::StatusOr<uint32_t> Count(const std::vector<HeaderEntry>& mime, const char* name) {
  uint32_t count = 0;
  if (absl::SimpleAtoi(FindEntry(mime, name), &count) && count > 0) return count;
  return absl::InvalidArgumentError(absl::StrCat("the CBF header has no valid ", name));
}

// Whether the pixels are byte offsets, rather than uncompressed.
absl::StatusOr<bool> HasOffsets(const std::vector<HeaderEntry>& mime, NumberType type) {
  const absl::string_view codec = FindEntry(mime, "conversions");
  if (codec.empty() || absl::EqualsIgnoreCase(codec, "x-CBF_NONE")) return false;
  if (absl::EqualsIgnoreCase(codec, "x-CBF_BYTE_OFFSET") && type.kind != NumberType::kFloat) {
    return true;
  }
  return absl::UnimplementedError(absl::StrCat("the CBF compression ", codec, " of ",
                                               type.ToString(),
                                               " is not supported; cif2cbf can convert it"));
}

absl::Status CheckMd5(std::span<const uint8_t> stored, const std::string& stated) {
  std::string expected;
  if (!absl::Base64Unescape(stated, &expected) || expected.size() != MD5_DIGEST_LENGTH) {
    return absl::OkStatus();
  }
  std::array<uint8_t, MD5_DIGEST_LENGTH> digest{};
  MD5(stored.data(), stored.size(), digest.data());
  if (AsText(digest) == expected) return absl::OkStatus();
  return absl::InvalidArgumentError("the CBF data is damaged: it does not match its Content-MD5");
}

absl::StatusOr<ImagePage> DescribeImage(const std::vector<HeaderEntry>& mime,
                                        const ImageLimit& limit) {
  ImagePage page{.images = 1};
  POWDERD_ASSIGN_OR_RETURN(page.shape.columns, Count(mime, "X-Binary-Size-Fastest-Dimension"));
  POWDERD_ASSIGN_OR_RETURN(page.shape.rows, Count(mime, "X-Binary-Size-Second-Dimension"));
  POWDERD_RETURN_IF_ERROR(limit.Check(page.shape.rows, page.shape.columns));
  if (Count(mime, "X-Binary-Size-Third-Dimension").value_or(1) > 1) {
    return absl::UnimplementedError("a CBF file with more than one image is not supported");
  }
  POWDERD_ASSIGN_OR_RETURN(page.type, FindType(FindEntry(mime, "X-Binary-Element-Type")));
  return page;
}

}  // namespace

ParsedPage ParseCbf(ByteSource& source, uint64_t /*place*/, const ImageLimit& limit) {
  const std::string cif = source.TextThrough(0, {kSection});
  const std::string rest = cif.empty() ? "" : source.Text(cif.size(), kLongestMime);
  const size_t mime_bytes = absl::string_view(rest).find(kPixelsStart);
  const std::vector<HeaderEntry> mime = ParseMime(absl::string_view(rest).substr(0, mime_bytes));
  if (mime_bytes == std::string::npos) {
    const absl::string_view encoding = FindEntry(mime, "Content-Transfer-Encoding");
    if (encoding.empty() || absl::StartsWithIgnoreCase("BINARY", encoding)) {
      return absl::InvalidArgumentError("the CBF file is truncated before its pixels, or has none");
    }
    return absl::UnimplementedError(
        absl::StrCat("the CBF encoding ", encoding, " is not supported; cif2cbf can convert it"));
  }
  POWDERD_ASSIGN_OR_RETURN(ImagePage page, DescribeImage(mime, limit));
  POWDERD_ASSIGN_OR_RETURN(const bool offsets, HasOffsets(mime, page.type));
  POWDERD_ASSIGN_OR_RETURN(const uint64_t size, Count(mime, "X-Binary-Size"));
  if (offsets ? size > kLongestOffset * page.shape.pixels() : size != page.image_bytes()) {
    return absl::InvalidArgumentError(absl::StrCat("the CBF header gives ", size, " bytes for ",
                                                   page.shape.ToString(), " pixels"));
  }
  const uint64_t start = cif.size() + mime_bytes + kPixelsStart.size();
  page.StoreAt(
      source, start,
      absl::EqualsIgnoreCase(FindEntry(mime, "X-Binary-Element-Byte-Order"), "BIG_ENDIAN"));
  page.end = start + size;
  page.decode = [&source, start, size, offsets, type = page.type, copy = std::move(page.decode),
                 md5 = std::string(FindEntry(mime, "Content-MD5"))](
                    uint64_t, std::span<uint8_t> pixels) -> absl::Status {
    const client::SharedBytes stored = source.View(start, size);
    if (stored.bytes.size() < size) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the CBF file is truncated: ", stored.bytes.size(), " of ", size, " bytes of pixels"));
    }
    if (!source.TextThrough(start + size, {kPixelsStart}).empty()) {
      return absl::UnimplementedError("a CBF file with more than one image is not supported");
    }
    POWDERD_RETURN_IF_ERROR(CheckMd5(stored.bytes, md5));
    return offsets ? Decode(stored.bytes, type, pixels) : copy(0, pixels);
  };
  ImageHeader header;
  // The field that holds the pixels is closed, in case it is the last value of a loop.
  header.AddCif(cif + "\n;");
  page.header = std::move(header).Take();
  std::erase_if(page.header, [](const HeaderEntry& entry) { return entry.text == kSection; });
  return page;
}

}  // namespace powderd::formats
