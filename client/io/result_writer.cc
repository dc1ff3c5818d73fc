#include "client/io/result_writer.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/io/nexus_sink.h"
#include "client/io/result_sink.h"
#include "client/io/text_sink.h"
#include "kernels/base/status_macros.h"

namespace powderd::io {
namespace {

// Rows wait until there are enough for large writes, but not for long.
constexpr size_t kWriteBytes = size_t{4} << 20;
constexpr std::chrono::milliseconds kLongestWait(100);
constexpr size_t kMaxQueuedBytes = size_t{64} << 20;
// Keeps a wild frame number from filling the disk.
constexpr uint64_t kMaxGrowingFrames = uint64_t{1} << 30;

constexpr std::pair<const char*, OutputFormat> kEndings[] = {
    {".h5", OutputFormat::kNexus},    {".hdf5", OutputFormat::kNexus},
    {".hdf", OutputFormat::kNexus},   {".nxs", OutputFormat::kNexus},
    {".nx", OutputFormat::kNexus},    {".nx5", OutputFormat::kNexus},
    {".nexus", OutputFormat::kNexus}, {".xy", OutputFormat::kXy},
    {".xye", OutputFormat::kXye},     {".qye", OutputFormat::kQye},
    {".dat", OutputFormat::kDat}};

std::optional<OutputFormat> FindFormat(const std::string& path) {
  for (const auto& [ending, format] : kEndings) {
    if (absl::EndsWithIgnoreCase(path, ending)) return format;
  }
  return std::nullopt;
}

class QueuedWriter final : public ResultWriter {
 public:
  QueuedWriter(std::string path, std::unique_ptr<const ResultDescription> description,
               std::unique_ptr<ResultSink> sink)
      : path_(std::move(path)),
        description_(std::move(description)),
        sink_(std::move(sink)),
        resumed_(sink_->resumed()),
        name_(sink_->name()),
        thread_([this] { Work(); }) {}
  ~QueuedWriter() override { Suspend(); }

  FrameCounts resumed() const override { return resumed_; }
  std::string name() const override { return name_; }
  std::string warning() const override { return sink_->warning(); }

  absl::Status Append(client::Results results, std::vector<FrameTimes> times) override {
    Batch batch{.results = std::move(results), .times = std::move(times)};
    POWDERD_RETURN_IF_ERROR(Named(Check(batch)));
    const size_t bytes = BytesOf(batch.results);
    std::unique_lock lock(mutex_);
    room_.wait(lock, [&] { return queued_bytes_ < kMaxQueuedBytes || closed_ || !status_.ok(); });
    POWDERD_RETURN_IF_ERROR(status_);
    if (closed_) return Named(absl::FailedPreconditionError("it is closed"));
    queue_.push_back(std::move(batch));
    queued_bytes_ += bytes;
    if (queue_.size() == 1 || queued_bytes_ >= kWriteBytes) work_.notify_one();
    return absl::OkStatus();
  }

  absl::Status Commit(uint64_t frames) override {
    const std::lock_guard ending(end_mutex_);
    if (ended_) return Named(absl::FailedPreconditionError("it is closed"));
    if (frames > kMaxGrowingFrames) {
      return Named(absl::OutOfRangeError(absl::StrCat(frames, " frames are too many")));
    }
    POWDERD_RETURN_IF_ERROR(Drain());
    POWDERD_RETURN_IF_ERROR(Named(sink_->Commit(frames)));
    ended_ = true;
    return absl::OkStatus();
  }

  std::string Suspend() override {
    const std::lock_guard ending(end_mutex_);
    if (!std::exchange(ended_, true)) {
      Drain().IgnoreError();
      unfinished_ = sink_->Suspend();
    }
    return unfinished_;
  }

 private:
  struct Batch {
    client::Results results;
    std::vector<FrameTimes> times;
  };

  absl::Status Named(const absl::Status& status) const {
    return status.ok() ? status : Annotate(status, "cannot write " + path_);
  }

  static size_t BytesOf(const client::Results& results) {
    size_t bytes = sizeof(Batch) + results.rows.size() * (sizeof(client::Row) + sizeof(RowView));
    for (const client::FrameError& error : results.errors) {
      bytes += sizeof(error) + error.message.size();
    }
    for (const client::Patterns& patterns : results.patterns) {
      for (const client::ResultArray& array : patterns.arrays) {
        bytes += array.float32().size_bytes() + array.float64().size_bytes();
      }
    }
    return bytes;
  }

  // The frame's position in the stream.
  uint64_t PositionOf(uint64_t id) const {
    return (id - description_->first_frame) / description_->frame_step;
  }

  bool HasFrame(uint64_t id) const {
    return id >= description_->first_frame && description_->FrameId(PositionOf(id)) == id &&
           PositionOf(id) < (description_->growing ? kMaxGrowingFrames : description_->frames);
  }

  absl::Status Check(const Batch& batch) const {
    const client::Results& results = batch.results;
    const uint32_t merge = description_->merge;
    for (const client::Row& row : results.rows) {
      if (!HasFrame(row.frame_id) || PositionOf(row.frame_id) % merge != 0) {
        return absl::OutOfRangeError(absl::StrCat("it has no row for frame ", row.frame_id));
      }
    }
    if (!batch.times.empty() && batch.times.size() != results.rows.size()) {
      return absl::InternalError("the times do not fit the rows");
    }
    const auto misplaced = [&](const client::FrameError& error) {
      return error.row >= results.rows.size() ||
             (merge > 1 && PositionOf(error.frame_id) / merge !=
                               PositionOf(results.rows[error.row].frame_id) / merge);
    };
    if (!std::ranges::is_sorted(results.errors, {}, &client::FrameError::row) ||
        std::ranges::any_of(results.errors, misplaced)) {
      return absl::InternalError("the failed frames do not fit the rows");
    }
    const auto good = [](const client::Row& row) {
      return row.status == client::FrameStatus::kGood;
    };
    if (std::ranges::any_of(results.rows, good) && !HasPatterns(results)) {
      return absl::InternalError("the results lack an array");
    }
    return absl::OkStatus();
  }

