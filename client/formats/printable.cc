#include "client/formats/printable.h"

#include <array>
#include <bit>
#include <cstdint>

#include "absl/strings/cord.h"
#include "absl/strings/str_format.h"

namespace powderd::formats {
namespace {

constexpr char kLinesMark[] = "powderd/lines";

struct Character {
  uint32_t code = 0;
  size_t bytes = 0;  // 0 if it is not UTF-8.
};

Character FirstOf(absl::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return {lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return {};
  uint32_t code = lead & (0x7F >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80) return {};
    code = code << 6 | (next & 0x3F);
  }
  constexpr std::array<uint32_t, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
  if (code < kLeast[bytes] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return {};
  return {code, bytes};
}

}  // namespace

std::string Printable(absl::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [code, bytes] = FirstOf(text);
    if (bytes == 0) {
      absl::StrAppendFormat(&shown, "\\x%02x", static_cast<uint8_t>(text[0]));
    } else if (code < 0x20 || (code >= 0x7F && code < 0xA0)) {
      absl::StrAppendFormat(&shown, "\\x%02x", code);
    } else if ((code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069)) {
      absl::StrAppendFormat(&shown, "\\u%04x", code);
    } else {
      shown.append(text.begin(), text.begin() + bytes);
    }
    text.remove_prefix(bytes == 0 ? 1 : bytes);
  }
  return shown;
}

absl::Status WithLines(absl::Status error, const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += Printable(line) + '\n';
  error.SetPayload(kLinesMark, absl::Cord(text));
  return error;
}

std::string LinesOf(const absl::Status& error) {
  // Abseil's own conversion reads past a short text, which AddressSanitizer reports.
  return std::string(error.GetPayload(kLinesMark).value_or(absl::Cord()).Flatten());
}

}  // namespace powderd::formats
