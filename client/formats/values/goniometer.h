// pyFAI's goniometer file: where a detector stands, for any position of its motors.
//
//   POWDERD_ASSIGN_OR_RETURN(const Goniometer arm, Goniometer::Parse(text));
//   absl::StatusOr<std::string> poni = arm.PoniAt(std::array{12.5});
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/values/arm_formula.h"

namespace powderd::formats {

// Whether a file's text is meant as one, rather than as a PONI.
bool IsGoniometer(const std::string& text);

// Not thread-safe.
class Goniometer {
 public:
  // In metres and radians.
  struct Pose {
    std::array<double, 6> numbers = {1, 0, 0, 0, 0, 0};  // Distance, Poni1, Poni2, Rot1 to Rot3.
    std::optional<double> wavelength{};

    // As a PONI has them. At the end of another, they take the place of its own.
    std::string Lines() const;
  };

  // Fails with InvalidArgument, naming the cause.
  static absl::StatusOr<Goniometer> Parse(const std::string& text);

  const std::vector<std::string>& motors() const { return motors_; }
  // `positions` are in the order of motors(). Fails unless they give a detector's place.
  absl::StatusOr<Pose> PoseAt(std::span<const double> positions) const;
  absl::StatusOr<std::string> PoniAt(std::span<const double> positions) const;
  // With the detector at any pose.
  std::string Poni(const Pose& pose) const { return detector_ + pose.Lines(); }

 private:
  std::string detector_;  // Lines of a PONI.
  std::optional<double> wavelength_;
  std::vector<std::string> motors_;
  std::vector<double> fixed_;  // What the formulas' names stand for, after the motors.
  // Those of the pose's numbers, and of its wavelength.
  std::array<std::optional<ArmFormula>, 7> formulas_;
};

}  // namespace powderd::formats
