#include "client/job/result_sink.h"

#include <utility>

#include "client/job/frame_source.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {

absl::Status AsOutputRefusal(const absl::Status& status) {
  return absl::IsAlreadyExists(status) ? status : AsInputError(status);
}

FileSink::FileSink(const Options& options, Say say)
    : output_{.path = options.output, .overwrite = options.force, .resume = options.resume},
      say_(std::move(say)),
      blank_rows_(options, say_) {}

FileSink::~FileSink() { Suspend(); }

absl::Status FileSink::Check(const std::vector<std::string>& inputs) {
  output_.inputs = inputs;
  return AsOutputRefusal(formats::CheckOutput(output_));
}

absl::StatusOr<formats::FrameCounts> FileSink::Open(formats::ResultDescription description) {
  // That of a registered geometry is known only now. The writer refuses what is no single pattern.
  if (const auto& all = description.geometries; all.size() == 1 && !all[0].azimuthal) {
    const absl::Status status = formats::CheckUnit(output_.path, all[0].radial.unit);
    if (!status.ok()) return UsageError(status.message());
  }
  blank_rows_.Open(description);
  on_interrupt_.emplace([this] { Suspend(); });
  const Lock lock(mutex_);
  if (suspended_) return absl::CancelledError("interrupted");
  auto opened = formats::ResultWriter::Open(output_, std::move(description));
  POWDERD_RETURN_IF_ERROR(AsOutputRefusal(opened.status()));
  writer_ = *std::move(opened);
  return writer_->resumed();
}

absl::Status FileSink::Append(formats::RowBatch batch) {
  blank_rows_.Check(batch.results);
  return writer_->Append(std::move(batch));
}

absl::Status FileSink::Commit() {
  POWDERD_RETURN_IF_ERROR(writer_->Commit());
  if (!writer_->warning().empty()) say_("warning: " + writer_->warning());
  return absl::OkStatus();
}

void FileSink::Suspend() {
  const Lock lock(mutex_);
  if (std::exchange(suspended_, true) || !writer_) return;
  if (const std::string unfinished = writer_->Suspend(); !unfinished.empty()) {
    say_("note: what is done is kept in " + unfinished +
         "; the same command with --resume finishes it");
  }
}

}  // namespace powderd::job
