// Brings the frames of image files to one shape, one type and one set of invalid values.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/scan/image_survey.h"
#include "client/formats/scan/scan_metadata.h"

namespace powderd::formats {

struct ImageFields {
  client::Shape shape{};
  NumberType type{};  // One that the daemon has.
  // Otherwise `file` has no limits, and Mark() applies those of each frame.
  bool limits_agree = true;
  FileFields file{};

  // The shape is `wanted` if any frame has it, and else the most common. `name` is the scan's.
  // Fails if no frame has a shape.
  static absl::StatusOr<ImageFields> Of(const ImageSurvey& survey,
                                        std::optional<client::Shape> wanted,
                                        const std::string& name, std::vector<std::string>& remarks);

  // Makes what is invalid in a frame of that form invalid by the scan's rule too.
  void Mark(const ImageSurvey::Form& form, std::span<uint8_t> pixels) const;
};

}  // namespace powderd::formats
