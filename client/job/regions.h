// Measures the peak in each region of each pattern.
#pragma once

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/result/row_batch.h"
#include "client/job/job.h"

namespace powderd::job {

// Takes rows with what Job::RowOptions() asks for, and gives RowBatch::peaks.
using PeakFinder = std::function<std::vector<std::vector<formats::Peak>>(const client::Results&)>;

// Refuses regions that do not fit the job's first 1-D geometry.
absl::StatusOr<PeakFinder> PlanRegions(const client::Client& client, const Job& job);

}  // namespace powderd::job
