#include "client/job/option_fields.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/formats/digits.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

using formats::Value;
using std::chrono::milliseconds;

absl::StatusOr<double> ParseNumber(const std::string& word) {
  if (double number = 0; absl::SimpleAtod(word, &number)) return number;
  return absl::InvalidArgumentError(absl::StrCat("'", word, "' is not a number"));
}

absl::StatusOr<double> ParseFactor(const std::string& word) {
  POWDERD_ASSIGN_OR_RETURN(const double value, ParseNumber(word));
  if (std::isfinite(value) && value >= 0) return value;
  return absl::InvalidArgumentError(word + " is not a finite number from 0 up");
}

absl::StatusOr<bool> ParseSwitch(const std::string& word) {
  if (word == "true" || word == "false") return word == "true";
  return absl::InvalidArgumentError(absl::StrCat("'", word, "' is neither true nor false"));
}

// Sets `variable` to what `parse` makes of the only word.
template <typename T, typename Parse>
std::function<absl::Status(Words)> Assign(T& variable, Parse parse) {
  return [&variable, parse](Words words) -> absl::Status {
    POWDERD_ASSIGN_OR_RETURN(variable, parse(words[0]));
    return absl::OkStatus();
  };
}

absl::StatusOr<client::Range> ParseSector(absl::string_view text) {
  const std::vector<absl::string_view> ends = absl::StrSplit(text, ':');
  client::Range sector;
  if (ends.size() != 2 || !absl::SimpleAtod(ends[0], &sector.low) ||
      !absl::SimpleAtod(ends[1], &sector.high) || !std::isfinite(sector.high - sector.low)) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", text, "' is no sector; give a count, or ranges such as -10:10,80:100"));
  }
  if (sector.low != sector.high) return sector;
  return absl::InvalidArgumentError(absl::StrCat("the sector ", text, " is empty"));
}

template <typename T>
T& Made(std::optional<T>& value) {
  return value ? *value : value.emplace();
}

bool IsUtf8(const std::string& word) {
  try {
    std::ignore = std::filesystem::path(word).u32string();
    return true;
  } catch (const std::filesystem::filesystem_error&) {
    return false;
  }
}

std::optional<Value> ValueIf(bool is_set, const Value& value) {
  return is_set ? std::optional(value) : std::nullopt;
}

}  // namespace

absl::StatusOr<uint32_t> ParseCount(const std::string& word, uint32_t most) {
  uint32_t count = 0;
  if (!absl::SimpleAtoi(word, &count) || count == 0 || count > most) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", word, "' is not a whole number from 1 to ", most));
  }
  if (const std::string why = RefuseLeadingZero(word); !why.empty()) {
    return absl::InvalidArgumentError(why);
  }
  return count;
}

std::string RefuseLeadingZero(const std::string& number) {
  const size_t first = number.find_first_not_of(" \t+-");
  const bool padded =
      first != std::string::npos && number[first] == '0' && absl::ascii_isdigit(number[first + 1]);
  return padded ? "write " + number + " without leading zeros" : "";
}

Field Switch(bool& on, bool on_by_default) {
  Field field{"bool", "", Assign(on, ParseSwitch),
              [&on, on_by_default] { return ValueIf(on || on_by_default, on); }};
  field.on_by_default = on_by_default;
  return field;
}

Field Count(uint32_t& count, uint32_t most) {
  return {"int", "N",
          Assign(count, [most](const std::string& word) { return ParseCount(word, most); }),
          [&count] { return int64_t{count}; }};
}

Field Count(std::optional<uint32_t>& count, uint32_t most) {
  return {"int", "N",
          Assign(count, [most](const std::string& word) { return ParseCount(word, most); }),
          [&count] { return ValueIf(count.has_value(), int64_t{count.value_or(0)}); }};
}

Field Number(std::optional<double>& number, std::optional<double> most) {
  const auto parse = [most](const std::string& word) -> absl::StatusOr<double> {
    POWDERD_ASSIGN_OR_RETURN(const double value, ParseNumber(word));
    if (!most || std::abs(value) <= *most) return value;
    return absl::InvalidArgumentError(absl::StrCat(word, " is not from ", -*most, " to ", *most));
  };
  return {"float", "VALUE", Assign(number, parse),
          [&number] { return ValueIf(number.has_value(), number.value_or(0)); }};
}

Field Factor(std::optional<double>& factor) {
  Field field = Number(factor);
  field.set = Assign(factor, ParseFactor);
  return field;
}

