// What a scan's files say about its pixels: masks, limits, and an offset and scale.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/image/image_reader.h"
#include "client/formats/scan/scan_reader.h"
#include "client/job/pixel_rule.h"
#include "kernels/base/mutex.h"

namespace powderd::job {

// What is the same in all frames is left to the daemon. If anything is not, the frames are decoded
// here, and sent as floats with NaN for each invalid pixel. Thread-safe once it is open.
class ScanPixels {
 public:
  struct Choices {
    bool masks = true;       // Apply the files' masks.
    bool as_stored = false;  // Apply no offset or scale, and overlook what cannot be applied.
    bool own_limit = false;  // The user gives the largest valid value.
  };

  // Fails for a field that cannot be used. `scan` must outlive the result. Adds the files that it
  // reads to `files`.
  static absl::StatusOr<std::unique_ptr<ScanPixels>> Open(const formats::ScanReader& scan,
                                                          Choices choices,
                                                          std::vector<std::string>& files);

  // Those of the first frame.
  const formats::ChannelFields& fields() const { return *fields_; }
  // What is masked in every frame. With several files, that is all that any of them masks.
  const std::optional<client::Image<uint8_t>>& mask() const { return mask_; }
  // The masks that apply, to all frames or to some.
  const std::vector<formats::Location>& masks() const { return masks_; }
  // The fields that change the values.
  const std::vector<formats::Location>& scalings() const { return scalings_; }
  // Why frames must go through Values(). Empty if they need not.
  const std::string& why_decoded() const { return why_decoded_; }

  // A good frame's stored values, with NaN wherever `rule` or the frame's own fields say so.
  absl::StatusOr<Pixels> Stored(const PixelRule& rule, uint64_t number,
                                const formats::StoredFrame& frame) const;
  // The same, with the offset and scale applied.
  absl::StatusOr<Pixels> Values(const PixelRule& rule, uint64_t number,
                                const formats::StoredFrame& frame) const;

 private:
  using Layer = std::shared_ptr<const std::vector<double>>;

  // What one file needs frame by frame.
  struct Needs {
    bool masks = false;
    bool offset = false;
    bool scale = false;
  };
  struct OpenField {
    formats::LayeredField field;
    uint64_t number = 0;
    Layer layer{};  // The last that was read.
  };

  ScanPixels(const formats::ScanReader& scan, Choices choices);

  absl::Status AddModule(const formats::ScanModule& module, std::vector<std::string>& files);
  absl::Status AddFile(size_t location, const std::vector<uint64_t>& channels,
                       std::vector<std::string>& files);
  absl::Status AddMasks(size_t location, const std::vector<uint64_t>& channels,
                        std::vector<std::string>& files);
  absl::Status AddScaling(size_t location, std::vector<std::string>& files);
  absl::StatusOr<Layer> ReadLayer(const formats::Location& name,
                                  const formats::FrameOrigin& origin) const;

  const formats::ScanReader& scan_;
  const Choices choices_;
  const formats::ChannelFields* fields_;
  std::optional<client::Image<uint8_t>> mask_;
  std::vector<formats::Location> masks_;
  std::vector<formats::Location> last_added_;  // The last file's masks that went into `mask_`.
  std::vector<formats::Location> scalings_;
  std::string why_decoded_;
  std::vector<Needs> needs_;  // By location.

  mutable Mutex mutex_;
  mutable std::map<std::string, OpenField> open_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace powderd::job
