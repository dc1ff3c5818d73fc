// Refuses a scan whose files plainly contradict the geometry. Each error names the way on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/formats/scan/scan_reader.h"
#include "client/job/options.h"
#include "kernels/geometry/poni.h"

namespace powderd::job {

// For an axis that depends on the wavelength, in metres: the selected frames must share one, and
// the monochromator's must be within 2 % of the geometry's. One that is `registered` cannot be
// changed by flags.
absl::Status CheckWavelength(const formats::ScanReader& scan, std::optional<double> wavelength,
                             bool registered);

// The wavelength that the files give for the selected frames, in metres.
absl::StatusOr<double> ScanWavelength(const formats::ScanReader& scan);

// Those of the selected frames in angstrom, if the files say that they change. NaN where unknown.
std::optional<formats::FrameValues> ChangingWavelengths(const formats::ScanReader& scan);

// The detector must not move during the selected frames.
absl::Status CheckStandsStill(const formats::ScanReader& scan);

// Frames of any binning and region fit a PONI with no shape, so it is held to what their `source`
// says of them. `detector` has the shape of the frames.
absl::Status CheckReadout(const std::string& source, const formats::Readout& readout,
                          const Poni& poni, const Detector& detector);

// Refuses a --map that does not fit the scan.
absl::Status CheckMap(const Options& options, const formats::ScanReader& scan);

}  // namespace powderd::job
