// What the options ask for besides the plain mean of each bin. docs/spots.md explains it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/formats/result/result_writer.h"
#include "client/job/options.h"

namespace powderd::job {

// The flag that asks for another average than the mean, or null.
const char* AverageFlag(const Options& options);
// One that asks for lists, or null.
const char* ListFlag(const Options& options);

// Refuses what does not go together, by its flags.
absl::Status CheckReductions(const Options& options);
// Likewise for geometries that are registered.
absl::Status CheckReductions(const Options& options, std::span<const client::Geometry> geometries);

// For a stream with so many geometries. The first makes the lists. With --with-pattern, the second
// half repeats the first for the plain mean. Empty for a plain job.
std::vector<client::Reduction> ReductionsOf(const Options& options, size_t geometries);

// For the user: how many frames have lost entries, and the way to keep them. None if none has.
std::vector<std::string> CutWarnings(const formats::CutLists& cut);

}  // namespace powderd::job
