#include "kernels/geometry/units.h"

#include <algorithm>
#include <iterator>
#include <numbers>
#include <string>

#include "absl/strings/match.h"
#include "kernels/geometry/refusals.h"

namespace powderd {
namespace {

constexpr RadialUnit kUnits[] = {
    {"q_nm^-1", RadialSpace::kQ, 1},
    {"q_A^-1", RadialSpace::kQ, 0.1},
    {"2th_deg", RadialSpace::kTwoTheta, 180 / std::numbers::pi},
    {"2th_rad", RadialSpace::kTwoTheta, 1},
    {"r_mm", RadialSpace::kRadius, 1000},
    {"r_m", RadialSpace::kRadius, 1},
    {"d_A", RadialSpace::kSpacing, 1e10},
    {"d_nm", RadialSpace::kSpacing, 1e9},
    {"d_m", RadialSpace::kSpacing, 1},
    {"d*2_A^-2", RadialSpace::kDStarSquared, 0.01},
    {"d*2_nm^-2", RadialSpace::kDStarSquared, 1},
};

// pyFAI's other radial units.
constexpr absl::string_view kOtherUnits[] = {"log10(q.m)_None",
                                             "log(q.nm)_None",
                                             "log(1+q.nm)_None",
                                             "log(1+q.A)_None",
                                             "arcsinh(q.nm)_None",
                                             "arcsinh(q.A)_None",
                                             "qx_nm^-1",
                                             "qy_nm^-1",
                                             "scattering_angle_vert_rad",
                                             "scattering_angle_horz_rad",
                                             "exit_angle_vert_rad",
                                             "exit_angle_horz_rad",
                                             "exit_angle_vert_deg",
                                             "exit_angle_horz_deg",
                                             "qxgi_nm^-1",
                                             "qygi_nm^-1",
                                             "qzgi_nm^-1",
                                             "qip_nm^-1",
                                             "qoop_nm^-1",
                                             "qtot_nm^-1",
                                             "qxgi_A^-1",
                                             "qygi_A^-1",
                                             "qzgi_A^-1",
                                             "qip_A^-1",
                                             "qoop_A^-1",
                                             "qtot_A^-1"};

}  // namespace

absl::StatusOr<RadialUnit> FindRadialUnit(absl::string_view name) {
  std::string known;
  for (const RadialUnit& unit : kUnits) {
    if (name == unit.name) return unit;
    absl::StrAppend(&known, known.empty() ? "" : ", ", unit.name);
  }
  if (std::ranges::find(kOtherUnits, name) != std::end(kOtherUnits)) {
    return NeedsPyfai("the unit ", Quoted(name), " is not among ", known);
  }
  if (absl::StartsWith(name, "chi")) {
    return Invalid("the unit ", Quoted(name),
                   " is not radial; for intensity against chi_deg, make a cake with one radial "
                   "bin, as with `--unit q_A^-1 --bins 1 --azimuth-bins 360 -o FILE.h5`, and "
                   "choose its ring with --radial-range");
  }
  return Invalid("the unit ", Quoted(name), " is unknown; use one of ", known);
}

}  // namespace powderd
