// What must hold between a sample and its background, and which monitors are the background's.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/scan/scan_reader.h"
#include "client/job/frame_source.h"

namespace powderd::job {

// The same for all paths of a file, but for hard links.
std::string RealPath(const std::string& file);

// Whether `file` is one that the scan was named by, under whatever path.
bool HasFile(const formats::ScanReader& scan, const std::string& file);

// In the rest, `options` are the sample's, and errors speak of the background as "it".

// Refuses another shape, wavelength or distance: whatever the unit, the rings of the background's
// `scan` must lie where the sample's geometry has them.
absl::Status CheckSetUp(const Options& options, const formats::ScanReader& sample,
                        const formats::ScanReader& scan);

// Gives `own` the monitors and tables that count for the background, and reads their product for
// each place in its selection. The sample's values never pass for the background's.
absl::StatusOr<std::vector<double>> ReadBackgroundMonitor(const Options& options,
                                                          const formats::ScanReader& sample,
                                                          const formats::ScanReader& background,
                                                          Options& own,
                                                          std::vector<std::string>& files);

// Refuses another exposure time, unless a scale or the `monitor` of the background's `scan` may
// make up for it. `inputs` are the sample's, and take a warning if that is in doubt.
absl::Status CheckExposure(const Options& options, const formats::ScanReader& sample_scan,
                           const formats::ScanReader& scan, const std::vector<double>& monitor,
                           Inputs& inputs);

}  // namespace powderd::job
