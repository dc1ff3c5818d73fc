// Merges frames by their numbers, in whatever order they come.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "client/cpp/stream/merger.h"
#include "client/formats/result/result_file.h"
#include "powderd/stream.h"

namespace powderd::bridge {

using formats::RowBatch;

// Group k is the frames from k * merge on. Memory is bounded: when too many groups wait for a
// frame, the first is closed without it. Not thread-safe.
class Groups {
 public:
  // `options` describes the merged rows. The open groups take about `most_bytes` at most.
  Groups(const client::StreamOptions& options, const std::vector<client::Geometry>& geometries,
         uint64_t most_bytes);

  // False for a frame whose group has been closed without it.
  bool Takes(uint64_t frame) const;
  // Adds one row of a stream of Merger::SingleFrames(), and appends the groups that this closes to
  // `closed`.
  void Add(const RowBatch& frames, size_t row, std::vector<RowBatch>& closed);
  // Closes the rest. The series has no frame from `end` on.
  void Flush(uint64_t end, std::vector<RowBatch>& closed);

 private:
  struct Group {
    client::internal::Merger merger;
    std::vector<uint64_t> frames{};
    formats::FrameTimes times{};
  };

  // Gives the group its absent frames as missing ones.
  RowBatch CloseFirst(uint64_t end);

  const client::StreamOptions options_;
  const std::vector<client::Geometry> geometries_;
  std::vector<size_t> bins_;
  size_t most_open_ = 0;
  std::map<uint64_t, Group> open_;  // By their first frame.
  uint64_t closed_below_ = 0;
};

}  // namespace powderd::bridge
