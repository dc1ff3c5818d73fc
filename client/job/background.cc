#include "client/job/background.h"
namespace powderd::job {
absl::StatusOr<std::unique_ptr<Background>> Background::Open(const Options&,
                                                             std::span<const client::Geometry>,
                                                             Inputs&) {
  return absl::UnimplementedError("--background");
}
}  // namespace powderd::job
