// Goniometer files. Input: the text.
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "client/formats/values/goniometer.h"
#include "kernels/geometry/poni.h"
#include "tests/fuzz/fuzz.h"

namespace powderd::fuzz {
namespace {

void CheckRefusal(const absl::Status& status) {
  const std::string message(status.message());
  FUZZ_CHECK(absl::IsInvalidArgument(status) && !message.empty());
}

// The PONI says what the formulas do, whatever else the file holds.
void TestPose(const formats::Goniometer& arm, double position) {
  const auto pose = arm.PoseAt(std::vector(arm.motors().size(), position));
  if (!pose.ok()) return CheckRefusal(pose.status());
  FUZZ_CHECK(std::isfinite(position));
  std::vector<std::string> warnings;
  const absl::StatusOr<Poni> poni = ParsePoni(arm.Poni(*pose), warnings);
  if (!poni.ok()) return;
  const std::array numbers = {poni->distance, poni->poni1, poni->poni2,
                              poni->rot1,     poni->rot2,  poni->rot3};
  FUZZ_CHECK(numbers == pose->numbers && poni->wavelength == pose->wavelength);
}

}  // namespace
}  // namespace powderd::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text = powderd::fuzz::Input(data, size).Text();
  powderd::formats::IsGoniometer(text);
  const auto arm = powderd::formats::Goniometer::Parse(text);
  if (!arm.ok()) powderd::fuzz::CheckRefusal(arm.status());
  for (const double position : {0.0, 12.5, -1e300, std::nan("")}) {
    if (arm.ok()) powderd::fuzz::TestPose(*arm, position);
  }
  return 0;
}
