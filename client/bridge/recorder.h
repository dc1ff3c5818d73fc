// What becomes of the frames of one series: their counts, and their rows in its file.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "client/bridge/archive.h"
#include "client/bridge/groups.h"
#include "client/bridge/metrics.h"
#include "client/formats/dectris/message.h"

namespace powderd::bridge {

struct Counts {
  uint64_t done = 0;
  uint64_t failed = 0;
  uint64_t dropped = 0;

  uint64_t total() const { return done + failed + dropped; }
};

// Not thread-safe. The arguments must outlive it.
class Recorder {
 public:
  // Gets the file's path, and the counts, in which a frame is done only if its row is on disk.
  using Report = std::function<void(const absl::StatusOr<std::string>&, const Counts&)>;

  Recorder(dectris::SeriesId series, Archive& archive, Metrics& metrics)
      : series_(std::move(series)), archive_(archive), metrics_(metrics) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  // Finishes the file with the rows that it has, if Finish() has not.
  ~Recorder();

  // Frames may fail before this. The groups of `stream.merge` may take `group_bytes`.
  void Open(formats::ResultDescription description, const client::StreamOptions& stream,
            uint64_t group_bytes);

  // Takes single frames. With merging, they are as Groups wants them.
  void Add(RowBatch frames);
  void AddFailed(uint64_t frame, client::FrameStatus status, const std::string& message,
                 const formats::FrameTimes& times);

  // Gives the file `rows` frames. Reports as Archive::Close() does.
  void Finish(uint64_t rows, const Report& report);

  // The frames that it has had.
  uint64_t frames() const { return counts_.total(); }

 private:
  void Count(client::FrameStatus status);
  void Complain(const std::string& message);
  void Store(RowBatch frames);
  // Adds a row to its group, unless that is closed.
  void Merge(const RowBatch& frames, size_t row);

  const dectris::SeriesId series_;
  Archive& archive_;
  Metrics& metrics_;
  Counts counts_;  // As if the disk took every row.
  formats::CutLists cut_;
  int complaints_ = 0;

  Archive::File* file_ = nullptr;
  RowBatch early_;  // Failed before Open().
  uint64_t first_frame_ = 0;
  std::optional<Groups> groups_;
};

}  // namespace powderd::bridge
