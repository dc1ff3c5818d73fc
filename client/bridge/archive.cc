#include "client/bridge/archive.h"

#include <algorithm>
#include <chrono>
#include <exception>

#include "client/bridge/file_names.h"
#include "client/formats/result/result_file.h"
#include "client/job/terminal.h"
#include "kernels/base/status_macros.h"

namespace powderd::bridge {
namespace {

// Rows wait until there are enough for a large write, but not for long.
constexpr size_t kWriteBytes = size_t{4} << 20;
constexpr std::chrono::milliseconds kLongestWait(100);
constexpr size_t kMaxWriteBytes = size_t{64} << 20;
constexpr std::chrono::milliseconds kRetryInterval(200);
constexpr size_t kMaxUnfinished = 32;

}  // namespace

struct Archive::File {
  // For its thread alone.
  dectris::SeriesId series{};
  formats::ResultDescription description{};
  std::unique_ptr<formats::ResultFile> sink{};
  uint64_t good_frames = 0;

  std::deque<formats::RowBatch> queue{};
  uint64_t bytes = 0;                // Of those, and of the rows that are being written.
  std::optional<uint64_t> frames{};  // Once it is closed.
  Report report{};
  bool refused = false;  // By the disk, at the last try.
  bool failed = false;   // For good.
  bool taken = false;    // By a thread.
  bool done = false;
};

Archive::Archive(std::string folder, uint64_t row_bytes, Metrics& metrics)
    : folder_(std::move(folder)), row_bytes_(row_bytes), metrics_(metrics) {}

Archive::~Archive() = default;

size_t Archive::Unfinished() const { return std::ranges::count(files_, false, &File::done); }

Archive::File& Archive::Open(const dectris::SeriesId& series,
                             formats::ResultDescription description) {
  Lock lock(mutex_);
  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return Unfinished() < kMaxUnfinished;
  });
  files_.remove_if([](const File& file) { return file.done; });
  if (threads_.size() == files_.size())
    threads_.emplace_back(std::bind_front(&Archive::Serve, this));
  File& file = files_.emplace_back(File{.series = series, .description = std::move(description)});
  changed_.notify_all();
  return file;
}

void Archive::Append(File& file, formats::RowBatch rows) {
  const size_t bytes = rows.bytes();
  Lock lock(mutex_);
  changed_.wait(lock, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return file.bytes == 0 || waiting_bytes_ + bytes <= row_bytes_;
  });
  if (file.failed) return;
  file.queue.push_back(std::move(rows));
  file.bytes += bytes;
  waiting_bytes_ += bytes;
  metrics_.unwritten_bytes.Set(static_cast<double>(waiting_bytes_));
  if (file.queue.size() == 1 || file.bytes >= kWriteBytes) changed_.notify_all();
}

void Archive::Close(File& file, uint64_t frames, Report report) {
  Lock lock(mutex_);
  file.frames = frames;
  file.report = std::move(report);
  changed_.notify_all();
  changed_.wait(lock, [&] { return file.done || file.refused; });
}

void Archive::AwaitFiles() {
  Lock lock(mutex_);
  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return Unfinished() == 0; });
}

void Archive::Abandon() {
  const Lock lock(mutex_);
  abandoned_ = true;
  changed_.notify_all();
}

bool Archive::gave_up() const {
  const Lock lock(mutex_);
  return gave_up_;
}

absl::Status Archive::Persist(File& file, absl::FunctionRef<absl::Status()> step) {
  while (true) {
    absl::Status status;
    try {
      status = step();
    } catch (const std::exception& error) {
      status = absl::ResourceExhaustedError(error.what());
    }
    const bool refused = !status.ok() && !absl::IsInternal(status);  // Rows that do not fit.
    // Only this thread changes `file.refused`.
    if (refused && !file.refused) {
      Warn("series ", file.series.number, ": its rows wait for the disk: ", status.message());
    } else if (status.ok() && file.refused) {
      Note("series ", file.series.number, ": the disk takes its rows again");
    }
    Lock lock(mutex_);
    if (std::exchange(file.refused, refused && !abandoned_) != file.refused) {
      metrics_.waiting_files.Set(
          static_cast<double>(std::ranges::count(files_, true, &File::refused)));
      changed_.notify_all();
    }
    gave_up_ = gave_up_ || (refused && abandoned_);
    if (!file.refused) return status;
    changed_.wait_for(lock, kRetryInterval,
                      [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return abandoned_; });
  }
}

