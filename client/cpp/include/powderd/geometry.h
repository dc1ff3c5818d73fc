// Geometries: how the pixels of a frame map to the bins of a pattern.
//
//   absl::StatusOr<Registration> registration =
//       client.Register({.text = poni, .bins = 2000, .unit = "2th_deg"}, {.mask = mask});
//   if (!registration.ok()) return registration.status();
//   const std::vector<double>& two_theta = registration->geometry.radial.centers;
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "powderd/types.h"

namespace powderd::client {

struct Range {
  double low = 0;
  double high = 0;
};

// How a pixel is shared between bins, as in pyFAI.
enum class Split : uint8_t {
  kNo,
  kBbox,
  kFull,
  kAuto,  // kNo with a unit of grazing incidence, and otherwise kBbox.
};

enum class Spacing : uint8_t { kLinear, kLog };

// The layer that absorbs the X-rays, for parallax and efficiency.
struct Sensor {
  std::string material{};               // By pyFAI's name, such as "Si".
  std::optional<double> thickness{};    // In metres.
  std::optional<double> attenuation{};  // In 1/m. Default: the material's at the wavelength.
};

// One of several detectors, modules or positions whose sums are added up. Its ranges need hold no
// pixel. The spans are what the pixels of all parts cover, and take the place of automatic ranges.
struct Part {
  std::optional<Range> radial_span{};
  std::optional<Range> azimuth_span{};
};

// A geometry that the daemon builds as pyFAI would. geometry.proto has the rules of each field.
struct PoniSource {
  std::string text{};  // The content of a PONI file.
  // The shape of the frames. Default: that of the detector, or else of the pixel maps.
  std::optional<Shape> shape{};
  uint32_t bins = 1000;
  std::string unit = "q_nm^-1";  // By pyFAI's name. With chi or chigi, the bins go round the ring.
  Split split = Split::kAuto;
  std::optional<Range> radial_range{};
  std::optional<Range> azimuth_range{};    // For an angle: degrees, from `low` upwards to `high`.
  std::optional<uint32_t> azimuth_bins{};  // Makes the result a cake.
  bool solid_angle = true;
  std::optional<double> polarization_factor{};  // Default: no correction, which 0 is not.
  // The detector's own mask, which covers its module gaps, applies together with PixelMaps::mask.
  bool add_detector_mask = true;          // If false, only where there is no PixelMaps::mask.
  bool mask_only = false;                 // If true, never.
  std::optional<uint32_t> orientation{};  // pyFAI's, from 1 to 4. Default: the PONI's.
  std::optional<double> wavelength{};     // In metres. Default: the PONI's.
  Spacing spacing = Spacing::kLinear;
  std::vector<double> edges{};   // Rising. They take the place of `bins` and `radial_range`.
  std::string radial_unit{};     // That of `radial_range`, if `unit` goes round the ring.
  std::string azimuth_unit{};    // Default: chi_deg, or the partner of a unit of grazing incidence.
  std::vector<Range> sectors{};  // Makes the result a cake with a row for each.
  // For the units of grazing incidence. The angles are in degrees.
  std::optional<double> incident_angle{};
  std::optional<double> tilt_angle{};
  std::optional<uint32_t> sample_orientation{};  // pyFAI's, from 1 to 8.
  std::optional<double> polarization_offset{};   // In degrees.
  std::string spline{};     // The content of the Fit2D spline file that the PONI names.
  Sensor sensor{};          // Each of its fields takes the place of the PONI's.
  bool efficiency = false;  // Corrects for the sensor's efficiency at oblique incidence.
  std::optional<Part> part{};
};

// What result files record about a geometry. It does not change the numbers.
struct Provenance {
  std::string detector{};
  std::optional<double> wavelength{};  // In metres.
  bool solid_angle_applied = false;
  bool polarization_applied = false;
};

// A geometry from a matrix of bins x pixels, compressed by column.
struct MatrixSource {
  Shape shape{};
  uint32_t bins = 0;  // Radial bins.
  // For a cake, whose bin indices are azimuthal * bins + radial.
  std::optional<uint32_t> azimuth_bins{};
  std::vector<uint32_t> column_starts{};  // pyFAI's and SciPy's `indptr`,
  std::vector<uint32_t> bin_indices{};    // `indices`
  std::vector<float> weights{};           // and `data`.
  std::string unit{};
  std::vector<double> radial_axis{};     // Bin centres in `unit`. Default: 0, 1, 2 and so on.
  std::vector<double> azimuthal_axis{};  // Likewise, in degrees.
  std::optional<Dummy> dummy{};          // Applies where a stream names none.
  Provenance provenance{};
  bool negative_markers = false;  // As in Geometry.
};

// z, y and x of a pixel's four corners, in metres, as pyFAI's `get_pixel_corners` gives them.
using PixelCorners = std::array<float, 12>;

// The mask and the corrections, each of the frames' shape.
struct PixelMaps {
  std::optional<Image<uint8_t>> mask{};  // Non-zero is masked.
  std::optional<Image<float>> dark{};    // Subtracted from each frame.
  // These three multiply into a pixel's normalization.
  std::optional<Image<float>> flat{};
  std::optional<Image<float>> absorption{};
  std::optional<Image<float>> normalization{};
  std::optional<Image<PixelCorners>> corners{};  // They take the place of a PONI's grid.
};

struct Axis {
  std::string unit;
  uint32_t bins = 0;
  std::vector<double> centers;   // Empty in the answer of Client::ListGeometries.
  std::vector<double> edges{};   // One more, if the bins are logarithmic or were given by them.
  std::vector<Range> sectors{};  // If the bins are sectors: their ranges, as they were given.
};

// A registered geometry. It never changes.
struct Geometry {
  std::string name;  // A digest, so the same geometry has the same name in every daemon.
  Shape shape;
  Axis radial;                    // The axis of a pattern, even if that runs round the ring.
  std::optional<Axis> azimuthal;  // Set for a cake, which is [azimuthal.bins, radial.bins].
  std::optional<Dummy> dummy;     // Applies where a stream names none.
  Provenance provenance;
  uint64_t masked_pixels = 0;
  uint64_t matrix_entries = 0;
  uint64_t resident_bytes = 0;  // On all devices together.
  // The detector, such as a Pilatus, marks bad pixels with negative whole numbers. Those are
  // invalid unless a stream has a `min_valid`.
  bool negative_markers = false;
  // For each of bins(): whether no unmasked pixel reaches it. Empty if all are reached, and in the
  // answer of Client::ListGeometries.
  std::vector<bool> unreached;
  // If it was first built from a PONI with no orientation: where that puts the pixels, as PONI
  // text.
  std::string unoriented_poni{};

  // The values in one pattern or cake.
  size_t bins() const { return size_t{radial.bins} * (azimuthal ? azimuthal->bins : 1); }
};

struct Registration {
  Geometry geometry;
  std::vector<std::string> warnings;  // For the user, such as a mask that looks inverted.
  // Why each node that could not be reached was left out. Streams register there when it is back.
  std::vector<std::string> missed{};
};

}  // namespace powderd::client
