#include "kernels/geometry/units.h"

#include <numbers>
#include <string>

#include "kernels/geometry/refusals.h"

namespace powderd {
namespace {

constexpr double kDegrees = 180 / std::numbers::pi;

constexpr AxisUnit kUnits[] = {
    {"q_nm^-1", AxisSpace::kQ, 1},
    {"q_A^-1", AxisSpace::kQ, 0.1},
    {"2th_deg", AxisSpace::kTwoTheta, kDegrees},
    {"2th_rad", AxisSpace::kTwoTheta, 1},
    {"r_mm", AxisSpace::kRadius, 1000},
    {"r_m", AxisSpace::kRadius, 1},
    {"d_A", AxisSpace::kSpacing, 1e10},
    {"d_nm", AxisSpace::kSpacing, 1e9},
    {"d_m", AxisSpace::kSpacing, 1},
    {"d*2_A^-2", AxisSpace::kDStarSquared, 0.01},
    {"d*2_nm^-2", AxisSpace::kDStarSquared, 1},
    {"log10(q.m)_None", AxisSpace::kLog10QPerMetre, 1},
    {"log(q.nm)_None", AxisSpace::kLogQ, 1},
    {"log(1+q.nm)_None", AxisSpace::kLog1pQ, 1},
    {"log(1+q.A)_None", AxisSpace::kLog1pQPerAngstrom, 1},
    {"arcsinh(q.nm)_None", AxisSpace::kArcsinhQ, 1},
    {"arcsinh(q.A)_None", AxisSpace::kArcsinhQPerAngstrom, 1},
    {"qx_nm^-1", AxisSpace::kQx, 1},
    {"qy_nm^-1", AxisSpace::kQy, 1},
    {"chi_deg", AxisSpace::kChi, kDegrees},
    {"chi_rad", AxisSpace::kChi, 1},
    {"qip_nm^-1", AxisSpace::kQInPlane, 1, "qoop_nm^-1"},
    {"qoop_nm^-1", AxisSpace::kQOutOfPlane, 1, "qip_nm^-1"},
    {"qxgi_nm^-1", AxisSpace::kQxGrazing, 1, "qygi_nm^-1"},
    {"qygi_nm^-1", AxisSpace::kQOutOfPlane, 1, "qxgi_nm^-1"},
    {"qzgi_nm^-1", AxisSpace::kQzGrazing, 1, "qygi_nm^-1"},
    {"qtot_nm^-1", AxisSpace::kQTotal, 1, "chigi_deg"},
    {"qip_A^-1", AxisSpace::kQInPlane, 0.1, "qoop_A^-1"},
    {"qoop_A^-1", AxisSpace::kQOutOfPlane, 0.1, "qip_A^-1"},
    {"qxgi_A^-1", AxisSpace::kQxGrazing, 0.1, "qygi_A^-1"},
    {"qygi_A^-1", AxisSpace::kQOutOfPlane, 0.1, "qxgi_A^-1"},
    {"qzgi_A^-1", AxisSpace::kQzGrazing, 0.1, "qygi_A^-1"},
    {"qtot_A^-1", AxisSpace::kQTotal, 0.1, "chigi_deg"},
    {"chigi_deg", AxisSpace::kChiGrazing, kDegrees},
    {"chigi_rad", AxisSpace::kChiGrazing, 1},
    {"exit_angle_horz_deg", AxisSpace::kExitHorizontal, kDegrees, "exit_angle_vert_deg"},
    {"exit_angle_vert_deg", AxisSpace::kExitVertical, kDegrees, "exit_angle_horz_deg"},
    {"exit_angle_horz_rad", AxisSpace::kExitHorizontal, 1, "exit_angle_vert_rad"},
    {"exit_angle_vert_rad", AxisSpace::kExitVertical, 1, "exit_angle_horz_rad"},
    {"scattering_angle_horz_rad", AxisSpace::kScatteringHorizontal, 1, "scattering_angle_vert_rad"},
    {"scattering_angle_vert_rad", AxisSpace::kScatteringVertical, 1, "scattering_angle_horz_rad"},
};

}  // namespace

bool AxisUnit::needs_wavelength() const {
  const bool angle = space >= AxisSpace::kChi && space <= AxisSpace::kExitHorizontal;
  return !angle && space != AxisSpace::kRadius && space != AxisSpace::kTwoTheta;
}

absl::StatusOr<AxisUnit> FindUnit(absl::string_view name) {
  // Those of the quantity before the underscore, or else all.
  const absl::string_view quantity = name.substr(0, name.rfind('_'));
  std::string alike;
  std::string known;
  for (const AxisUnit& unit : kUnits) {
    const absl::string_view own = unit.name;
    if (name == own) return unit;
    if (quantity == own.substr(0, own.rfind('_'))) {
      absl::StrAppend(&alike, alike.empty() ? "" : ", ", own);
    }
    absl::StrAppend(&known, known.empty() ? "" : ", ", own);
  }
  return Invalid("the unit ", Quoted(name), " is unknown; use one of ",
                 alike.empty() ? known : alike);
}

}  // namespace powderd
