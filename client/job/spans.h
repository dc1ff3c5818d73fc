// The common ranges of several geometries whose sums are added up.
#pragma once

#include "absl/status/statusor.h"
#include "powderd/geometry.h"

namespace powderd::job {

// Widens the spans of `all` to the automatic ranges of this geometry, which needs no daemon. For
// those of pyFAI's MultiGeometry, give an unsplit source with `mask_only`, and no mask.
absl::Status AddSpans(const client::PoniSource& source, const client::PixelMaps& maps,
                      client::Part& all);

}  // namespace powderd::job