Field Factor(double& factor) {
  return {"float", "VALUE", Assign(factor, ParseFactor), [&factor] { return factor; }};
}

Field Degrees(std::optional<double>& angle) {
  Field field = Number(angle, 360);
  field.placeholder = "DEG";
  return field;
}

Field Measure(std::optional<double>& value, const char* unit) {
  Field field = Number(value);
  field.placeholder = unit;
  field.set = Assign(value, [](const std::string& word) -> absl::StatusOr<double> {
    POWDERD_ASSIGN_OR_RETURN(const double number, ParseNumber(word));
    if (std::isfinite(number) && number > 0) return number;
    return absl::InvalidArgumentError(word + " is not a finite number above 0");
  });
  return field;
}

Field Sectors(uint32_t& count, std::vector<client::Range>& list) {
  const auto set = [&count, &list](Words words) -> absl::Status {
    constexpr uint32_t kMost = 3600;
    if (words[0].find_first_of(":,") == std::string::npos) {
      POWDERD_ASSIGN_OR_RETURN(count, ParseCount(words[0], kMost));
      return absl::OkStatus();
    }
    for (const absl::string_view text : absl::StrSplit(words[0], ',')) {
      if (list.size() == kMost) return absl::InvalidArgumentError("give at most 3600");
      POWDERD_ASSIGN_OR_RETURN(list.emplace_back(), ParseSector(text));
    }
    return absl::OkStatus();
  };
  const auto get = [&list] {
    const auto add = [](std::string* text, const client::Range& sector) {
      absl::StrAppend(text, formats::Digits(sector.low), ":", formats::Digits(sector.high));
    };
    return ValueIf(!list.empty(), absl::StrJoin(list, ",", add));
  };
  return {"str", "SECTORS", set, get};
}

Field Patch(uint32_t& side) {
  Field field = Count(side);
  field.set = Assign(side, [](const std::string& word) -> absl::StatusOr<uint32_t> {
    constexpr uint32_t kWidest = 15;
    absl::StatusOr<uint32_t> count = ParseCount(word, kWidest);
    if (count.ok() && *count > 1 && *count % 2 == 1) return count;
    return absl::InvalidArgumentError(
        absl::StrCat("'", word, "' is not an odd number from 3 to ", kWidest));
  });
  return field;
}

Field Quantiles(std::optional<client::Range>& range) {
  Field field = Interval(range);
  field.set = [&range, set = field.set](Words words) {
    POWDERD_RETURN_IF_ERROR(set(words));
    if (range->low >= 0 && range->low <= range->high && range->high <= 1) return absl::OkStatus();
    return absl::InvalidArgumentError(std::max(range->low, range->high) > 1
                                          ? "quantiles go from 0 to 1, so 25 % is 0.25"
                                          : "give two numbers from 0 to 1, the lower one first");
  };
  return field;
}

Field Seconds(milliseconds& time) {
  const auto parse = [](const std::string& word) -> absl::StatusOr<milliseconds> {
    constexpr double kForEver = 1e9;
    POWDERD_ASSIGN_OR_RETURN(const double seconds, ParseNumber(word));
    if (!(seconds >= 0)) return absl::InvalidArgumentError("give 0 or more seconds");
    return seconds < kForEver ? milliseconds(std::llround(1000 * seconds)) : milliseconds::max();
  };
  return {"float", "SECONDS", Assign(time, parse),
          [&time] { return time == milliseconds::max() ? INFINITY : time.count() / 1e3; }};
}

Field Interval(std::optional<client::Range>& range) {
  const auto set = [&range](Words words) -> absl::Status {
    POWDERD_ASSIGN_OR_RETURN(Made(range).low, ParseNumber(words[0]));
    POWDERD_ASSIGN_OR_RETURN(range->high, ParseNumber(words[1]));
    return absl::OkStatus();
  };
  const auto get = [&range]() -> std::optional<Value> {
    if (!range) return std::nullopt;
    return std::vector{range->low, range->high};
  };
  return {.type = "float", .placeholder = "LO HI", .set = set, .get = get, .words = 2};
}

Field Slice(formats::FrameRange& range) {
  return {"slice", "START:STOP:STEP", Assign(range, formats::FrameRange::Parse)};
}

Field Text(std::string& text, const char* placeholder) {
  const auto keep = [](const std::string& word) { return absl::StatusOr<std::string>(word); };
  return {"str", placeholder, Assign(text, keep), [&text] { return ValueIf(!text.empty(), text); }};
}

