#include "client/formats/values/text_values.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/formats/printable.h"
#include "kernels/base/mutex.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr double kNone = std::numeric_limits<double>::quiet_NaN();
constexpr size_t kMaxTextBytes = 1024;
constexpr size_t kMaxUnitBytes = 24;
// From here on, a double would round away the last digits of a serial number.
constexpr double kInexact = 0x1p53;

constexpr absl::string_view kCommonUnits[] = {
    "%",   "A",    "C",   "GPa", "Hz",  "K",   "MPa", "N",   "Pa",     "T",      "V",    "W",
    "bar", "cm",   "cps", "cts", "deg", "eV",  "fs",  "h",   "counts", "kHz",    "kN",   "kPa",
    "kV",  "keV",  "m",   "mA",  "mK",  "mV",  "mW",  "min", "mbar",   "mm",     "mrad", "ms",
    "nA",  "nm",   "ns",  "pA",  "ps",  "rad", "s",   "sec", "uA",     "um",     "us",   "°",
    "°C",  "degC", "µA",  "µm",  "µs",  "μA",  "μm",  "μs",  "Å",      "degrees"};

size_t SkipDigits(absl::string_view text, size_t at) {
  while (at < text.size() && absl::ascii_isdigit(text[at])) ++at;
  return at;
}

// The length of the unsigned number that `text` starts with, or 0.
size_t NumberLength(absl::string_view text) {
  const size_t whole = SkipDigits(text, 0);
  const bool has_point = whole < text.size() && text[whole] == '.';
  const size_t end = has_point ? SkipDigits(text, whole + 1) : whole;
  if (end == (has_point ? 1 : 0)) return 0;
  if (end + 1 >= text.size()) return end;
  const char letter = absl::ascii_tolower(text[end]);
  const bool has_sign = text[end + 1] == '+' || text[end + 1] == '-';
  if (letter != 'e' && (letter != 'd' || !(has_point || has_sign))) return end;
  const size_t first = end + (has_sign ? 2 : 1);
  const size_t last = SkipDigits(text, first);
  return last > first ? last : end;
}

// Whether a word that follows a number and a space can be its units.
bool MayBeUnits(absl::string_view word) {
  if (word.size() > kMaxUnitBytes || std::ranges::any_of(word, absl::ascii_isspace)) return false;
  absl::ConsumePrefix(&word, "1/");
  return !word.empty() && (absl::ascii_isalpha(word[0]) || !absl::ascii_isascii(word[0]));
}

// Such as "(350)", "1,5", "about 300", or digits of full width.
bool IsNearlyNumber(absl::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isdigit)) return false;
  if (std::ranges::none_of(text, absl::ascii_isalpha)) {
    const bool is_wide = absl::StartsWith(text, "\xEF\xBC");
    return is_wide || std::ranges::any_of(text, absl::ascii_isdigit);
  }
  for (const absl::string_view word : absl::StrSplit(text, ' ')) {
    if (ReadQuantity(word)) return true;
  }
  return false;
}

// The texts of one name.
class Texts {
 public:
  explicit Texts(uint64_t count) : starts_(count, 0) {}

  void Set(uint64_t index, const std::string& text) {
    if (text != bytes_.c_str() + last_) {
      last_ = bytes_.size();
      bytes_.append(text).push_back('\0');
    }
    starts_[index] = last_;
  }
  uint64_t size() const { return starts_.size(); }
  absl::string_view operator[](uint64_t index) const { return bytes_.c_str() + starts_[index]; }

 private:
  std::string bytes_ = std::string(1, '\0');  // Each text ends in a NUL. The first is empty.
  std::vector<size_t> starts_;
  size_t last_ = 0;
};

// Fills in `out`, unless the texts are not numbers of one unit.
absl::StatusOr<bool> ReadNumbers(const Texts& texts, FrameValues& out, std::vector<uint64_t>* odd) {
  std::optional<absl::string_view> units;
  std::vector<uint64_t> others;
  uint64_t numbers = 0;
  bool has_word = false;
  for (uint64_t i = 0; i < texts.size(); ++i) {
    const absl::string_view text = texts[i];
    if (const std::optional<Quantity> quantity = ReadQuantity(text)) {
      if (units && *units != quantity->units) return false;
      units = quantity->units;
      out.values[i] = quantity->value;
      ++numbers;
    } else if (IsPlaceholder(text)) {
      has_word |= !text.empty() && !absl::EqualsIgnoreCase(text, "nan");
    } else {
      others.push_back(i);
    }
  }
  if (!units) return others.empty() && !has_word;
  if (odd != nullptr && others.size() < numbers) {
    *odd = std::move(others);
  } else if (!others.empty()) {
    if (!std::ranges::all_of(others, [&](uint64_t i) { return IsNearlyNumber(texts[i]); })) {
      return false;
    }
    return absl::InvalidArgumentError(
        absl::StrCat(out.field.name, " has \"", texts[others[0]],
                     "\" among its numbers; write a number such as -1234.5 there, or nothing"));
  }
  out.field.units = std::string(*units);
  return true;
}

