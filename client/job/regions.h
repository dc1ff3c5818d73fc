// Measures the peak in each region of each pattern: its area over the straight line through the
// region's first and last bins, its centroid, and its full width at half maximum.
#pragma once

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/result/row_batch.h"
#include "client/job/job.h"

namespace powderd::job {

// Takes rows with what Job::RowOptions() asks for, and gives RowBatch::peaks. All is NaN for a
// region with an empty bin, and the centroid and width are NaN where there is no peak.
using PeakFinder = std::function<std::vector<std::vector<formats::Peak>>(const client::Results&)>;

// With a frame of ones, the count is the sum of each bin's weights, and the variance that of their
// squares. They tell how far bins share their pixels.
absl::StatusOr<client::Patterns> IntegrateOnes(const client::Client& client, const Job& job,
                                               const client::Geometry& geometry);

// Refuses regions that do not fit the job's first 1-D geometry. It calls IntegrateOnes() for that,
// unless it is given the `ones`.
absl::StatusOr<PeakFinder> PlanRegions(const client::Client& client, const Job& job, const Say& say,
                                       const client::Patterns* ones = nullptr);

}  // namespace powderd::job
