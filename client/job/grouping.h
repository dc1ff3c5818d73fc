// Merges the frames that share a value, wherever they lie in the scan.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "client/cpp/stream/merger.h"
#include "client/formats/frame_range.h"
#include "client/formats/result/result_description.h"
#include "client/job/scan_values.h"

namespace powderd::job {

// By rising values of `metadata.group_by`, with texts in natural order and unknown values last.
formats::Grouping GroupFrames(const Metadata& metadata, const formats::FrameSelection& selection,
                              std::vector<std::string>& remarks);

// The places in the selection of the frames that are still to be done after the `first` in the
// order of the rows. They are in the scan's own order, which is the fastest to read, but in as many
// passes as it takes to bound the memory of unfinished groups.
std::vector<uint64_t> SendingOrder(const formats::Grouping& groups,
                                   const formats::FrameSelection& selection, uint64_t first,
                                   const std::vector<client::Geometry>& geometries);

// Not thread-safe.
class Grouper {
 public:
  // `options` are those of the rows. `description` has groups, and must outlive it. An earlier run
  // has done the `first` frames. `pooled` is as for a Merger.
  Grouper(client::StreamOptions options, const formats::ResultDescription& description,
          uint64_t first, bool pooled);

  // Takes the answers of Merger::SingleFrames(), and returns the rows that are next, if complete.
  std::vector<client::Results> Add(const client::Results& frames);

 private:
  struct Group {
    client::internal::Merger merger;
    uint64_t frames = 0;
  };

  const client::StreamOptions options_;
  const formats::ResultDescription& description_;
  const bool pooled_;
  std::vector<uint64_t> rows_;  // By place in the selection.
  std::map<uint64_t, Group> open_;
  uint64_t next_;
};

}  // namespace powderd::job
