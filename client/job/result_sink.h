// Where the results of an integration go.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/result/result_writer.h"
#include "client/job/blank_rows.h"
#include "client/job/interrupt.h"
#include "client/job/options.h"
#include "kernels/base/mutex.h"

namespace powderd::job {

// Its methods are called in this order, one at a time, on any thread.
class ResultSink {
 public:
  virtual ~ResultSink() = default;

  // Refuses what it can before there is a daemon. `inputs` are the files that the job reads.
  virtual absl::Status Check(const std::vector<std::string>& /*inputs*/) {
    return absl::OkStatus();
  }
  // Returns the first frames, which an earlier run has stored.
  virtual absl::StatusOr<formats::FrameCounts> Open(formats::ResultDescription description) = 0;
  virtual absl::Status Append(formats::RowBatch batch) = 0;
  virtual absl::Status Commit() = 0;
};

// Makes an input error of the refusal of an output, unless that is that its name is taken.
absl::Status AsOutputRefusal(const absl::Status& status);

// The NeXus file or text files that the options name. An unfinished result is left fit for
// --resume, also after Ctrl-C.
class FileSink final : public ResultSink {
 public:
  FileSink(const Options& options, Say say);
  ~FileSink() override;

  absl::Status Check(const std::vector<std::string>& inputs) override;
  absl::StatusOr<formats::FrameCounts> Open(formats::ResultDescription description) override;
  absl::Status Append(formats::RowBatch batch) override;
  absl::Status Commit() override;

  // Of the file or files, once it is open.
  std::string name() const { return writer_->name(); }

 private:
  void Suspend();

  formats::Output output_;
  const Say say_;
  BlankRows blank_rows_;
  Mutex mutex_;  // An interrupt waits for the writer to open.
  bool suspended_ ABSL_GUARDED_BY(mutex_) = false;
  std::unique_ptr<formats::ResultWriter> writer_;
  std::optional<OnInterrupt> on_interrupt_;
};

}  // namespace powderd::job
