// Which frame of which dataset each frame of a scan is.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/hdf5/catalog.h"
#include "client/formats/scan/scan_reader.h"

namespace powderd::formats {

struct ScanLayout {
  // The scan's frames from `first` on are the frames `offset`, `offset + step` ... of `array`.
  struct Part {
    uint64_t first = 0;
    Array* array = nullptr;
    uint64_t offset = 0;
    uint64_t step = 1;
    size_t location = 0;
    uint64_t first_image = 0;  // Of `array`, in that location.
    uint64_t channels = 1;     // Of each image, chosen or not.
    bool placed = true;        // As in Stretch.
  };

  // Missing frames that are left out in front of frame `before`.
  struct Tail {
    uint64_t before = 0;
    uint64_t frames = 0;
  };

  std::vector<Location> locations;
  std::vector<Part> parts;
  std::vector<Tail> tails;
  uint64_t frames = 0;
  client::Shape shape;
  NumberType type;  // One that the daemon has.
  ScanMetadata metadata;
  ScanStructure structure;
  std::vector<std::vector<uint8_t>> image_keys;  // ReadImageKeys() of each location.
  std::vector<std::string> remarks;

  // Adds the scan's datasets to `catalog`, which must outlive the layout. The files of a module are
  // `one_acquisition`.
  static absl::StatusOr<ScanLayout> Open(const ScanRequest& request, bool one_acquisition,
                                         Catalog& catalog);

  FramePlace Locate(uint64_t frame) const;
  std::optional<FrameOrigin> Origin(uint64_t frame) const;
  uint8_t ImageKey(uint64_t frame) const;
};

// What a user should hear about a scan before it is integrated.
struct ScanSurvey {
  std::vector<std::string> remarks;  // As in ScanReader.
  std::vector<uint8_t> gaps;         // Likewise.
  bool decodes = false;              // Likewise.
};

// Follows each selected frame to its dataset. It reads neither pixels nor chunk indexes.
ScanSurvey Survey(const ScanLayout& layout, const FrameSelection& selection);

// Refuses a selection with frames that are not of the sample, by ScanLayout::image_keys.
absl::Status CheckImageKeys(const ScanLayout& layout, const FrameSelection& selection);

}  // namespace powderd::formats
