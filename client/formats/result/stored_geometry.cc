#include "client/formats/result/stored_geometry.h"

#include <cstdint>
#include <string>
#include <vector>

#include "client/formats/hdf5/small_values.h"
#include "client/formats/result/stored_column.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr uint64_t kMaxBins = 1 << 26;

absl::StatusOr<client::Axis> ReadAxis(const Object& entry, const std::string& path,
                                      uint64_t most_bins) {
  POWDERD_ASSIGN_OR_RETURN(const StoredColumn column, StoredColumn::Open(entry, path));
  const uint64_t bins = column.shape()[0];
  if (column.shape().size() != 1 || bins == 0 || bins > most_bins) {
    return absl::DataLossError(path + " has the shape " + ToString(column.shape()));
  }
  client::Axis axis;
  axis.unit = ReadText(column.object(), "@pyfai_unit");
  axis.bins = static_cast<uint32_t>(bins);
  POWDERD_ASSIGN_OR_RETURN(axis.centers, column.Numbers(0, bins));
  return axis;
}

absl::StatusOr<client::Axis> ReadSectors(const Object& entry, uint64_t most) {
  POWDERD_ASSIGN_OR_RETURN(client::Axis axis, ReadAxis(entry, "data/azimuthal_axis", most));
  POWDERD_ASSIGN_OR_RETURN(const StoredColumn ranges,
                           StoredColumn::Open(entry, "data/sector_ranges", {axis.bins, 2}));
  POWDERD_ASSIGN_OR_RETURN(const std::vector<double> ends, ranges.Numbers(0, axis.bins));
  for (size_t i = 0; i < ends.size(); i += 2) axis.sectors.push_back({ends[i], ends[i + 1]});
  return axis;
}

}  // namespace

absl::StatusOr<client::Geometry> ReadStoredGeometry(const Object& entry) {
  client::Geometry geometry;
  geometry.name = ReadText(entry, "reduction/input/geometry");
  POWDERD_ASSIGN_OR_RETURN(geometry.radial, ReadAxis(entry, "data/radial_axis", kMaxBins));
  if (entry.Has("data/sector_ranges")) {
    POWDERD_ASSIGN_OR_RETURN(geometry.azimuthal,
                             ReadSectors(entry, kMaxBins / geometry.radial.bins));
  }
  const double angstrom = ReadNumber(entry, "instrument/monochromator/wavelength").value_or(0);
  if (std::isfinite(angstrom) && angstrom > 0) geometry.provenance.wavelength = angstrom / 1e10;
  const size_t bins = geometry.bins();
  for (const double bin : ReadNumbers(entry, "reduction/unreached_bins", nullptr, bins)) {
    if (!IsCount(bin, static_cast<double>(bins - 1))) {
      return absl::DataLossError("a bin is off its axis");
    }
    geometry.unreached.resize(bins);
    geometry.unreached[static_cast<size_t>(bin)] = true;
  }
  return geometry;
}

}  // namespace powderd::formats