  bool HasPatterns(const client::Results& results) const {
    const size_t rows = results.rows.size();
    if (results.patterns.size() != description_->geometries.size()) return false;
    for (size_t g = 0; g < results.patterns.size(); ++g) {
      if (results.patterns[g].invalid_pixels.size() != rows) return false;
      for (const client::Quantity quantity : description_->outputs) {
        const client::ResultArray* array = results.patterns[g].Find(quantity);
        if (array == nullptr || array->size() != rows * description_->geometries[g].bins()) {
          return false;
        }
      }
    }
    return true;
  }

  absl::Status Write(const std::deque<Batch>& batches) {
    std::vector<RowView> rows;
    for (const Batch& batch : batches) {
      for (size_t i = 0; i < batch.results.rows.size(); ++i) {
        rows.push_back(
            {.position = PositionOf(batch.results.rows[i].frame_id) / description_->merge,
             .arrival = rows.size(),
             .results = &batch.results,
             .index = i,
             .times = batch.times.empty() ? FrameTimes{} : batch.times[i]});
      }
    }
    return rows.empty() ? absl::OkStatus() : Named(sink_->Write(rows));
  }

  void Work() {
    std::unique_lock lock(mutex_);
    while (status_.ok()) {
      work_.wait(lock, [this] { return closed_ || !queue_.empty(); });
      if (queue_.empty()) return;
      work_.wait_for(lock, kLongestWait,
                     [this] { return closed_ || queued_bytes_ >= kWriteBytes; });
      std::deque<Batch> batches = std::exchange(queue_, {});
      queued_bytes_ = 0;
      room_.notify_all();
      lock.unlock();
      const absl::Status status = Write(batches);
      batches.clear();
      lock.lock();
      status_ = status;
    }
    room_.notify_all();
  }

  // Writes what is queued, and ends the thread.
  absl::Status Drain() {
    {
      const std::lock_guard lock(mutex_);
      closed_ = true;
    }
    work_.notify_one();
    room_.notify_all();
    if (thread_.joinable()) thread_.join();
    return status_;
  }

  const std::string path_;
  const std::unique_ptr<const ResultDescription> description_;
  const std::unique_ptr<ResultSink> sink_;
  const FrameCounts resumed_;
  const std::string name_;

  std::mutex end_mutex_;
  bool ended_ = false;
  std::string unfinished_;

  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable room_;
  std::deque<Batch> queue_;
  size_t queued_bytes_ = 0;
  bool closed_ = false;
  absl::Status status_;
  std::thread thread_;
};

}  // namespace

OutputFormat FormatOf(const std::string& path) {
  return FindFormat(path).value_or(OutputFormat::kNexus);
}

absl::Status CheckEnding(const std::string& path) {
  if (FindFormat(path) || !std::filesystem::path(path).has_extension()) return absl::OkStatus();
  std::string nexus;
  std::string text;
  for (const auto& [ending, format] : kEndings) {
    absl::StrAppend(format == OutputFormat::kNexus ? &nexus : &text, " ", ending);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      path, " has an unknown ending; those for NeXus are", nexus, ", and those for text", text));
}

std::string UnitOf(OutputFormat format) {
  if (format == OutputFormat::kQye) return "q_A^-1";
  return format == OutputFormat::kXy || format == OutputFormat::kXye ? "2th_deg" : "";
}

absl::Status CheckUnit(const std::string& path, const std::string& unit) {
  const std::string assumed = UnitOf(FormatOf(path));
  if (assumed.empty() || assumed == unit) return absl::OkStatus();
  const char* ending = unit == UnitOf(OutputFormat::kQye)   ? ".qye"
                       : unit == UnitOf(OutputFormat::kXye) ? ".xye"
                                                            : ".dat";
  return absl::InvalidArgumentError(
      absl::StrCat("other programs take the axis of ", path, " for ", assumed, ", but it is ",
                   unit.empty() ? "without a unit" : unit, "; name a ", ending, " file"));
}

absl::Status CheckOutput(const Output& output) {
  return FormatOf(output.path) == OutputFormat::kNexus ? CheckNexusOutput(output)
                                                       : CheckTextOutput(output);
}

absl::StatusOr<std::unique_ptr<ResultWriter>> ResultWriter::Open(const Output& output,
                                                                 ResultDescription description) {
  POWDERD_RETURN_IF_ERROR(CheckOutput(output));
  if (description.growing) description.frames = 0;
  auto held = std::make_unique<const ResultDescription>(std::move(description));
  POWDERD_ASSIGN_OR_RETURN(std::unique_ptr<ResultSink> sink,
                           FormatOf(output.path) == OutputFormat::kNexus
                               ? OpenNexusSink(output, *held)
                               : OpenTextSink(output, *held));
  return std::make_unique<QueuedWriter>(output.path, std::move(held), std::move(sink));
}

}  // namespace powderd::io
