#include "kernels/geometry/pixel_map.h"

#include "kernels/base/status_macros.h"
#include "kernels/geometry/build_geometry.h"
#include "kernels/geometry/detector.h"
#include "kernels/geometry/poni.h"
#include "kernels/geometry/positions.h"
#include "kernels/geometry/refusals.h"
#include "kernels/geometry/size_checks.h"

namespace powderd {

absl::StatusOr<PixelMap> MapPixels(const std::string& poni_text, std::optional<FrameShape> shape) {
  std::vector<std::string> warnings;
  POWDERD_ASSIGN_OR_RETURN(const Poni poni, ParsePoni(poni_text, warnings));
  if (!poni.wavelength) return Invalid("PONI: q needs a Wavelength");
  POWDERD_ASSIGN_OR_RETURN(const Detector detector,
                           ResolveDetector(poni.detector, shape, std::nullopt));
  POWDERD_RETURN_IF_ERROR(CheckPixelCount(detector.shape(), GeometryLimits().max_pixels));
  return PixelMap{detector.shape(), PixelCenters(poni, detector, {"", AxisSpace::kQ}),
                  detector.Mask()};
}

}  // namespace powderd
