#include "client/formats/scan/readings.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "client/formats/hdf5/dataspace.h"
#include "client/formats/hdf5/small_values.h"
#include "client/formats/units.h"

namespace powderd::formats {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// `usual` gives the unit of a value that has none, from its size.
Readings Read(const Object& group, const std::string& name, FileSet* files,
              std::span<const Unit> units, double (*usual)(double)) {
  if (!group.Has(name)) return {};
  const absl::StatusOr<Object> field = Follow(group, name, files);
  if (!field.ok() || !field->is_dataset()) return {};
  const std::string unit = ReadText(*field, "@units", files);
  const std::optional<double> factor = FactorOf(unit, units);
  if (!unit.empty() && !factor) return {};
  Readings readings{{group.location.file, group.location.dataset + "/" + name},
                    ReadNumbers(group, name, files, kMaxReadings)};
  for (double& value : readings.values) value *= factor ? *factor : usual(value);
  return readings;
}

// NXdetector may give these for each pixel.
Readings ReadList(const Object& group, const std::string& name, FileSet* files,
                  std::span<const Unit> units) {
  const absl::StatusOr<Object> field = Follow(group, name, files);
  if (!field.ok() || !field->is_dataset() || DimensionsOf(field->id()).size() > 1) return {};
  return Read(group, name, files, units, [](double /*value*/) { return 1.0; });
}

// Writers leave 0 where they have no reading.
Readings OnlyPositive(Readings readings) {
  std::ranges::replace_if(
      readings.values, [](double value) { return !std::isfinite(value) || value <= 0; }, kNan);
  if (std::ranges::all_of(readings.values, [](double value) { return std::isnan(value); })) {
    return {};
  }
  return readings;
}

}  // namespace

Readings ReadWavelengths(const Object& group, const std::string& prefix, FileSet* files) {
  Readings wavelengths = OnlyPositive(Read(group, prefix + "wavelength", files, kLengthUnits,
                                           [](double value) { return value < 1e-6 ? 1 : 1e-10; }));
  Readings energies = OnlyPositive(Read(group, prefix + "energy", files, kEnergyUnits,
                                        [](double value) { return value < 500 ? 1e3 : 1; }));
  // A scan of the energy may record the wavelength only once, at its start.
  if (wavelengths.values.size() >= energies.values.size()) return wavelengths;
  for (double& value : energies.values) value = kElectronVoltMetres / value;
  return energies;
}

Readings ReadLengths(const Object& group, const std::string& name, FileSet* files) {
  return OnlyPositive(ReadList(group, name, files, kLengthUnits));
}

Readings ReadAngles(const Object& group, const std::string& name, FileSet* files) {
  return ReadList(group, name, files, kAngleUnits);
}

Readings ReadPositions(const Object& group, const std::string& name, FileSet* files) {
  return ReadList(group, name, files, kLengthUnits);
}

std::optional<double> ReadPixelSize(const Object& group, const std::string& name, FileSet* files) {
  const Readings sizes = OnlyPositive(Read(group, name, files, kLengthUnits, [](double value) {
    return value < 2e-3 ? 1 : value < 2 ? 1e-3 : 1e-6;
  }));
  if (sizes.values.size() != 1) return std::nullopt;
  return sizes.values.front();
}

}  // namespace powderd::formats
