#include "client/job/motor_map.h"
namespace powderd::job {
absl::StatusOr<std::optional<formats::MapShape>> FindMap(const Options& options, uint64_t,
                                                         std::span<const formats::FrameValues>,
                                                         std::vector<std::string>&) {
  return options.map;
}
}  // namespace powderd::job
