#include "kernels/geometry/pixel_map.h"

#include "kernels/base/status_macros.h"
#include "kernels/geometry/build_geometry.h"
#include "kernels/geometry/experiment.h"
#include "kernels/geometry/positions.h"
#include "kernels/geometry/refusals.h"
#include "kernels/geometry/size_checks.h"

namespace powderd {

absl::StatusOr<PixelMap> MapPixels(const std::string& poni_text, std::optional<FrameShape> shape) {
  std::vector<std::string> warnings;
  PoniSource source;
  source.text = poni_text;
  POWDERD_ASSIGN_OR_RETURN(const Experiment experiment,
                           ReadExperiment(source, {.shape = shape}, warnings));
  const auto& [poni, detector] = experiment;
  if (!poni.wavelength) return Invalid("PONI: q needs a Wavelength");
  POWDERD_RETURN_IF_ERROR(CheckPixelCount(detector.shape(), GeometryLimits().max_pixels));
  return PixelMap{detector.shape(), PixelCenters(poni, detector, {"", AxisSpace::kQ}),
                  detector.Mask()};
}

}  // namespace powderd
