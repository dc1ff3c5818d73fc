// What the options ask of the axes: edges, sectors, chi and grazing incidence. docs/axes.md
// explains them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/job/options.h"

namespace powderd::job {

// Refuses what does not go together, by its flags, and completes `options.source`: it reads the
// edges, lists equal sectors and chooses the split. A second call changes nothing.
absl::Status SettleAxes(Options& options);

// Notes the defaults that are easily overlooked. `unit_in_file` is whether a worker JSON chose it.
void SayAxisDefaults(const Options& options, bool unit_in_file, const Say& say);

// The ranges that select pixels, with their flags and units. Empty if there are none.
std::string DescribeRanges(const Options& options);

// Whether its result has a second axis: that of a cake, a map or sectors.
bool HasRows(const client::PoniSource& source);
// What is registered for `source`. With --with-pattern, the 1-D pattern comes before the rows.
std::vector<client::PoniSource> SourcesFor(const Options& options,
                                           const client::PoniSource& source);

}  // namespace powderd::job
