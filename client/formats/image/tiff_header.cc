#include "client/formats/image/tiff_header.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/formats/digits.h"
#include "client/formats/image/image_header.h"
#include "client/formats/number_type.h"

namespace powderd::formats {
namespace {

constexpr uint32_t kFirstPrivateTag = 32768;
constexpr uint32_t kFirstAttributeTag = 65010;  // From here on, areaDetector writes "Name:value".
constexpr uint32_t kMostNumbers = 8;

template <typename T>
std::string Numbers(const void* stored, uint32_t count) {
  std::string text;
  for (uint32_t i = 0; i < count && count <= kMostNumbers; ++i) {
    absl::StrAppend(&text, i > 0 ? " " : "", Digits(static_cast<const T*>(stored)[i]));
  }
  return text;
}

// Of a tag that libtiff does not know. Empty for bytes and long lists.
std::string TextOf(const TIFFField* field, const void* stored, uint32_t count) {
  switch (TIFFFieldDataType(field)) {
    case TIFF_ASCII:
      return {static_cast<const char*>(stored), strnlen(static_cast<const char*>(stored), count)};
    case TIFF_BYTE:
      return Numbers<uint8_t>(stored, count);
    case TIFF_SBYTE:
      return Numbers<int8_t>(stored, count);
    case TIFF_SHORT:
      return Numbers<uint16_t>(stored, count);
    case TIFF_SSHORT:
      return Numbers<int16_t>(stored, count);
    case TIFF_LONG:
      return Numbers<uint32_t>(stored, count);
    case TIFF_SLONG:
      return Numbers<int32_t>(stored, count);
    case TIFF_LONG8:
      return Numbers<uint64_t>(stored, count);
    case TIFF_SLONG8:
      return Numbers<int64_t>(stored, count);
    case TIFF_FLOAT:
    case TIFF_DOUBLE:
    case TIFF_RATIONAL:
    case TIFF_SRATIONAL:
      return TIFFFieldSetGetSize(field) == sizeof(double) ? Numbers<double>(stored, count)
                                                          : Numbers<float>(stored, count);
    default:
      return "";
  }
}

void AddPrivateTag(TIFF* tiff, uint32_t tag, ImageHeader& header) {
  const TIFFField* const field = TIFFFindField(tiff, tag, TIFF_ANY);
  uint32_t count = 0;
  const void* stored = nullptr;
  if (field == nullptr || TIFFFieldIsAnonymous(field) == 0 ||
      TIFFGetField(tiff, tag, &count, &stored) == 0 || stored == nullptr) {
    return;
  }
  const std::string text = TextOf(field, stored, count);
  const size_t colon = text.find(':');
  if (tag >= kFirstAttributeTag && colon != std::string::npos && absl::ascii_isalpha(text[0])) {
    // That one repeats the description.
    if (!text.starts_with("TIFFImageDescription:")) {
      header.Set(text.substr(0, colon), text.substr(colon + 1));
    }
  } else if (!text.empty()) {
    header.Set(absl::StrCat("tag_", tag), text);
  }
}

// The names are those of MarCCD's manual, which fabio has too.
void AddMarCcd(ByteSource& source, ImageHeader& header) {
  struct Field {
    size_t offset;
    const char* name;
    double per_unit;
    const char* unit;
  };
  static constexpr Field kFields[] = {{640, "xtal_to_detector", 1e3, "mm"},
                                      {644, "beam_x", 1e3, ""},
                                      {648, "beam_y", 1e3, ""},
                                      {652, "integration_time", 1e3, "s"},
                                      {656, "exposure_time", 1e3, "s"},
                                      {660, "readout_time", 1e3, "s"},
                                      {668, "start_twotheta", 1e3, "deg"},
                                      {672, "start_omega", 1e3, "deg"},
                                      {676, "start_chi", 1e3, "deg"},
                                      {680, "start_kappa", 1e3, "deg"},
                                      {684, "start_phi", 1e3, "deg"},
                                      {716, "end_phi", 1e3, "deg"},
                                      {736, "rotation_range", 1e3, "deg"},
                                      {772, "pixelsize_x", 1e3, "um"},
                                      {776, "pixelsize_y", 1e3, "um"},
                                      {908, "source_wavelength", 1e5, "A"}};
  constexpr size_t kStart = 1024;
  constexpr size_t kBytes = 3072;
  constexpr size_t kOrderOffset = 28;  // It holds 1234 or 4321, so a big-endian file has 0 here.
  const std::string mar = source.Text(kStart, kBytes);
  if (mar.size() < kBytes || mar.compare(4, 4, "MMX\0", 4) != 0) return;
  for (const auto& [offset, name, per_unit, unit] : kFields) {
    double value = 0;
    LoadNumbers(&mar[offset], {NumberType::kSigned, 4}, mar[kOrderOffset] == 0, {&value, 1});
    header.Set(name, absl::StrCat(Digits(value / per_unit), " ", unit));
  }
  const auto text = [&mar](size_t offset, size_t bytes) {
    return mar.substr(offset, strnlen(&mar[offset], bytes));
  };
  header.Set("filetitle", text(1024, 128));
  header.Set("file_comments", text(1440, 512));
  header.Set("dataset_comments", text(2048, 512));
  // MMDDhhmmYYYY.ss
  if (const std::string at = text(1344, 32); at.size() == 15) {
    header.Set("acquire_timestamp",
               absl::StrCat(at.substr(8, 4), "-", at.substr(0, 2), "-", at.substr(2, 2), "T",
                            at.substr(4, 2), ":", at.substr(6, 2), ":", at.substr(13)));
  }
}

}  // namespace

std::vector<HeaderEntry> ReadTiffHeader(TIFF* tiff, ByteSource& source) {
  static constexpr std::pair<uint32_t, const char*> kTexts[] = {
      {TIFFTAG_DATETIME, "DateTime"}, {TIFFTAG_DOCUMENTNAME, "DocumentName"},
      {TIFFTAG_PAGENAME, "PageName"}, {TIFFTAG_MAKE, "Make"},
      {TIFFTAG_MODEL, "Model"},       {TIFFTAG_SOFTWARE, "Software"}};
  ImageHeader header;
  const char* text = nullptr;
  for (const auto& [tag, name] : kTexts) {
    if (TIFFGetField(tiff, tag, &text) != 0 && text != nullptr) header.Set(name, text);
  }
  if (TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &text) != 0 && text != nullptr &&
      !header.AddJson(text) && (text[0] == '<' || !header.AddLines(text))) {
    header.Set("ImageDescription", text);
  }
  for (int i = 0; i < TIFFGetTagListCount(tiff); ++i) {
    const uint32_t tag = TIFFGetTagListEntry(tiff, i);
    if (tag >= kFirstPrivateTag) AddPrivateTag(tiff, tag, header);
  }
  AddMarCcd(source, header);
  return std::move(header).Take();
}

}  // namespace powderd::formats
