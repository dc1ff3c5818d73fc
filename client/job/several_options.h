// What the options say of several detectors, positions or wavelengths. docs/several-detectors.md
// explains them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_values.h"
#include "client/formats/values/goniometer.h"
#include "client/job/options.h"

namespace powderd::job {

// Whether a --detector can have this option of its own, by its name in the table.
bool IsOfDetector(const std::string& name);

// Whether frames have a wavelength each. This and the next are for options that are complete.
bool ScansWavelength(const Options& options);
// Whether the job adds up, or lines up, the sums of several geometries.
bool IsSeveral(const Options& options);

// For Complete(), in place of ApplyWorkerSettings(), whose result it has. It takes a wavelength
// that is a number, refuses what does not go together, and names the first --detector's files as
// the job's.
absl::StatusOr<bool> SettleSeveral(Options& options);
// Once a worker JSON has had its say.
absl::Status CheckSeveral(const Options& options);

// Those of one --detector, as for a job of its own.
absl::StatusOr<Options> DetectorOptions(const Options& options, size_t index);

// Empty if `options.poni` is no goniometer file.
absl::StatusOr<std::optional<formats::Goniometer>> ReadGoniometer(const Options& options);
// Makes `options.poni` stand for this text.
void ReplacePoni(std::string text, Options& options);

// The words of --position, in the order of the motors.
absl::StatusOr<std::vector<std::string>> PositionWords(const Options& options,
                                                       const std::vector<std::string>& motors);

// In metres, from the `values` that --wavelength or --energy names. NaN where there is none.
absl::StatusOr<formats::FrameValues> ToWavelengths(const Options& options,
                                                   formats::FrameValues values);

}  // namespace powderd::job
