// The types of options: how each is parsed into its variable, which must outlive the Field.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_range.h"
#include "client/formats/location.h"
#include "client/formats/result/result_description.h"

namespace powderd::job {

using Words = std::span<const std::string>;

struct Field {
  std::string type;         // Of a word: "bool", "int", "float", "str", "path" or "slice".
  std::string placeholder;  // For the help, such as "LO HI", or the choices with "|" between them.
  std::function<absl::Status(Words)> set;
  // Nothing while it is unset. So is a switch that is off, unless it is on by default.
  std::function<std::optional<formats::Value>()> get = [] { return std::nullopt; };
  size_t words = 1;
  bool repeats = false;  // It takes its `words` any number of times.
  bool on_by_default = false;
};

// A whole number from 1, in decimal digits.
absl::StatusOr<uint32_t> ParseCount(const std::string& word, uint32_t most = UINT32_MAX);
// For parsers that would read 0100 as 64. Returns what is wrong, or nothing.
std::string RefuseLeadingZero(const std::string& number);

Field Switch(bool& on, bool on_by_default = false);
Field Count(uint32_t& count, uint32_t most = UINT32_MAX);
Field Count(std::optional<uint32_t>& count, uint32_t most = UINT32_MAX);
// From -`most` to `most`.
Field Number(std::optional<double>& number, std::optional<double> most = std::nullopt);
Field Factor(std::optional<double>& factor);  // Finite, and not negative.
Field Factor(double& factor);
Field Degrees(std::optional<double>& angle);
Field Measure(std::optional<double>& value, const char* unit);  // Finite, and positive.
// A count, or a list of LO:HI.
Field Sectors(uint32_t& count, std::vector<client::Range>& list);
Field Patch(uint32_t& side);
Field Quantiles(std::optional<client::Range>& range);
Field Seconds(std::chrono::milliseconds& time);
Field Interval(std::optional<client::Range>& range);
Field Slice(formats::FrameRange& range);
Field Text(std::string& text, const char* placeholder);
Field Name(std::string& name);  // It is UTF-8, as all text in the API.
Field File(std::string& name, const char* placeholder = "FILE");
Field Texts(std::vector<std::string>& texts, const char* placeholder);
Field Addresses(std::string& joined);
Field Locations(std::vector<formats::Location>& locations);
Field Regions(std::vector<formats::Region>& regions);
// Options that set parts of one variable.
Field DummyPart(std::optional<client::Dummy>& dummy, double client::Dummy::* part);
Field Mesh(std::optional<formats::MapShape>& map, std::vector<std::string>& motors);
Field Snake(std::optional<formats::MapShape>& map);

// `names` are in the order of the values. An empty one is that of "unset".
Field Choice(std::vector<std::string> names, std::function<size_t()> get,
             std::function<void(size_t)> set);
template <typename Enum>
Field Choice(Enum& value, std::vector<std::string> names) {
  return Choice(
      std::move(names), [&value] { return static_cast<size_t>(value); },
      [&value](size_t index) { value = static_cast<Enum>(index); });
}

}  // namespace powderd::job
