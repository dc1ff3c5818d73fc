// NumPy's .npy: a magic string, a version, a Python dictionary as text, then the array.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/formats/image/image_page.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

struct Header {
  NumberType type;
  bool big_endian = false;
  bool fortran_order = false;
  uint32_t images = 1;
  client::Shape shape;
};

// The text between `key` and `close`, in a header without spaces or quotes.
std::string Field(const std::string& header, const std::string& key, char close) {
  const size_t found = header.find(key);
  if (found == std::string::npos) return "";
  const size_t start = found + key.size();
  return header.substr(start, header.find_first_of({close, '}'}, start) - start);
}

// Only NumPy files hold these, so they are no valid NumberType.
constexpr NumberType kFloat16{NumberType::kFloat, 2};

// The value of the bits of a float16: a sign, 5 of exponent and 10 of fraction.
double Float16Value(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double magnitude =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

absl::Status ParseType(const std::string& name, Header& header) {
  const size_t kind = name.size() == 3 ? std::string_view("uifb").find(name[1]) : std::string::npos;
  if (kind != std::string::npos && std::string_view("<>|=").find(name[0]) != std::string::npos) {
    header.type = {static_cast<NumberType::Kind>(kind % 3), static_cast<size_t>(name[2] - '0')};
    header.big_endian = name[0] == '>';
    if (header.type.valid() || header.type == kFloat16) return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the NumPy type '", absl::CHexEscape(name.substr(0, 20)),
      "' is not supported; save the array as bool, an integer type, float16, float32 or float64"));
}

absl::StatusOr<Header> ParseHeader(std::string text, bool takes_lists) {
  // Python 2 wrote an L after a long integer.
  std::erase_if(text, [](char c) { return c == ' ' || c == '\'' || c == '"' || c == 'L'; });
  Header header;
  POWDERD_RETURN_IF_ERROR(ParseType(Field(text, "descr:", ','), header));
  const std::string order = Field(text, "fortran_order:", ',');
  header.fortran_order = order == "True";
  if (!header.fortran_order && order != "False") {
    return absl::InvalidArgumentError("the NumPy header has no valid fortran_order");
  }
  std::vector<uint32_t> lengths;
  for (const auto word : absl::StrSplit(Field(text, "shape:(", ')'), ',', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(word, &lengths.emplace_back())) {
      return absl::InvalidArgumentError("the NumPy header has no valid shape");
    }
  }
  if (lengths.size() == 3 && (lengths[0] == 1 || (lengths[0] > 1 && !header.fortran_order))) {
    header.images = lengths[0];
    lengths.erase(lengths.begin());
  }
  if (lengths.size() == 1 && takes_lists) lengths.insert(lengths.begin(), 1);
  if (lengths.size() != 2) {
    return absl::InvalidArgumentError(absl::StrCat("its shape is (", absl::StrJoin(lengths, ", "),
                                                   "), which is not one detector image"));
  }
  header.shape = {.rows = lengths[0], .columns = lengths[1]};
  return header;
}

// Puts values that were read as they are stored into rows, and widens float16 to float32.
void Arrange(const Header& header, std::span<const uint8_t> stored, std::span<uint8_t> pixels) {
  const auto [rows, columns] = header.shape;
  const size_t bytes = header.type.bytes;
  for (size_t i = 0; i < header.shape.pixels(); ++i) {
    const uint8_t* const from =
        &stored[bytes * (header.fortran_order ? i % columns * rows + i / columns : i)];
    if (header.type == kFloat16) {
      const auto value = static_cast<float>(Float16Value(from[0] | from[1] << 8));
      std::memcpy(&pixels[i * sizeof(value)], &value, sizeof(value));
    } else {
      std::copy_n(from, bytes, &pixels[i * bytes]);
    }
  }
}

}  // namespace

ParsedPage ParseNpy(ByteSource& source, uint64_t /*place*/, const ImageLimit& limit) {
  constexpr size_t kVersionOffset = 6;
  constexpr size_t kLengthOffset = 8;
  constexpr size_t kLongestHeader = 1 << 20;
  absl::Status truncated = absl::InvalidArgumentError("the NumPy file is truncated");
  const std::string head = source.Text(0, kLengthOffset + 4);
  if (head.size() < kLengthOffset + 4) return truncated;
  const auto version = static_cast<uint8_t>(head[kVersionOffset]);
  if (version < 1 || version > 3) {
    return absl::InvalidArgumentError(absl::StrCat("NumPy format ", version, " is not supported"));
  }
  const NumberType length_type{NumberType::kUnsigned, version == 1 ? 2U : 4U};
  double length = 0;
  LoadNumbers(&head[kLengthOffset], length_type, /*big_endian=*/false, {&length, 1});
  const auto header_bytes = static_cast<size_t>(length);
  const size_t start = kLengthOffset + length_type.bytes;
  const std::string text = source.Text(start, std::min(header_bytes, kLongestHeader));
  if (text.size() < header_bytes) return truncated;
  POWDERD_ASSIGN_OR_RETURN(const Header header, ParseHeader(text, limit.takes_lists));
  POWDERD_RETURN_IF_ERROR(limit.Check(header.shape.rows, header.shape.columns));

  ImagePage page{.images = header.images, .shape = header.shape, .type = header.type};
  page.StoreAt(source, start + header_bytes, header.big_endian);
  if (!header.fortran_order && header.type != kFloat16) return page;
  if (header.type == kFloat16) page.type = kFloat32;
  page.decode = [header, copy = std::move(page.decode)](uint64_t image,
                                                        std::span<uint8_t> pixels) -> absl::Status {
    const client::Buffer stored = BytePool().Allocate(header.shape.pixels() * header.type.bytes);
    POWDERD_RETURN_IF_ERROR(copy(image, stored.bytes));
    Arrange(header, stored.bytes, pixels);
    return absl::OkStatus();
  };
  return page;
}

}  // namespace powderd::formats
