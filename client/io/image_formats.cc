#include "client/io/image_formats.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "client/io/number_type.h"
#include "kernels/base/status_macros.h"

namespace powderd::io {
namespace {

using std::string_view_literals::operator""sv;  // NOLINT(misc-unused-using-decls)
using Parser = ParsedImage (*)(std::string_view, uint64_t);

constexpr std::string_view kGzipMagic = "\x1f\x8b";

// Null for an unknown format.
Parser ParserFor(std::string_view content) {
  std::string_view head = content.substr(0, kImageHeadBytes);
  if (head.starts_with("\x93NUMPY")) return ParseNpy;
  if (head.starts_with("M\0\0\0A\0\0\0S\0\0\0K\0\0\0"sv)) return ParseFit2dMask;
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (head.starts_with(magic)) return ParseTiff;
  }
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
  return head.starts_with('{') && head.find('=') != std::string_view::npos ? ParseEdf : nullptr;
}

absl::StatusOr<std::string> Gunzip(std::string_view content, uint64_t max_bytes) {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  z_stream stream = {};
  if (inflateInit2(&stream, kGzipWindow) != Z_OK) {
    return absl::ResourceExhaustedError("zlib has no memory");
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> end(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(content.data()));
  stream.avail_in = std::min<size_t>(content.size(), UINT32_MAX);
  std::string plain;
  std::array<char, 1 << 16> piece;
  int outcome = Z_OK;
  while (outcome == Z_OK) {
    stream.next_out = reinterpret_cast<uint8_t*>(piece.data());
    stream.avail_out = piece.size();
    outcome = inflate(&stream, Z_NO_FLUSH);
    plain.append(piece.data(), piece.size() - stream.avail_out);
    if (plain.size() > max_bytes) return absl::InvalidArgumentError("it is too large for an image");
  }
  if (outcome == Z_STREAM_END) return plain;
  return absl::InvalidArgumentError("its gzip data is damaged or truncated");
}

}  // namespace

bool LooksLikeImage(std::string_view head) {
  return head.starts_with(kGzipMagic) || ParserFor(head) != nullptr;
}

ParsedImage ParseImage(std::string_view content, uint64_t max_pixels) {
  constexpr uint64_t kMaxHeaderBytes = 1 << 20;
  std::string plain;
  if (content.starts_with(kGzipMagic)) {
    POWDERD_ASSIGN_OR_RETURN(plain, Gunzip(content, max_pixels * sizeof(double) + kMaxHeaderBytes));
    content = plain;
  }
  if (const Parser parse = ParserFor(content)) return parse(content, max_pixels);
  return absl::InvalidArgumentError("it is not EDF, TIFF, NumPy or a Fit2D mask");
}

absl::Status CheckImageShape(client::Shape shape, uint64_t max_pixels) {
  if (shape.pixels() > 0 && shape.pixels() <= max_pixels) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("it is ", shape.ToString(), ", which is not one detector image"));
}

ParsedImage ParseFit2dMask(std::string_view content, uint64_t max_pixels) {
  constexpr size_t kHeaderBytes = 1024;
  constexpr size_t kShapeOffset = 16;
  if (content.size() < kHeaderBytes) {
    return absl::InvalidArgumentError("the Fit2D mask is truncated in its header");
  }
  std::array<double, 2> lengths{};
  LoadNumbers(&content[kShapeOffset], {NumberType::kUnsigned, 4}, /*big_endian=*/false, lengths);
  client::Image<double> image;
  image.shape = {.rows = static_cast<uint32_t>(lengths[1]),
                 .columns = static_cast<uint32_t>(lengths[0])};
  POWDERD_RETURN_IF_ERROR(CheckImageShape(image.shape, max_pixels));
  const std::string_view bits = content.substr(kHeaderBytes);
  const size_t row_bytes = (size_t{image.shape.columns} + 31) / 32 * 4;
  if (bits.size() / row_bytes < image.shape.rows) {
    return absl::InvalidArgumentError(absl::StrCat("the Fit2D mask is truncated: ", bits.size(),
                                                   " bytes for ", image.shape.ToString(),
                                                   " pixels"));
  }
  image.pixels.reserve(image.shape.pixels());
  for (size_t row = 0; row < image.shape.rows; ++row) {
    for (size_t column = 0; column < image.shape.columns; ++column) {
      const auto byte = static_cast<uint8_t>(bits[row * row_bytes + column / 8]);
      image.pixels.push_back(byte >> (column % 8) & 1);
    }
  }
  return image;
}

}  // namespace powderd::io
