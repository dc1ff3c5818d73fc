// A virtual dataset. HDF5 never reads it: it would give the fill value for whatever is absent.
#pragma once

#include <cstdint>
#include <vector>

#include "client/io/array.h"
#include "client/io/virtual_mapping.h"

namespace powderd::io {

// A frame that is one whole frame of a source is located there. Any other, such as one of several
// modules, is put together from the sources' pixels. Where mappings overlap, the last one counts.
// Its own type plays no part, since HDF5 would clip the pixels to it.
class VirtualArray final : public Array {
 public:
  struct Source {
    VirtualMapping mapping;
    Array* array = nullptr;
  };

  // `dataset` holds numbers. The caller holds an Hdf5Lock.
  VirtualArray(const Object& dataset, std::vector<Source> sources);

  FramePlace Locate(uint64_t frame) override;
  absl::Status Read(const Box& box, NumberType type, void* values) override;
  absl::Status ReadFrames(const Box& box, NumberType type, void* values) override;
  std::vector<Array*> sources() const override;
  std::vector<uint8_t> gaps() const override { return gaps_; }

  // The lost sources with which it would have grown. Nothing tells by how much.
  const std::vector<Array*>& lost_ends() const { return lost_ends_; }

 private:
  // Frames to which a source contributes.
  struct Extent {
    FrameInterval frames;
    uint64_t source_first = 0;  // If `whole`, the source's frame that is `frames.first`.
    uint64_t reach = 0;         // The largest `frames.end` of this and all earlier extents.
    uint32_t source = 0;
    bool whole = false;
  };

  void ChooseValueType();
  bool AddWholeFrames(uint32_t source);
  void FindGaps();
  template <typename Visit>
  void ForEachExtent(FrameInterval frames, Visit visit) const;
  absl::Status Compose(const Box& box, bool allow_gaps, NumberType type, void* values);

  std::vector<Source> sources_;
  std::vector<Array*> lost_ends_;
  std::vector<Extent> extents_;  // By first frame.
  std::vector<uint8_t> gaps_;
  double fill_ = 0;
};

}  // namespace powderd::io
