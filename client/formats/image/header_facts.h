// What an image's header says about the measurement, by the names that detectors use for it.
#pragma once

#include <compare>
#include <optional>
#include <vector>

#include "client/formats/header_entry.h"
#include "client/formats/number_type.h"

namespace powderd::formats {

// Each number is finite.
struct InvalidValues {
  std::optional<double> cutoff{};  // Larger values are invalid.
  std::optional<double> dummy{};
  double delta = 0;  // So are those that near the dummy.

  auto operator<=>(const InvalidValues&) const = default;
};

// In metres and degrees. Each number is finite.
struct Setup {
  std::optional<double> wavelength{};
  std::optional<double> distance{};
  std::optional<double> angle{};   // Of the detector's arm.
  std::optional<double> pixel1{};  // From row to row.
  std::optional<double> pixel2{};

  auto operator<=>(const Setup&) const = default;
};

// Only those that pixels of `type` can have.
InvalidValues FindInvalidValues(const std::vector<HeaderEntry>& header, NumberType type);
Setup FindSetup(const std::vector<HeaderEntry>& header);
// In seconds, as ImageFiles has them.
std::optional<double> FindTime(const std::vector<HeaderEntry>& header);
std::optional<double> FindExposure(const std::vector<HeaderEntry>& header);

}  // namespace powderd::formats
