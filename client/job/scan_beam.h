// Frames of different wavelengths have their rings at different angles, so only q and d can add
// them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_values.h"
#include "client/formats/result/result_description.h"
#include "client/job/options.h"

namespace powderd::job {

// Whether the bins depend on the wavelength.
bool NeedsWavelength(const std::string& unit);
bool NeedsWavelength(const client::PoniSource& source);

// Refuses `rows` that add frames of different wavelengths at an angle or a radius. `beams` has each
// detector's wavelengths or energies, by place in the selection. `cure` goes with the advice of q.
absl::Status CheckOneBeamInRows(const client::PoniSource& source,
                                const formats::ResultDescription& rows,
                                std::span<const formats::FrameValues> beams,
                                const std::string& cure);

// For a job of one geometry, unless the user has said whose wavelength counts. It refuses q and d
// if a motor or a column among the `kept` values says that the wavelength changes, and `rows` as
// above. Returns whether the scan contradicts a wavelength that the bins do not need.
absl::StatusOr<bool> CheckBeam(const Options& options, std::span<const client::Geometry> registered,
                               const formats::ScanReader& scan,
                               std::span<const formats::FrameValues> kept,
                               const formats::ResultDescription& rows);

// Keeps them as `wavelength`. Another value of that name becomes `scan_wavelength`.
void KeepWavelengths(std::vector<double> metres, std::vector<formats::FrameValues>& kept);

}  // namespace powderd::job
