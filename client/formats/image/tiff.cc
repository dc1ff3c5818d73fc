// TIFF, through libtiff. A page's place is the offset of its directory.
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/formats/image/image_header.h"
#include "client/formats/image/image_page.h"
#include "client/formats/image/tiff_header.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

// A strip or a tile.
struct Piece {
  client::Shape shape;
  uint16_t bits = 0;
  NumberType type;
  bool inverted = false;  // Of one bit a pixel, where 0 is white.

  size_t row_bytes() const { return (size_t{shape.columns} * bits + 7) / 8; }

  void CopyRow(const uint8_t* stored, std::span<uint8_t> pixels) const {
    if (bits > 1) {
      std::copy_n(stored, pixels.size(), pixels.begin());
      return;
    }
    for (size_t i = 0; i < pixels.size(); ++i) {
      pixels[i] = (stored[i / 8] >> (7 - i % 8) & 1) ^ (inverted ? 1 : 0);
    }
  }
};

// One directory of a file.
class Directory {
 public:
  Directory(ByteSource& source, uint64_t max_bytes) : source_(source) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), static_cast<tmsize_t>(max_bytes));
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), KeepError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
    const auto close = [](thandle_t) { return 0; };
    // No mapping, no chopping of strips, and no directory yet.
    tiff_.reset(TIFFClientOpenExt("image", "rmch", this, Read, write, Seek, close, Size, nullptr,
                                  nullptr, options.get()));
  }
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;
  ~Directory() = default;

  TIFF* tiff() const { return tiff_.get(); }

  template <typename T>
  T Tag(uint32_t tag, T value = 0) const {
    TIFFGetField(tiff(), tag, &value);
    return value;
  }

  // Returns the place of the next, or 0. libtiff does not tell that without reading it.
  absl::StatusOr<uint64_t> Load(uint64_t place) {
    if (tiff_ == nullptr) return Damaged();
    const bool big = TIFFIsBigTIFF(tiff()) != 0;
    const size_t offset_bytes = big ? 8 : 4;
    const size_t count_bytes = big ? 8 : 2;
    if (place == 0) place = Number(offset_bytes, offset_bytes).value_or(0);
    if (place == 0 || TIFFSetSubDirectory(tiff(), place) == 0) return Damaged();
    const uint64_t entry_bytes = Number(place, count_bytes).value_or(0) * (4 + 2 * offset_bytes);
    return Number(place + count_bytes + entry_bytes, offset_bytes).value_or(0);
  }

  absl::StatusOr<Piece> DescribePiece(client::Shape image) const;
  // Where the last piece ends.
  uint64_t End() const;
  absl::Status Decode(client::Shape image, const Piece& piece, std::span<uint8_t> pixels) const;

 private:
  static Directory& Of(thandle_t handle) { return *static_cast<Directory*>(handle); }

  static tmsize_t Read(thandle_t handle, void* bytes, tmsize_t size) {
    Directory& self = Of(handle);
    if (size < 0) return 0;
    const size_t read = self.source_.Read(
        self.position_, {static_cast<uint8_t*>(bytes), static_cast<size_t>(size)});
    self.position_ += read;
    return static_cast<tmsize_t>(read);
  }

  // libtiff only checks sizes against it, so a packed file need not be unpacked to tell.
  static toff_t Size(thandle_t handle) {
    return Of(handle).source_.known_size().value_or(uint64_t{1} << 40);
  }

  static toff_t Seek(thandle_t handle, toff_t offset, int whence) {
    if (whence != SEEK_CUR) Of(handle).position_ = whence == SEEK_END ? Size(handle) : 0;
    return Of(handle).position_ += offset;
  }

  [[gnu::format(printf, 4, 0)]] static int KeepError(TIFF* /*tiff*/, void* handle,
                                                     const char* /*module*/, const char* format,
                                                     va_list arguments) {
    std::array<char, 200> text{};
    std::vsnprintf(text.data(), text.size(), format, arguments);
    if (Of(handle).error_.empty()) Of(handle).error_ = text.data();
    return 1;
  }

  absl::Status Damaged() const {
    return absl::InvalidArgumentError(
        absl::StrCat("the TIFF file is damaged or truncated", error_.empty() ? "" : ": ", error_));
  }

  std::optional<uint64_t> Number(uint64_t offset, size_t bytes) const {
    std::string stored = source_.Text(offset, bytes);
    if (stored.size() < bytes) return std::nullopt;
    if (TIFFIsBigEndian(tiff()) == 0) std::ranges::reverse(stored);
    uint64_t number = 0;
    for (const char byte : stored) number = number << 8 | static_cast<uint8_t>(byte);
    return number;
  }

  bool tiled() const { return TIFFIsTiled(tiff()) != 0; }
  bool ReadPiece(uint32_t number, std::span<uint8_t> bytes) const;

  ByteSource& source_;
  uint64_t position_ = 0;
  std::string error_;  // The first that libtiff reported.
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

