// Reads masks, darks and flats. Formats are recognised by content. Thread-safe.
//
// image/ has a parser for each format of image (image_page.h), and leaves HDF5 to hdf5/.
//
// Each function adds to `files`, if given, the files that it read from: links can lead to others.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_range.h"
#include "client/formats/image/image_formats.h"
#include "client/formats/location.h"
#include "powderd/types.h"

namespace powderd::formats {

class Array;
class Catalog;

bool IsHdf5(const std::string& file);

// A location whose dataset may end in a Python slice of its frames: `/data[3]`, `/data[:10,...]`,
// or just `[3]`.
struct SlicedLocation {
  Location whole{};
  std::string slice{};  // Of the first axis, as --frames takes it. Empty without one.
  FrameRange frames{};

  // A dataset that has that very name is not sliced. Refuses a slice of rows or columns.
  static absl::StatusOr<SlicedLocation> Of(const Location& location);
};

// Refuses a slice in the names of a scan, whose frames `flag` selects.
absl::Status RefuseSlices(std::span<const Location> scan, const char* flag);

// Whether a dataset of this name is a detector's pixel_mask or pixel_mask_N.
bool IsPixelMaskName(const std::string& name);

// Whether this value of such a mask rejects its pixel. The upper 16 of its bits are only tags.
bool Rejects(double value);

// Reads one image of any numeric type from HDF5 or a format of image_formats.h. The mask is 1
// wherever the image is not 0, or a pixel_mask rejects. A file of Dioptas's, NAME.mask, holds the
// image upside down, and is turned over. A slice may pick one image of an HDF5 stack.
absl::StatusOr<client::Image<uint8_t>> ReadMask(const Location& location, const ImageLimit& limit,
                                                std::vector<std::string>* files = nullptr);

absl::StatusOr<client::Image<float>> ReadImage(const Location& location, const ImageLimit& limit,
                                               std::vector<std::string>* files = nullptr);

struct Flat {
  client::Image<float> image;
  bool multiplies = false;  // It is a Dectris detector's own. Frames are divided by any other.
};

absl::StatusOr<Flat> ReadFlat(const Location& location, const ImageLimit& limit,
                              std::vector<std::string>* files = nullptr);

// Whether the dataset of this name is a Dectris detector's own flat.
bool Multiplies(const Location& flat);

// An HDF5 dataset as layers, each of which is an image or a single number.
class LayeredField {
 public:
  // The layers are images if the last two axes are `frames`.
  static absl::StatusOr<LayeredField> Open(const Location& location, client::Shape frames,
                                           std::vector<std::string>* files = nullptr);

  bool has_images() const { return has_images_; }
  uint64_t layers() const { return layers_; }
  // "4 x 64 x 80".
  std::string shape() const;
  // One thread at a time, for this field and its copies.
  absl::StatusOr<std::vector<double>> Read(uint64_t layer) const;
  // The same for a pixel_mask that has images: 1 for each pixel that it rejects.
  absl::StatusOr<std::vector<uint8_t>> ReadRejected(uint64_t layer) const;

 private:
  std::shared_ptr<Catalog> catalog_;
  Array* array_ = nullptr;
  bool has_images_ = false;
  uint64_t layers_ = 0;
};

}  // namespace powderd::formats
