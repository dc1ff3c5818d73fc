// Reads the masks, dark, flat and absorption that the options name.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "client/formats/image/image_reader.h"
#include "client/formats/scan/correction_choice.h"
#include "client/formats/scan/scan_reader.h"
#include "client/job/dark.h"
#include "client/job/geometry_inputs.h"
#include "client/job/options.h"

namespace powderd::job {

// Each call fills in its part of `read`, which has the PONI already. A dark or a flat may be a
// stack, and the others one image of a stack.
class ImageInputs {
 public:
  ImageInputs(const Options& options, std::optional<client::Shape> frames,
              formats::ImageLimit limit, GeometryFiles& read)
      : options_(options), frames_(frames), limit_(std::move(limit)), read_(read) {}

  absl::Status ReadMask(const std::string& name);
  absl::Status ReadAbsorption();
  absl::Status ReadDark();
  absl::Status ReadFlat();

 private:
  using Reader = absl::StatusOr<std::unique_ptr<formats::ScanReader>>;

  struct Measured {
    formats::Flat flat{};
    Exposures exposures{};
  };

  Reader OpenStack(const formats::Location& location, formats::FrameRange frames,
                   std::optional<formats::Correction> kind) const;
  absl::Status CheckSize(const char* role, const std::string& name, client::Shape shape) const;
  // For a name that is not of one image, as `failure` says: takes the one that its slice picks.
  absl::StatusOr<client::Image<float>> PickImage(const char* role, const std::string& name,
                                                 const absl::Status& failure);
  absl::StatusOr<Measured> ReadCorrection(formats::Correction kind, const std::string& name);
  // With `by_key`, it takes only the frames that NXtomo marks as of this kind, if it marks any.
  absl::StatusOr<Measured> Average(formats::Correction kind, const std::string& name,
                                   formats::ScanReader& stack, bool by_key);
  absl::Status RefuseOwnFrames(formats::Correction kind, const std::string& name,
                               const formats::ScanReader& stack) const;

  const Options& options_;
  const std::optional<client::Shape> frames_;
  formats::ImageLimit limit_;
  GeometryFiles& read_;
};

}  // namespace powderd::job