absl::StatusOr<Piece> Directory::DescribePiece(client::Shape image) const {
  if (const auto samples = Tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1); samples != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("the TIFF image has ", samples, " values a pixel; save it as greyscale"));
  }
  Piece piece;
  piece.shape = {std::min(Tag(TIFFTAG_ROWSPERSTRIP, image.rows), image.rows), image.columns};
  if (tiled()) piece.shape = {Tag<uint32_t>(TIFFTAG_TILELENGTH), Tag<uint32_t>(TIFFTAG_TILEWIDTH)};
  if (piece.shape.pixels() == 0) return Damaged();
  // A writer may round a tile up to a power of two, or have one size for every image.
  if (piece.shape.pixels() > std::max<uint64_t>(4 * image.pixels(), 2048 * 2048UL)) {
    return absl::InvalidArgumentError(absl::StrCat("the TIFF image is ", image.ToString(),
                                                   " but its tiles are ", piece.shape.ToString(),
                                                   "; save it without tiles"));
  }
  piece.bits = Tag<uint16_t>(TIFFTAG_BITSPERSAMPLE, 1);
  piece.inverted =
      Tag<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK) == PHOTOMETRIC_MINISWHITE;
  const auto format = Tag<uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
  if (piece.bits == 1 && format <= SAMPLEFORMAT_VOID) return piece;
  piece.type.bytes = piece.bits / 8;
  if (format == SAMPLEFORMAT_INT) piece.type.kind = NumberType::kSigned;
  if (format == SAMPLEFORMAT_IEEEFP) piece.type.kind = NumberType::kFloat;
  if (format <= SAMPLEFORMAT_VOID && piece.bits % 8 == 0 && piece.type.valid()) return piece;
  return absl::InvalidArgumentError(absl::StrCat("TIFF pixels of ", piece.bits, " bits in format ",
                                                 format, " are not supported"));
}

uint64_t Directory::End() const {
  const uint32_t last = (tiled() ? TIFFNumberOfTiles(tiff()) : TIFFNumberOfStrips(tiff())) - 1;
  return TIFFGetStrileOffset(tiff(), last) + TIFFGetStrileByteCount(tiff(), last);
}

bool Directory::ReadPiece(uint32_t number, std::span<uint8_t> bytes) const {
  // For a piece that was never written, libtiff would give the start of the file.
  if (TIFFGetStrileOffset(tiff(), number) == 0) return false;
  // Some codecs leave out what they cannot decode.
  if (Tag<uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_NONE) std::ranges::fill(bytes, 0);
  const auto decode = tiled() ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
  return decode(tiff(), number, bytes.data(), std::ssize(bytes)) == std::ssize(bytes);
}

absl::Status Directory::Decode(client::Shape image, const Piece& piece,
                               std::span<uint8_t> pixels) const {
  const size_t bytes = piece.type.bytes;
  const bool in_place = piece.bits > 1 && piece.shape.columns == image.columns;
  std::vector<uint8_t> stored(in_place ? 0 : piece.shape.rows * piece.row_bytes());
  uint32_t number = 0;
  for (uint64_t top = 0; top < image.rows; top += piece.shape.rows) {
    const size_t rows = std::min<uint64_t>(piece.shape.rows, image.rows - top);
    const std::span<uint8_t> room = in_place ? pixels.subspan(top * piece.row_bytes()) : stored;
    for (uint64_t left = 0; left < image.columns; left += piece.shape.columns) {
      if (!ReadPiece(number++, room.first(rows * piece.row_bytes()))) return Damaged();
      const size_t columns = std::min<uint64_t>(piece.shape.columns, image.columns - left);
      for (size_t row = 0; row < rows && !in_place; ++row) {
        piece.CopyRow(
            &stored[row * piece.row_bytes()],
            pixels.subspan(((top + row) * image.columns + left) * bytes, columns * bytes));
      }
    }
  }
  return absl::OkStatus();
}

// ImageJ describes only the first image of a stack over 4 GB. The others follow its pixels.
void AddImageJStack(const Directory& directory, ByteSource& source, ImagePage& page) {
  uint32_t images = 0;
  const uint64_t start = TIFFGetStrileOffset(directory.tiff(), 0);
  if (FindEntry(page.header, "ImageJ").empty() ||
      !absl::SimpleAtoi(FindEntry(page.header, "images"), &images) || images < 2 ||
      directory.Tag<uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_NONE ||
      page.end != start + page.image_bytes()) {
    return;
  }
  // A single image may have inherited the description of a stack.
  const uint64_t second_end = page.end + page.image_bytes();
  if (source.Reach(second_end) < second_end) return;
  page.images = images;
  page.StoreAt(source, start, TIFFIsBigEndian(directory.tiff()) != 0);
}

}  // namespace

ParsedPage ParseTiff(ByteSource& source, uint64_t place, const ImageLimit& limit) {
  const auto directory = std::make_shared<Directory>(source, limit.file_bytes());
  POWDERD_ASSIGN_OR_RETURN(const uint64_t next, directory->Load(place));
  ImagePage page;
  if (next != 0) page.next = next;
  const bool thumbnail =
      (directory->Tag<uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0;
  if (thumbnail && (place != 0 || next != 0)) return page;

  page.images = 1;
  page.shape = {directory->Tag<uint32_t>(TIFFTAG_IMAGELENGTH),
                directory->Tag<uint32_t>(TIFFTAG_IMAGEWIDTH)};
  POWDERD_RETURN_IF_ERROR(limit.Check(page.shape.rows, page.shape.columns));
  POWDERD_ASSIGN_OR_RETURN(const Piece piece, directory->DescribePiece(page.shape));
  page.type = piece.type;
  page.header = ReadTiffHeader(directory->tiff(), source);
  page.end = directory->End();
  page.decode = [directory, piece, shape = page.shape](uint64_t, std::span<uint8_t> pixels) {
    return directory->Decode(shape, piece, pixels);
  };
  if (place == 0 && next == 0) AddImageJStack(*directory, source, page);
  return page;
}

}  // namespace powderd::formats
