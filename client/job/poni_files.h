// Reads the files that a PONI names, since the daemon opens no path: a Fit2D spline, a NeXus
// detector, or a Pilatus's offsets.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/geometry/detector.h"
#include "powderd/geometry.h"

namespace powderd::job {

struct PoniFiles {
  // For PoniSource::text. It is the PONI itself unless that names a NeXus detector,
  // which a plain one then stands in for.
  std::string text;
  std::string spline{};                                          // For PoniSource::spline.
  std::optional<client::Image<client::PixelCorners>> corners{};  // For PixelMaps::corners.
  // That of a NeXus detector. It joins PixelMaps::mask wherever the detector's own mask applies.
  std::optional<client::Image<uint8_t>> mask{};
  // These are a NeXus detector's too. The dark and the flat apply unless the user gives others.
  std::optional<client::Image<float>> dark{};
  std::optional<client::Image<float>> flat{};
  std::optional<double> dummy{};
  NamedFiles paths{};                // Absolute.
  std::vector<std::string> files{};  // All that were read.
};

// `folder` is the one that the PONI lies in, or empty if it has none. A file is looked for as it is
// named, from `folder` and then from the working directory, and then by its bare name in `folder`.
// A PONI that cannot be parsed names no files, and is left for the daemon to refuse.
absl::StatusOr<PoniFiles> ReadPoniFiles(std::string poni, const std::string& folder);

}  // namespace powderd::job