void ReadTexts(const Texts& texts, FrameValues& out) {
  std::map<absl::string_view, size_t> places;
  for (uint64_t i = 0; i < texts.size(); ++i) {
    out.values[i] = kNone;
    if (texts[i].empty()) continue;
    const auto [place, is_new] = places.try_emplace(texts[i], places.size());
    if (is_new) out.field.texts.emplace_back(texts[i]);
    out.values[i] = static_cast<double>(place->second);
  }
}

}  // namespace

std::optional<Quantity> ReadQuantity(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const double sign = absl::ConsumePrefix(&text, "-") || absl::ConsumePrefix(&text, "−") ? -1 : 1;
  if (sign > 0) absl::ConsumePrefix(&text, "+");
  if (absl::EqualsIgnoreCase(text, "inf") || absl::EqualsIgnoreCase(text, "infinity")) {
    return Quantity{.value = sign * std::numeric_limits<double>::infinity()};
  }
  const size_t length = NumberLength(text);
  if (length == 0) return std::nullopt;
  std::string number(text.substr(0, length));
  std::ranges::replace_if(number, absl::ascii_isalpha, 'e');
  double value = 0;
  if (!absl::SimpleAtod(number, &value) || !std::isfinite(value)) return std::nullopt;
  if (value >= kInexact && SkipDigits(text, 0) == length) return std::nullopt;
  if (length == text.size()) return Quantity{.value = sign * value};

  absl::string_view units = absl::StripLeadingAsciiWhitespace(text.substr(length));
  const bool is_apart = units.size() < text.size() - length;
  absl::ConsumeSuffix(&units, ".");  // Pilatus writes "deg.".
  if (!IsCommonUnit(units) && !(is_apart && MayBeUnits(units))) return std::nullopt;
  return Quantity{.value = sign * value, .units = units};
}

bool IsCommonUnit(absl::string_view text) {
  return std::ranges::find(kCommonUnits, text) != std::end(kCommonUnits);
}

bool IsPlaceholder(absl::string_view text) {
  constexpr absl::string_view kWords[] = {
      "",    "-",    "--",   "---",  "–",    "—",       "?",       "nan",   "-nan",  "+nan",  "na",
      "n/a", "n.a.", "none", "null", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?"};
  return std::ranges::any_of(
      kWords, [&](absl::string_view word) { return absl::EqualsIgnoreCase(text, word); });
}

std::string FitToKeep(absl::string_view text) {
  return Printable(text.substr(0, kMaxTextBytes)) + (text.size() > kMaxTextBytes ? "..." : "");
}

const std::string& SomeWord(const MetadataField& field) {
  const auto word = std::ranges::find_if(
      field.texts, [](const std::string& text) { return !ReadQuantity(text); });
  return word != field.texts.end() ? *word : field.texts[0];
}

struct TextValues::State {
  State(std::string field_name, uint64_t count) : name(std::move(field_name)), texts(count) {}

  const std::string name;
  Mutex mutex;
  Texts texts ABSL_GUARDED_BY(mutex);
};

TextValues::TextValues(std::string name, uint64_t count)
    : state_(std::make_unique<State>(std::move(name), count)) {}

TextValues::~TextValues() = default;

void TextValues::Add(uint64_t index, std::string_view text) {
  const absl::string_view bare = absl::StripAsciiWhitespace({text.data(), text.size()});
  std::string fit = FitToKeep(bare);
  const Lock lock(state_->mutex);
  state_->texts.Set(index, fit);
}

absl::StatusOr<FrameValues> TextValues::Finish(std::vector<uint64_t>* odd) && {
  const Lock lock(state_->mutex);
  FrameValues out{.field = {.name = state_->name},
                  .values = std::vector<double>(state_->texts.size(), kNone)};
  POWDERD_ASSIGN_OR_RETURN(const bool are_numbers, ReadNumbers(state_->texts, out, odd));
  if (!are_numbers) ReadTexts(state_->texts, out);
  return out;
}

}  // namespace powderd::formats
