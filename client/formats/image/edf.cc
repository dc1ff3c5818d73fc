// The ESRF data format.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/formats/image/image_header.h"
#include "client/formats/image/image_page.h"
#include "client/formats/image/unpacked_bytes.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr size_t kMaxPadding = 4096;

absl::StatusOr<NumberType> FindType(const std::string& name) {
  using enum NumberType::Kind;
  static constexpr std::pair<NumberType, const char*> kTypes[] = {
      {{kUnsigned, 1}, "unsignedbyte unsigned8"},
      {{kSigned, 1}, "signedbyte signed8"},
      {{kUnsigned, 2}, "unsignedshort unsigned16 unsignedshortinteger"},
      {{kSigned, 2}, "signedshort signed16"},
      {{kUnsigned, 4}, "unsignedinteger unsigned32 unsignedlong"},
      {{kSigned, 4}, "signedinteger signed32 signedlong"},
      {{kUnsigned, 8}, "unsigned64"},
      {{kSigned, 8}, "signed64"},
      {{kFloat, 4}, "floatvalue float float32 floatieee32"},
      {{kFloat, 8}, "doublevalue double floatieee64 doubleieee64"},
  };
  for (const auto& [type, names] : kTypes) {
    for (const absl::string_view known : absl::StrSplit(names, ' ')) {
      if (known == name) return type;
    }
  }
  return absl::InvalidArgumentError("the EDF header has an unknown DataType '" + name + "'");
}

// Where the next header starts. Empty at the end of the file. Fails if something else comes first.
absl::StatusOr<std::optional<uint64_t>> SkipPadding(ByteSource& source, uint64_t place) {
  const std::string text = source.Text(place, kMaxPadding + 1);
  const size_t start = text.find_first_not_of(" \t\r\n\0", 0, 5);
  if (start == std::string::npos && text.size() <= kMaxPadding) return std::nullopt;
  if (start != std::string::npos && text[start] == '{') return place + start;
  return absl::InvalidArgumentError(
      "the EDF file has more data than its header describes; is its DataType right?");
}

// Returns where the header ends.
absl::StatusOr<uint64_t> AddKeys(ByteSource& source, uint64_t start, ImageHeader& header) {
  const std::string text = source.TextThrough(start, {"}\n", "}\r\n"});
  if (text.empty()) return absl::InvalidArgumentError("the EDF header is truncated");
  const size_t open = text.find('{') + 1;
  for (const absl::string_view entry : absl::StrSplit(
           absl::string_view(text).substr(open, text.rfind('}') - open), absl::ByAnyChar(";\n"))) {
    const size_t sign = entry.find('=');
    if (sign != absl::string_view::npos) header.Set(entry.substr(0, sign), entry.substr(sign + 1));
  }
  return start + text.size();
}

// A general header comes first, and has the keys that the frames share.
bool IsGeneral(const ImageHeader& header) { return header.Has("EDF_DataFormatVersion"); }

void Inherit(ByteSource& source, ImageHeader& header) {
  ImageHeader general;
  if (!AddKeys(source, 0, general).ok() || !IsGeneral(general)) return;
  for (const auto& [name, text] : general.entries()) {
    const std::string key = absl::AsciiStrToLower(name);
    const bool own =
        name.starts_with("EDF_") || key == "size" || key == "image" || key == "headerid";
    if (!own && !header.Has(name)) header.Set(name, text);
  }
}

// SPEC lists the names of its counters or motors in one key, and their values in another. They
// become "counter/mon", as in pyFAI. Lists of unequal lengths cannot be paired.
void Unfold(const std::string& kind, ImageHeader& header) {
  const auto list = [&](const char* suffix) -> std::vector<std::string> {
    return absl::StrSplit(FindEntry(header.entries(), kind + suffix), absl::ByAnyChar(" \t"),
                          absl::SkipEmpty());
  };
  const std::vector<std::string> names = list("_mne");
  const std::vector<std::string> values = list("_pos");
  for (size_t i = 0; i < names.size() && names.size() == values.size(); ++i) {
    header.Set(absl::StrCat(kind, "/", names[i]), values[i]);
  }
}

absl::StatusOr<uint32_t> Length(const std::vector<HeaderEntry>& keys, const char* key) {
  uint32_t length = 0;
  if (absl::SimpleAtoi(FindEntry(keys, key), &length) && length > 0) return length;
  return absl::InvalidArgumentError(absl::StrCat("the EDF header has no valid ", key));
}

