// Which value of a list belongs to which frame.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_range.h"
#include "client/formats/scan/scan_reader.h"

namespace powderd::formats {

using ListShape = std::vector<uint64_t>;

// What follows a name in brackets, as in NumPy: [1:], [0] or [:, 2]. Steps are positive.
class Slice {
 public:
  // Takes it off the end of `word`, if that has one.
  static absl::StatusOr<Slice> Take(std::string& word);

  const std::string& text() const { return text_; }  // With its brackets, or empty.

  // What is left of an array.
  struct View {
    ListShape whole{};
    std::vector<FrameSelection> axes{};
    ListShape shape{};
    std::optional<size_t> along{};  // The axis of the frames' dataset that NXdata gives it.

    // The place in the array of the view's value `index`. Both are in C order.
    uint64_t At(uint64_t index) const;
  };
  absl::StatusOr<View> Of(const ListShape& shape) const;

 private:
  struct Axis {
    FrameRange range;
    bool single = false;
  };

  std::string text_;
  std::vector<Axis> axes_;
};

// The first image that the numbers of a scan's files skip.
struct Gap {
  uint64_t frame = UINT64_MAX;  // The first after it.
  std::string advice{};         // For a list that may have a value for it.

  static Gap Of(const ScanReader& scan);
};

// The frames that a list is for: those of the whole scan, or of one of its locations.
class Scope {
 public:
  static constexpr uint64_t kNoValue = UINT64_MAX;

  static Scope Whole(const ScanReader& scan);
  static std::vector<Scope> OfLocations(const ScanReader& scan);

  // Whether a list of this shape has a value for each frame or image, selected or not, or for
  // each step along an axis of a mesh.
  bool Fits(const ListShape& shape) const {
    return ExactRule(shape).has_value() || !AxesLike(shape).empty();
  }
  const std::vector<uint64_t>& mesh() const { return scan_->structure().mesh; }
  // Those of a mesh in the frames' dataset that are as long as a flat list.
  std::vector<size_t> AxesLike(const ListShape& shape) const;
  // Whether it has rows and columns that the frames' dataset has not.
  bool IsGrid(const ListShape& shape) const;
  uint64_t stored_frames() const { return images_ * (all_channels_ ? channels_ : 1); }

  // For each of `frames`, the place of its value in the array of `view`, or kNoValue. A list of
  // another length is refused under its `name`, unless it is short and covers them, or `partial`
  // lets it be taken as far as it goes.
  absl::StatusOr<std::vector<uint64_t>> Places(const std::string& name, const Slice::View& view,
                                               const FrameSelection& frames, bool partial) const;

 private:
  enum class Rule : uint8_t { kByNumber, kByImage, kByStoredFrame, kByFile };

  explicit Scope(const ScanReader& scan) : scan_(&scan) {}

  std::optional<Rule> ExactRule(const ListShape& shape) const;
  uint64_t Index(Rule rule, uint64_t frame) const;
  absl::StatusOr<std::vector<uint64_t>> AlongAxis(const std::string& name, const Slice::View& view,
                                                  const FrameSelection& frames) const;
  absl::Status Refuse(const std::string& name, const ListShape& shape,
                      const FrameSelection& selected) const;

  const ScanReader* scan_;
  std::string file_;  // Empty for the whole scan.
  uint64_t first_ = 0;
  std::optional<uint64_t> frames_;  // With those that have no place in a file.
  uint64_t tail_ = 0;
  uint64_t images_ = 0;  // That have a place in a file.
  uint64_t channels_ = 1;
  bool all_channels_ = false;
  std::vector<uint64_t> images_before_;  // By location. Empty but for a whole scan in HDF5.
  std::vector<uint64_t> file_ends_;      // Likewise, the frames up to the end of each file.
  uint64_t files_ = 1;
};

}  // namespace powderd::formats
