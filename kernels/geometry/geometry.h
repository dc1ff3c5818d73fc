// A built geometry: everything that decides the numbers in a pattern, apart from the frame.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/base/frame.h"
#include "kernels/base/options.h"

namespace powderd {

// A bins x pixels matrix, compressed by column. Pixel p owns the entries from column_starts[p] up
// to column_starts[p + 1].
struct CscMatrix {
  std::vector<uint32_t> column_starts;
  std::vector<uint32_t> bin_indices;
  std::vector<float> weights;
};

// The largest magnitude of a weight. Its square is still a finite float.
inline constexpr float kMaxWeight = 1e18F;

inline constexpr const char* kAzimuthUnit = "chi_deg";

struct Range {
  double low = 0;
  double high = 0;
};

struct Axis {
  std::string unit;
  std::vector<double> centers;
  // These two are as in the API.
  std::vector<double> edges{};
  std::vector<Range> sectors{};
};

// What result files record about a geometry.
struct Provenance {
  std::string detector;
  std::optional<double> wavelength;  // In metres.
  bool solid_angle_applied = false;
  bool polarization_applied = false;
};

// The back ends rely on what the comments here promise; BuildGeometry sees to it.
struct Geometry {
  FrameShape shape;
  Axis radial;
  std::optional<Axis> azimuthal;  // Set for a cake, whose bin is azimuthal * radial bins + radial.
  // Well formed, with bin indices below bins() and weights within kMaxWeight. Masked pixels have
  // empty columns. A column may be unsorted, and may name a bin twice.
  CscMatrix matrix;
  std::vector<uint8_t> mask;         // One a pixel: 1 if masked, else 0.
  std::vector<float> normalization;  // One a pixel, finite; or empty for all ones.
  std::vector<float> dark;           // One a pixel, finite; or empty for all zeros.
  // One a pixel, if a PONI gave an unsplit pattern: its centre on the radial axis, on which the
  // centre of bin b is at b, or NaN if it is in no bin. It is no part of the name.
  std::vector<float> radii;
  std::optional<Dummy> dummy;     // Applies unless a stream says otherwise.
  bool negative_markers = false;  // Likewise: negative whole numbers are invalid.
  Provenance provenance;
  std::string unoriented_poni;  // As in the API.

  uint32_t bins() const {
    return static_cast<uint32_t>(radial.centers.size() *
                                 (azimuthal ? azimuthal->centers.size() : 1));
  }
};

}  // namespace powderd
