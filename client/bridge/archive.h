// The result files that the bridge is writing. Rows that the disk refuses wait until it takes them.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/bridge/metrics.h"
#include "client/formats/dectris/message.h"
#include "client/formats/result/result_file.h"
#include "kernels/base/mutex.h"

namespace powderd::bridge {

// Each open file has a thread, so that one which waits for the disk holds up no other series.
// Thread-safe. `metrics` must outlive it.
class Archive {
 public:
  struct Outcome {
    absl::StatusOr<std::string> path;
    uint64_t good_frames = 0;  // Those whose rows are on disk.
  };
  using Report = std::function<void(const Outcome&)>;
  struct File;

  // The rows that wait may take `row_bytes` together.
  Archive(std::string folder, uint64_t row_bytes, Metrics& metrics);
  // The files must all be done.
  ~Archive();

  // Starts a growing file, under a name that is free. Waits while too many are unfinished.
  File& Open(const dectris::SeriesId& series, formats::ResultDescription description);
  // Waits while too many rows do.
  void Append(File& file, formats::RowBatch rows);
  // Gives the file at least `frames` frames, and its name. Returns once it has called `report`, on
  // another thread, or while the disk refuses the file. `file` is then no longer the caller's.
  void Close(File& file, uint64_t frames, Report report);
  void AwaitFiles();

  // From now on, a file that the disk refuses is left unfinished.
  void Abandon();
  // Whether that has happened.
  bool gave_up() const;

 private:
  void Serve(const std::stop_token& stop);
  void Work(File& file);
  absl::Status WriteWhole(File& file);
  // The next rows to write, which still count as waiting. None if the file is closed.
  std::vector<formats::RowBatch> TakeRows(File& file);
  // Tries `step` until it succeeds, or cannot.
  absl::Status Persist(File& file, absl::FunctionRef<absl::Status()> step);
  void Release(File& file, uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  size_t Unfinished() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string folder_;
  const uint64_t row_bytes_;
  Metrics& metrics_;

  mutable Mutex mutex_;  // Also for what the files share with their callers.
  std::condition_variable_any changed_;
  std::list<File> files_ ABSL_GUARDED_BY(mutex_);
  uint64_t waiting_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool abandoned_ ABSL_GUARDED_BY(mutex_) = false;
  bool gave_up_ ABSL_GUARDED_BY(mutex_) = false;
  // They stay for later files, since each new one would keep memory in another of glibc's heaps.
  std::vector<std::jthread> threads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace powderd::bridge
