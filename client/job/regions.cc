#include "client/job/regions.h"
namespace powderd::job {
absl::StatusOr<PeakFinder> PlanRegions(const client::Client&, const Job&) {
  return absl::UnimplementedError("--roi");
}
}  // namespace powderd::job
