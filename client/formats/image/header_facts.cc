#include "client/formats/image/header_facts.h"

#include <cmath>
#include <initializer_list>
#include <limits>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/formats/image/image_header.h"
#include "client/formats/units.h"

namespace powderd::formats {
namespace {

using Header = std::vector<HeaderEntry>;
using Key = std::pair<const char*, double>;

constexpr Unit kCounts[] = {{"count", 1}};

// A bare number is multiplied by `bare`, unless that is 0.
std::optional<double> Quantity(absl::string_view text, std::span<const Unit> units, double bare) {
  double number = 0;
  absl::ConsumePrefix(&text, "+");
  if (text.empty()) return std::nullopt;
  const auto [end, error] = absl::from_chars(&text.front(), &text.back() + 1, number);
  if (error != std::errc() || !std::isfinite(number)) return std::nullopt;
  const absl::string_view rest = absl::StripAsciiWhitespace(text.substr(end - &text.front()));
  if (rest.empty() && bare != 0) return number * bare;
  const std::optional<double> factor = FactorOf(std::string(rest), units);
  return factor ? std::optional(number * *factor) : std::nullopt;
}

// Of the first of `names` that has one. Each comes with the factor of a bare number.
std::optional<double> Find(const Header& header, std::initializer_list<Key> names,
                           std::span<const Unit> units = {}) {
  for (const auto& [name, bare] : names) {
    if (const auto value = Quantity(FindEntry(header, name), units, bare)) return value;
  }
  return std::nullopt;
}

// Writers put 0 for what they were not told.
std::optional<double> Positive(std::optional<double> value) {
  return value > 0 ? value : std::nullopt;
}

bool CanHold(NumberType type, double value) {
  if (type.kind == NumberType::kFloat) return std::abs(value) <= std::numeric_limits<float>::max();
  const bool is_signed = type.kind == NumberType::kSigned;
  const double end = std::exp2(8 * type.bytes - (is_signed ? 1 : 0));
  return value == std::round(value) && value < end && value >= (is_signed ? -end : 0);
}

}  // namespace

InvalidValues FindInvalidValues(const Header& header, NumberType type) {
  InvalidValues invalid;
  // Floats have been corrected or summed since the detector wrote its header.
  if (type.kind != NumberType::kFloat) {
    invalid.cutoff =
        Positive(Find(header, {{"Count_cutoff", 1}, {"_array_intensities.overload", 1}}, kCounts));
  }
  const double dummy =
      Find(header, {{"Dummy", 1}, {"_array_intensities.undefined_value", 1}}).value_or(0);
  const double delta = std::abs(Find(header, {{"DDummy", 1}}).value_or(0));
  // In EDF, a dummy that takes in 0 is none.
  if (std::abs(dummy) > delta && CanHold(type, dummy)) {
    invalid.dummy = dummy;
    invalid.delta = type.kind == NumberType::kFloat ? delta : std::floor(delta);
  }
  return invalid;
}

Setup FindSetup(const Header& header) {
  constexpr double kLongestWavelength = 1e-7;
  Setup setup{
      .wavelength = Positive(Find(header,
                                  {{"Wavelength", 1},
                                   {"source_wavelength", 0},
                                   {"_diffrn_radiation_wavelength.wavelength", 1e-10}},
                                  kLengthUnits)),
      .distance = Positive(
          Find(header, {{"Detector_distance", 0}, {"SampleDistance", 1}, {"xtal_to_detector", 0}},
               kLengthUnits)),
      .angle = Find(header, {{"Detector_2theta", 1}, {"start_twotheta", 0}}, kAngleUnits),
      .pixel1 = Positive(Find(header, {{"PSize_2", 1}, {"pixelsize_y", 0}}, kLengthUnits)),
      .pixel2 = Positive(Find(header, {{"PSize_1", 1}, {"pixelsize_x", 0}}, kLengthUnits))};
  // A bare number that is not in metres could be in angstroms or nanometres.
  if (setup.wavelength > kLongestWavelength) setup.wavelength.reset();
  const std::pair<absl::string_view, absl::string_view> sides =
      absl::StrSplit(FindEntry(header, "Pixel_size"), " x ");
  if (!sides.second.empty()) {
    setup.pixel2 = Positive(Quantity(sides.first, kLengthUnits, 0));
    setup.pixel1 = Positive(Quantity(sides.second, kLengthUnits, 0));
  }
  return setup;
}

std::optional<double> FindTime(const Header& header) {
  const std::optional<double> seconds = Positive(Find(header, {{"tag_65002", 1}}));
  const std::optional<double> fraction = Find(header, {{"tag_65003", 1e-9}});
  if (seconds && fraction) return kEpicsEpoch + *seconds + *fraction;
  if (const auto time = Positive(Find(header, {{"time_of_day", 1}}))) return time;
  for (const char* name :
       {"Date", "Time", "acquire_timestamp", "_diffrn_scan_frame.date", "DateTime"}) {
    if (const std::optional<double> time = ParseDate(FindEntry(header, name))) return time;
  }
  return std::nullopt;
}

std::optional<double> FindExposure(const Header& header) {
  return Positive(Find(header,
                       {{"Exposure_time", 1},
                        {"ExposureTime", 1},
                        {"acq_expo_time", 1},
                        {"count_time", 1},
                        {"AcquireTime", 1},
                        {"_diffrn_scan_frame.integration_time", 1}},
                       kTimeUnits));
}

}  // namespace powderd::formats
