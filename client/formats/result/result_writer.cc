#include "client/formats/result/result_writer.h"

#include <chrono>
#include <condition_variable>
#include <thread>
#include <utility>
#include <vector>

#include "client/formats/result/result_file.h"
#include "kernels/base/mutex.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

// Rows wait until there are enough for large writes, but not for long.
constexpr size_t kWriteBytes = size_t{4} << 20;
constexpr std::chrono::milliseconds kLongestWait(100);
// As much again is being written. Rows that wait hold their part of the stream's ring.
constexpr size_t kMaxQueuedBytes = size_t{32} << 20;

class QueuedWriter final : public ResultWriter {
 public:
  QueuedWriter(std::string path, std::unique_ptr<const ResultDescription> description,
               std::unique_ptr<ResultFile> file)
      : path_(std::move(path)),
        description_(std::move(description)),
        file_(std::move(file)),
        resumed_(file_->resumed()),
        name_(file_->name()),
        thread_([this] { Work(); }) {}
  ~QueuedWriter() override { Suspend(); }

  FrameCounts resumed() const override { return resumed_; }
  std::string name() const override { return name_; }
  std::string warning() const override { return file_->warning(); }

  absl::Status Append(RowBatch batch) override {
    const size_t bytes = batch.bytes();
    Lock lock(mutex_);
    while (queued_bytes_ >= kMaxQueuedBytes && !closed_ && status_.ok()) room_.wait(lock);
    POWDERD_RETURN_IF_ERROR(status_);
    if (closed_) return Named(absl::FailedPreconditionError("it is closed"));
    queue_.push_back(std::move(batch));
    queued_bytes_ += bytes;
    if (queue_.size() == 1 || queued_bytes_ >= kWriteBytes) work_.notify_one();
    return absl::OkStatus();
  }

  absl::Status Commit() override {
    const Lock ending(end_mutex_);
    if (ended_) return Named(absl::FailedPreconditionError("it is closed"));
    POWDERD_RETURN_IF_ERROR(Drain());
    POWDERD_RETURN_IF_ERROR(Named(file_->Commit(description_->frames)));
    ended_ = true;
    return absl::OkStatus();
  }

  std::string Suspend() override {
    const Lock ending(end_mutex_);
    if (!std::exchange(ended_, true)) {
      Drain().IgnoreError();
      unfinished_ = file_->Suspend();
    }
    return unfinished_;
  }

 private:
  absl::Status Named(const absl::Status& status) const {
    return Annotate(status, "cannot write " + path_);
  }

  void Work() {
    Lock lock(mutex_);
    while (status_.ok()) {
      while (!closed_ && queue_.empty()) work_.wait(lock);
      if (queue_.empty()) return;
      work_.wait_for(lock, kLongestWait, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return closed_ || queued_bytes_ >= kWriteBytes;
      });
      std::vector<RowBatch> batches = std::exchange(queue_, {});
      queued_bytes_ = 0;
      room_.notify_all();
      lock.unlock();
      const absl::Status status = Named(WriteRows(batches, *description_, *file_));
      batches.clear();
      lock.lock();
      status_ = status;
    }
    room_.notify_all();
  }

  // Writes what is queued, and ends the thread.
  absl::Status Drain() ABSL_EXCLUSIVE_LOCKS_REQUIRED(end_mutex_) {
    Lock lock(mutex_);
    closed_ = true;
    work_.notify_one();
    room_.notify_all();
    lock.unlock();
    if (thread_.joinable()) thread_.join();
    lock.lock();
    return status_;
  }

  const std::string path_;
  const std::unique_ptr<const ResultDescription> description_;
  const std::unique_ptr<ResultFile> file_;
  const FrameCounts resumed_;
  const std::string name_;

  Mutex end_mutex_;
  bool ended_ ABSL_GUARDED_BY(end_mutex_) = false;
  std::string unfinished_ ABSL_GUARDED_BY(end_mutex_);

  Mutex mutex_;
  std::condition_variable work_;
  std::condition_variable room_;
  std::vector<RowBatch> queue_ ABSL_GUARDED_BY(mutex_);
  size_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace

void CutLists::Add(const client::Results& results) {
  const auto add = [](const auto& lists, Kind& cut) {
    for (size_t row = 0; lists && row < lists->found.size(); ++row) {
      cut.Add(lists->found[row], (*lists)[row].size());
    }
  };
  for (const client::Patterns& patterns : results.patterns) {
    add(patterns.pixels, pixels);
    add(patterns.peaks, peaks);
  }
}

absl::Status CheckOutput(const Output& output) {
  return FormatOf(output.path) == OutputFormat::kNexus ? CheckNexusOutput(output)
                                                       : CheckTextOutput(output);
}

absl::StatusOr<std::unique_ptr<ResultWriter>> ResultWriter::Open(const Output& output,
                                                                 ResultDescription description) {
  POWDERD_RETURN_IF_ERROR(CheckOutput(output));
  auto held = std::make_unique<const ResultDescription>(std::move(description));
  POWDERD_ASSIGN_OR_RETURN(std::unique_ptr<ResultFile> file,
                           FormatOf(output.path) == OutputFormat::kNexus
                               ? OpenNexusFile(output, *held)
                               : OpenTextFiles(output, *held));
  return std::make_unique<QueuedWriter>(output.path, std::move(held), std::move(file));
}

}  // namespace powderd::formats
