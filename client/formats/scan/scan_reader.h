// Reads the frames of a scan, undecoded wherever the daemon can take them so.
//
// scan/ opens a scan in steps. scan_names.h finds its files. For each HDF5 file, scan_choice.h
// picks the dataset, scan_images.h lists its images with those that it lacks, and file_fields.h
// reads what the groups around them say. scan_layout.h joins the files. The reader then hands out
// chunks as they are stored, or else frames that frame_blocks.h decodes. Image files go through
// image_survey.h to the reader of image_scan.h. module_scan.h puts the scans of modules together.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/formats/frame_range.h"
#include "client/formats/header_entry.h"
#include "client/formats/location.h"
#include "client/formats/scan/scan_metadata.h"
#include "powderd/types.h"

namespace powderd::formats {

struct ScanRequest {
  // Files, folders and patterns. Files are taken in natural order. Where an HDF5 file comes without
  // a dataset, it must hold only one scan.
  std::vector<Location> locations{};
  std::string channel{};  // Of 4-D data: a name, or a number from 0. May be empty if there is one.
  FrameRange frames{};
  std::optional<client::Shape> shape{};  // Of the geometry, if it has one. It picks among datasets.
  // So many frames from the first that is selected stay in the scan, even if they are of a long
  // missing tail. So do those before the stop of `frames`.
  uint64_t least_frames = 0;
  // Masks, darks and the like, which are no frames even if they lie among the scan's files.
  std::vector<Location> others{};
  bool any_image_key = false;  // Also take frames that NXtomo marks as darks or flats.
};

// Where a frame of the scan is in its file, whose tables by frame are in that order.
struct FrameOrigin {
  size_t location = 0;   // In ScanReader::locations().
  uint64_t image = 0;    // Along the first axis of that dataset, or through its data files.
  uint64_t channel = 0;  // Among the frames of that image.
};

// What the files say about how the frames lie.
struct ScanStructure {
  // The frames of each file or master. The data files of one series count as one.
  std::vector<uint64_t> files{};
  // The axes of a recorded mesh, slowest first; none has length 1. Empty, or at least two.
  std::vector<uint64_t> mesh{};
  uint64_t tail = 0;  // The frames of a long missing tail at the very end.
};

struct StoredFrame {
  // kMissing if the frame was never stored, and kBadChunk if it cannot be read. There are no bytes
  // then, and `problem` says why.
  client::FrameStatus status = client::FrameStatus::kGood;
  std::string problem{};
  // These four are as in client::Frame.
  client::Encoding encoding = client::Encoding::kRaw;
  uint32_t block_bytes = 0;
  uint32_t frames_in_chunk = 1;
  uint32_t index_in_chunk = 0;
  client::SharedBytes chunk{};  // Outlives the reader.
};

// Consecutive frames whose chunks have been found, but not yet read. It must not outlive its
// reader.
class FrameRun {
 public:
  virtual ~FrameRun() = default;

  virtual uint64_t frames() const = 0;
  // The size of the buffer that Read() needs.
  virtual size_t buffer_bytes() const = 0;
  // That, and the frames that are decoded here.
  virtual size_t bytes() const = 0;
  // Threads can read and decode runs side by side. Frames of one chunk share its bytes.
  virtual std::vector<StoredFrame> Read(const client::Buffer& buffer) && = 0;
};

// What a scan of image files has beside the pixels. Frames are those of the whole scan.
class ImageFiles {
 public:
  using Visitor = absl::FunctionRef<void(uint64_t frame, std::span<const HeaderEntry> header)>;

  virtual ~ImageFiles() = default;

  // The frame's file, as a place in ScanReader::files(), and its place among that file's frames.
  virtual std::pair<size_t, uint64_t> Source(uint64_t frame) const = 0;
  // In seconds: since 1970, taking a time without a zone for UTC. NaN unless the header has it.
  virtual double Time(uint64_t frame) const = 0;
  virtual double Exposure(uint64_t frame) const = 0;
  // Reads the headers of these frames, but for those that cannot be read. It calls `visit` on
  // several threads at once.
  virtual void VisitHeaders(const FrameSelection& frames, Visitor visit) const = 0;
};

class ScanReader;

// A part of each frame that lies in files of its own.
struct ScanModule {
  std::shared_ptr<ScanReader> scan;
  uint32_t row = 0;  // Of its first pixel.
  uint32_t column = 0;
};

// docs/scans.md says what a scan can be. Thread-safe.
class ScanReader {
 public:
  // Fails, naming the cause, for any scan whose true pixels it cannot give.
  static absl::StatusOr<std::unique_ptr<ScanReader>> Open(const ScanRequest& request);

  virtual ~ScanReader() = default;

  // In the order of their frames, with the datasets filled in.
  virtual const std::vector<Location>& locations() const = 0;
  const Location& location() const { return locations().front(); }
  // Every file that the scan consists of or refers to, present or not.
  virtual const std::vector<std::string>& files() const = 0;
  virtual const ScanMetadata& metadata() const = 0;
  // Null unless the scan is of image files. Those have one location and one FileFields for all.
  virtual const ImageFiles* images() const { return nullptr; }
  // Empty unless its frames are put together here. All have the scan's selection.
  virtual std::span<const ScanModule> modules() const { return {}; }
  virtual client::Shape shape() const = 0;
  virtual client::PixelType pixel_type() const = 0;

  // The frames of the whole scan, and the numbers of those that were asked for.
  virtual uint64_t total_frames() const = 0;
  virtual const FrameSelection& selection() const = 0;
  uint64_t frames() const { return selection().count; }
  // Missing frames that the selection would take, but that are only counted: the long tails of
  // series that were stopped early. They have no numbers.
  virtual uint64_t tail_frames() const = 0;
  virtual const ScanStructure& structure() const = 0;

  // Of a frame of the whole scan. Empty for one that was announced, but has no place in a file.
  virtual std::optional<FrameOrigin> Origin(uint64_t frame) const = 0;
  // NXtomo's image_key of such a frame, which is 0 for one of the sample.
  virtual uint8_t ImageKey(uint64_t /*frame*/) const { return 0; }

  // Empty, or 1 for each pixel that a virtual dataset takes from no source, such as those between
  // modules. Frames hold the fill value there, which nobody measured.
  virtual const std::vector<uint8_t>& gaps() const = 0;
  // Whether any selected frame is decoded here, by FrameRun::Read.
  virtual bool decodes() const = 0;
  // For the user: absent files, and data that is decoded here. Each starts with "note: " or
  // "warning: ".
  virtual const std::vector<std::string>& remarks() const = 0;

  // Reads frame selection()[place].
  StoredFrame Read(uint64_t place) { return ReadNumber(selection()[place]); }
  // Reads a frame of the whole scan, selected or not.
  virtual StoredFrame ReadNumber(uint64_t frame) = 0;
  // The fast way: takes the places from `first` on, until their chunks hold about `bytes`. That is
  // at least one, and none from `end` on. It is fastest when called in order.
  virtual std::unique_ptr<FrameRun> Plan(uint64_t first, uint64_t end, size_t bytes) = 0;
};

}  // namespace powderd::formats