absl::StatusOr<uint32_t> StoredBytes(const std::vector<HeaderEntry>& keys) {
  return Length(keys, FindEntry(keys, "EDF_BinarySize").empty() ? "Size" : "EDF_BinarySize");
}

absl::Status StoreCompressed(ByteSource& source, uint64_t start, uint64_t size, bool big_endian,
                             ImagePage& page) {
  if (page.images > 1 || size > 2 * page.image_bytes() + kMaxPadding) {
    return absl::InvalidArgumentError(absl::StrCat("the EDF header gives ", size,
                                                   " compressed bytes for ", page.images, " x ",
                                                   page.shape.ToString(), " pixels"));
  }
  page.end = start + size;
  page.next = page.end;
  page.decode = [&source, start, size, big_endian, shape = page.shape, type = page.type](
                    uint64_t, std::span<uint8_t> pixels) -> absl::Status {
    MemoryBytes stored(source.View(start, size));
    UnpackedBytes plain(stored, pixels.size() + kMaxPadding, BytePool());
    plain.UnpackAll();
    if (!plain.problem().ok()) {
      return absl::InvalidArgumentError("the compressed EDF data is damaged or truncated");
    }
    ImagePage inner{.shape = shape, .type = type};
    inner.StoreAt(plain, 0, big_endian);
    return inner.decode(0, pixels);
  };
  return absl::OkStatus();
}

absl::Status Store(ByteSource& source, const std::vector<HeaderEntry>& keys, uint64_t start,
                   ImagePage& page) {
  if (!FindEntry(keys, "EDF_BinaryFileName").empty()) {
    return absl::UnimplementedError("EDF pixels in another file are not supported");
  }
  const std::string order = absl::AsciiStrToLower(FindEntry(keys, "ByteOrder"));
  const bool big_endian = order == "highbytefirst";
  if (!big_endian && order != "lowbytefirst" && page.type.bytes > 1) {
    return absl::InvalidArgumentError("the EDF header has no valid ByteOrder");
  }
  const std::string codec = absl::AsciiStrToLower(FindEntry(keys, "Compression"));
  if (!codec.empty() && !codec.starts_with("no")) {
    if (!codec.starts_with("gz") && !codec.starts_with("bz") && !codec.starts_with('z')) {
      return absl::UnimplementedError("EDF compression '" + codec + "' is not supported");
    }
    POWDERD_ASSIGN_OR_RETURN(const uint64_t size, StoredBytes(keys));
    return StoreCompressed(source, start, size, big_endian, page);
  }
  page.StoreAt(source, start, big_endian);
  const uint64_t next = start + page.images * page.image_bytes();
  page.next = next;
  page.decode = [&source, next, copy = std::move(page.decode)](
                    uint64_t image, std::span<uint8_t> pixels) -> absl::Status {
    POWDERD_RETURN_IF_ERROR(copy(image, pixels));
    return SkipPadding(source, next).status();
  };
  return absl::OkStatus();
}

}  // namespace

ParsedPage ParseEdf(ByteSource& source, uint64_t place, const ImageLimit& limit) {
  constexpr uint32_t kMostStacked = 1 << 30;
  // What is no header has failed the image before it.
  const std::optional<uint64_t> open = SkipPadding(source, place).value_or(std::nullopt);
  if (!open) return ImagePage();
  ImageHeader header;
  POWDERD_ASSIGN_OR_RETURN(const uint64_t start, AddKeys(source, *open, header));
  const std::vector<HeaderEntry>& keys = header.entries();
  if (IsGeneral(header)) return ImagePage{.next = start + StoredBytes(keys).value_or(0)};
  if (place > 0) Inherit(source, header);

  ImagePage page{.images = std::min(Length(keys, "Dim_3").value_or(1), kMostStacked)};
  POWDERD_ASSIGN_OR_RETURN(page.shape.columns, Length(keys, "Dim_1"));
  POWDERD_ASSIGN_OR_RETURN(page.shape.rows, Length(keys, "Dim_2"));
  POWDERD_RETURN_IF_ERROR(limit.Check(page.shape.rows, page.shape.columns));
  POWDERD_ASSIGN_OR_RETURN(page.type, FindType(absl::AsciiStrToLower(FindEntry(keys, "DataType"))));
  POWDERD_RETURN_IF_ERROR(Store(source, keys, start, page));
  Unfold("counter", header);
  Unfold("motor", header);
  page.header = std::move(header).Take();
  return page;
}

}  // namespace powderd::formats