std::vector<formats::RowBatch> Archive::TakeRows(File& file) {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return file.frames || !file.queue.empty(); });
  changed_.wait_for(lock, kLongestWait, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return file.frames || file.bytes >= kWriteBytes || waiting_bytes_ >= row_bytes_ / 2;
  });
  std::vector<formats::RowBatch> batches;
  for (size_t bytes = 0; !file.queue.empty() && bytes < kMaxWriteBytes; file.queue.pop_front()) {
    bytes += batches.emplace_back(std::move(file.queue.front())).bytes();
  }
  return batches;
}

void Archive::Release(File& file, uint64_t bytes) {
  file.bytes -= bytes;
  waiting_bytes_ -= bytes;
  metrics_.unwritten_bytes.Set(static_cast<double>(waiting_bytes_));
  changed_.notify_all();
}

absl::Status Archive::WriteWhole(File& file) {
  POWDERD_RETURN_IF_ERROR(Persist(file, [&] {
    const formats::Output output{.path = FreePath(folder_, file.series, ".h5")};
    POWDERD_RETURN_IF_ERROR(formats::CheckNexusOutput(output));
    POWDERD_ASSIGN_OR_RETURN(file.sink, formats::OpenNexusFile(output, file.description));
    return absl::OkStatus();
  }));
  const auto persist = [&](absl::FunctionRef<absl::Status()> step) {
    return Persist(file, [&] { return Annotate(step(), "cannot write " + file.sink->name()); });
  };
  for (std::vector<formats::RowBatch> batches; !(batches = TakeRows(file)).empty();
       batches.clear()) {
    POWDERD_RETURN_IF_ERROR(
        persist([&] { return formats::WriteRows(batches, file.description, *file.sink); }));
    uint64_t frames = 0;
    uint64_t bytes = 0;
    for (const formats::RowBatch& batch : batches) {
      for (const client::Row& row : batch.results.rows) frames += row.good_frames;
      bytes += batch.bytes();
    }
    file.good_frames += frames;
    metrics_.done.Increment(static_cast<double>(frames));
    const Lock lock(mutex_);
    Release(file, bytes);
  }
  return persist([&] {
    absl::Status status = file.sink->Commit(file.frames.value_or(0));
    if (!absl::IsNotFound(status) && !absl::IsAlreadyExists(status)) return status;
    // Someone has moved the folder, or taken the name.
    file.sink->Redirect(FreePath(folder_, file.series, ".h5"));
    return file.sink->Commit(file.frames.value_or(0));
  });
}

void Archive::Serve(const std::stop_token& stop) {
  while (true) {
    Lock lock(mutex_);
    const auto next = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return std::ranges::find(files_, false, &File::taken);
    };
    if (!changed_.wait(lock, stop, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
          return next() != files_.end();
        }))
      return;
    File& file = *next();
    file.taken = true;
    lock.unlock();
    Work(file);
  }
}

void Archive::Work(File& file) {
  const absl::Status status = WriteWhole(file);
  Outcome outcome{.path = absl::UnknownError(""), .good_frames = file.good_frames};
  if (status.ok()) {
    outcome.path = file.sink->name();
  } else {
    const std::string left = file.sink == nullptr ? "" : file.sink->Suspend();
    outcome.path = absl::Status(status.code(),
                                absl::StrCat(status.message(), left.empty() ? "" : "; see ", left));
  }
  file.sink.reset();
  Lock lock(mutex_);
  file.failed = !status.ok();
  file.queue.clear();
  Release(file, file.bytes);
  changed_.wait(lock, [&] { return file.frames.has_value(); });
  lock.unlock();
  file.report(outcome);
  lock.lock();
  file.done = true;
  changed_.notify_all();
}

}  // namespace powderd::bridge