Field Name(std::string& name) {
  Field field = Text(name, "NAME");
  field.set = Assign(name, [](const std::string& word) -> absl::StatusOr<std::string> {
    if (IsUtf8(word)) return word;
    return absl::InvalidArgumentError("the value is not UTF-8");
  });
  return field;
}

Field File(std::string& name, const char* placeholder) {
  Field field = Text(name, placeholder);
  field.type = "path";
  return field;
}

Field Texts(std::vector<std::string>& texts, const char* placeholder) {
  const auto set = [&texts](Words words) {
    texts.assign(words.begin(), words.end());
    return absl::OkStatus();
  };
  return {.type = "str", .placeholder = placeholder, .set = set, .repeats = true};
}

Field Addresses(std::string& joined) {
  Field field = Text(joined, "ADDR");
  field.set = [&joined](Words words) {
    joined = absl::StrJoin(words, ",");
    return absl::OkStatus();
  };
  field.repeats = true;
  return field;
}

Field Locations(std::vector<formats::Location>& locations) {
  const auto set = [&locations](Words words) {
    for (const std::string& word : words) locations.push_back(formats::Location::Parse(word));
    return absl::OkStatus();
  };
  return {.type = "path", .placeholder = "FILE", .set = set, .repeats = true};
}

Field Regions(std::vector<formats::Region>& regions) {
  const auto set = [&regions](Words words) -> absl::Status {
    for (; !words.empty(); words = words.subspan(3)) {
      formats::Region region{.name = words[0]};
      if (!IsUtf8(region.name) || region.name == "." ||
          region.name.find('/') != std::string::npos) {
        return absl::InvalidArgumentError(absl::StrCat(
            "'", region.name, "' cannot be a name in a file; give text without a slash"));
      }
      if (std::ranges::count(regions, region.name, &formats::Region::name) > 0) {
        return absl::InvalidArgumentError("two regions are named " + region.name);
      }
      POWDERD_ASSIGN_OR_RETURN(region.low, ParseNumber(words[1]));
      POWDERD_ASSIGN_OR_RETURN(region.high, ParseNumber(words[2]));
      if (!std::isfinite(region.high - region.low) || region.low >= region.high) {
        return absl::InvalidArgumentError(region.name + " needs a finite LO below a finite HI");
      }
      regions.push_back(std::move(region));
    }
    return absl::OkStatus();
  };
  return {.type = "str", .placeholder = "NAME LO HI", .set = set, .words = 3, .repeats = true};
}

Field DummyPart(std::optional<client::Dummy>& dummy, double client::Dummy::* part) {
  return {"float", "VALUE",
          [&dummy, part](Words words) { return Assign(Made(dummy).*part, ParseNumber)(words); }};
}

Field Mesh(std::optional<formats::MapShape>& map, std::vector<std::string>& motors) {
  const auto set = [&map, &motors](Words words) -> absl::Status {
    if (!ParseNumber(words[0]).ok() && !ParseNumber(words[1]).ok()) {
      motors.assign(words.begin(), words.end());
      Made(map);
      return absl::OkStatus();
    }
    POWDERD_ASSIGN_OR_RETURN(Made(map).rows, ParseCount(words[0]));
    POWDERD_ASSIGN_OR_RETURN(map->columns, ParseCount(words[1]));
    return absl::OkStatus();
  };
  return {.type = "str", .placeholder = "ROWS COLUMNS", .set = set, .words = 2};
}

Field Snake(std::optional<formats::MapShape>& map) {
  return {"bool", "", [&map](Words words) { return Assign(Made(map).snake, ParseSwitch)(words); }};
}

Field Choice(std::vector<std::string> names, std::function<size_t()> get,
             std::function<void(size_t)> set) {
  const std::string choices(absl::StripPrefix(absl::StrJoin(names, "|"), "|"));
  const auto choose = [names, choices, set = std::move(set)](Words words) {
    const auto found = std::ranges::find(names, words[0]);
    if (found == names.end()) {
      return absl::InvalidArgumentError(absl::StrCat("'", words[0], "' is none of ", choices));
    }
    set(found - names.begin());
    return absl::OkStatus();
  };
  return {"str", choices, choose, [names = std::move(names), get = std::move(get)] {
            return ValueIf(!names[get()].empty(), names[get()]);
          }};
}

}  // namespace powderd::job
