// The axes as a text file has them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/result/result_description.h"

namespace powderd::formats {

struct TextAxis {
  std::string unit{};
  bool filled = false;            // Every bin has a value, even one that no pixel reaches.
  std::vector<size_t> bins{};     // Of the geometry.
  std::vector<double> centers{};  // Of those bins, in `unit`.

  // From one bin of the geometry to the next, on average.
  double Step() const;
  bool HasEqualSteps() const;
};

// That of the description's first geometry, without the bins that no pixel reaches unless the
// setting `empty` gives them a value. In another unit than its own it rises, and lacks the bins
// that have no place there, as at an angle that the wavelength does not allow. A bin's intensity
// is a mean, so it holds in any unit. `wavelength` is in metres.
absl::StatusOr<TextAxis> MakeTextAxis(const ResultDescription& description, const std::string& unit,
                                      std::optional<double> wavelength);

// That of the ranges of an axis's sectors, which for any chi is degrees.
std::string UnitOfSectors(const client::Axis& rows);
// For each sector of the first geometry: its range, or its middle if the user asked to centre it.
std::vector<std::string> SectorLabels(const ResultDescription& description);

// Null if the description has none of that name.
const Value* FindSetting(const ResultDescription& description, const std::string& name);
// Empty if it has no such text.
std::string TextSetting(const ResultDescription& description, const std::string& name);

}  // namespace powderd::formats
