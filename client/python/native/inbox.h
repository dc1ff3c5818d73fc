// What a job has for Python, until that takes it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "client/job/result_sink.h"
#include "client/python/native/rows.h"
#include "kernels/base/mutex.h"

namespace powderd::python {

// As a sink, it holds the job back while too much is not taken. Thread-safe.
class Inbox final : public job::ResultSink {
 public:
  // A line for the user, what the rows that follow are, or rows.
  using Event = std::variant<std::string, formats::ResultDescription, Rows>;

  absl::StatusOr<formats::FrameCounts> Open(formats::ResultDescription description) override;
  absl::Status Append(formats::RowBatch batch) override;
  absl::Status Commit() override { return absl::OkStatus(); }

  void Say(const std::string& line);
  // For a viewer: these rows take the place of those that wait.
  void Replace(const std::vector<client::Geometry>& geometries, client::Results results);
  void End(const absl::Status& outcome);
  // Makes Append() fail.
  void Close();

  // Each waits no longer than its `patience`, and returns whether it has come to pass.
  // It is no news until the rows that wait take `bytes`.
  bool AwaitNews(std::chrono::duration<double> patience, size_t bytes);
  bool AwaitEnd(std::chrono::duration<double> patience);
  std::vector<Event> Take();
  // Set once the job has ended, and all is taken.
  std::optional<absl::Status> outcome();

 private:
  void Add(Event event) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Add(formats::RowBatch batch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasNews() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  std::condition_variable changed_;
  std::vector<Event> events_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t awaited_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::string> viewed_ ABSL_GUARDED_BY(mutex_);  // The geometries' names.
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace powderd::python
