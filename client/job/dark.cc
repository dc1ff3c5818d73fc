#include "client/job/dark.h"
namespace powderd::job {
absl::Status CheckDark(const Options&, const GeometryInputs&, const formats::ScanReader&) {
  return absl::OkStatus();
}
}  // namespace powderd::job
