// Makes, resumes and finishes a NeXus result file.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/formats/hdf5/dataspace.h"
#include "client/formats/hdf5/small_values.h"
#include "client/formats/result/job_record.h"
#include "client/formats/result/result_file.h"
#include "client/formats/result/result_store.h"
#include "client/formats/result/row_encoder.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

// A table of unsigned numbers, which must have so many `rows` if that is known.
template <typename T>
absl::StatusOr<std::vector<T>> ReadTable(const Object& file, const std::string& path,
                                         std::optional<uint64_t> rows) {
  const Handle dataset(H5Dopen2(file.id(), path.c_str(), H5P_DEFAULT));
  const uint64_t length = dataset.valid() ? Volume(DimensionsOf(dataset.id())) : UINT64_MAX;
  absl::Status damaged = absl::DataLossError(path + " cannot be read");
  if (rows ? length != *rows : length > kMaxGrowingFrames) return damaged;
  std::vector<T> values(length);
  const hid_t type = Hdf5Type({NumberType::kUnsigned, sizeof(T)});
  if (H5Dread(dataset.id(), type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()) < 0) return damaged;
  return values;
}

// Among the stream's first `rows`, whose `status` is as it is stored.
absl::StatusOr<CutLists> CountCut(const Object& file, const ResultDescription& description,
                                  std::span<const uint8_t> status, uint64_t rows) {
  CutLists cut;
  for (const ListKind kind : ListsOf(description)) {
    POWDERD_ASSIGN_OR_RETURN(const auto found,
                             ReadTable<uint32_t>(file, GroupOf(kind) + "/found", std::nullopt));
    POWDERD_ASSIGN_OR_RETURN(const auto listed,
                             ReadTable<uint32_t>(file, GroupOf(kind) + "/nnz", std::nullopt));
    for (uint64_t row = 0; row < std::min({status.size(), found.size(), listed.size()}); ++row) {
      if (description.StoredRow(row) >= rows || status[row] != 0) continue;
      (kind == ListKind::kPixels ? cut.pixels : cut.peaks).Add(found[row], listed[row]);
    }
  }
  return cut;
}

struct Stored {
  FrameCounts frames{};  // Those before the first row that is yet to be written.
  bool finished = false;
};

absl::StatusOr<Stored> CountStored(const Object& file, const ResultDescription& description) {
  const auto known = [&](uint64_t length) {
    return description.growing ? std::nullopt : std::optional(length);
  };
  POWDERD_ASSIGN_OR_RETURN(
      std::vector<uint8_t> status,
      ReadTable<uint8_t>(file, "/entry/frames/status", known(description.rows())));
  uint64_t rows = 0;
  while (rows < status.size() && status[description.StoredRow(rows)] != kPendingStatus) ++rows;
  Stored stored{.finished =
                    rows == status.size() && H5Aexists(file.id(), kUnfinishedAttribute) <= 0};
  // In a growing file, rows are missing until they are written.
  while (description.growing && !stored.finished && rows > 0 &&
         status[rows - 1] == static_cast<uint8_t>(client::FrameStatus::kMissing)) {
    --rows;
  }
  POWDERD_ASSIGN_OR_RETURN(stored.frames.cut, CountCut(file, description, status, rows));
  const bool merged = description.merges();
  if (merged) {
    POWDERD_ASSIGN_OR_RETURN(
        status, ReadTable<uint8_t>(file, "/entry/input_frames/status", known(description.frames)));
  }
  for (uint64_t k = 0; k < std::min<uint64_t>(description.Start(rows), status.size()); ++k) {
    stored.frames.Add(
        static_cast<client::FrameStatus>(status[merged ? k : description.StoredRow(k)]));
  }
  return stored;
}

// What an earlier run of the same job has left at `path`.
absl::StatusOr<Stored> Inspect(const std::string& path, const ResultDescription& description) {
  const Hdf5Lock lock;
  const absl::StatusOr<Object> file = OpenObject({.file = path});
  if (!file.ok()) return CannotResume(path, file.status().message());
  const std::string record = ReadText(*file, absl::StrCat("@", kJobAttribute));
  if (record.empty()) return CannotResume(path, "it is no result of `powder integrate`");
  POWDERD_RETURN_IF_ERROR(CheckSameJob(path, record, JobRecord(description)));
  absl::StatusOr<Stored> stored = CountStored(*file, description);
  if (!stored.ok()) return CannotResume(path, stored.status().message());
  return stored;
}

bool HasContent(const std::string& path) {
  std::error_code error;
  return std::filesystem::file_size(path, error) > 0 && !error;
}

// A result that an earlier run has finished.
class FinishedFile final : public ResultFile {
 public:
  FinishedFile(std::string path, FrameCounts counts) : path_(std::move(path)), counts_(counts) {}

  FrameCounts resumed() const override { return counts_; }
  std::string name() const override { return path_; }
  absl::Status Write(std::span<RowView> /*rows*/) override {
    return absl::FailedPreconditionError("it is finished");
  }
  absl::Status Commit(uint64_t /*frames*/) override { return absl::OkStatus(); }
  std::string Suspend() override { return ""; }

 private:
  const std::string path_;
  const FrameCounts counts_;
};

class NexusFile final : public ResultFile {
 public:
  NexusFile(const Output& output, const ResultDescription& description, LockedFile file)
      : path_(output.path),
        partial_(PartialPath(path_)),
        overwrite_(output.overwrite),
        description_(description),
        columns_(ColumnsOf(description)),
        file_(std::move(file)),
        written_(description.rows()) {
    std::erase_if(columns_, [](const Column& column) { return column.constant.has_value(); });
  }

  absl::Status Create() {
    const std::string draft = DraftPath(partial_);
    unlink(draft.c_str());
    absl::Status status = CheckRoomForRows();
    if (status.ok()) status = Annotate(CreateAs(draft), "cannot write " + path_);
    if (!status.ok()) {
      unlink(draft.c_str());
      if (file_.size() == 0) unlink(partial_.c_str());
      return status;
    }
    status = Annotate(OpenStore(), "cannot write " + path_);
    if (!status.ok()) unlink(partial_.c_str());
    return status;
  }

  absl::Status Resume() {
    POWDERD_ASSIGN_OR_RETURN(const Stored stored, Inspect(partial_, description_));
    POWDERD_RETURN_IF_ERROR(CheckRoomForRows());
    resumed_ = stored.frames;
    std::fill_n(written_.begin(), std::min(description_.RowsFor(resumed_.total()), written_.size()),
                true);
    has_rows_ = resumed_.total() > 0;
    return Annotate(ReopenStore(description_.RowsFor(resumed_.total())),
                    "cannot resume " + partial_);
  }

  FrameCounts resumed() const override { return resumed_; }
  std::string name() const override { return path_; }

  absl::Status Write(std::span<RowView> rows) override {
    POWDERD_RETURN_IF_ERROR(encoder_->Write(rows));
    has_rows_ = true;
    if (!description_.growing) {
      for (const RowView& row : rows) written_[row.position] = true;
    }
    return absl::OkStatus();
  }

  absl::Status Commit(uint64_t frames) override {
    if (const size_t rows = std::ranges::count(written_, true); rows < written_.size()) {
      return absl::InternalError(
          absl::StrCat("it has only ", rows, " of its ", written_.size(), " rows"));
    }
    if (!encoder_->lists_sorted()) POWDERD_RETURN_IF_ERROR(SortLists());
    if (description_.growing) POWDERD_RETURN_IF_ERROR(encoder_->Finish(frames));
    POWDERD_RETURN_IF_ERROR(CloseStore());
    return Rename(partial_, path_, overwrite_);
  }

  void Redirect(const std::string& path) override { path_ = path; }

  std::string Suspend() override {
    store_->Close().IgnoreError();
    if (!file_.HasName(partial_)) return "";
    if (has_rows_) return partial_;
    unlink(partial_.c_str());
    return "";
  }

 private:
  // What the partial file has now is kept or freed.
  absl::Status CheckRoomForRows() const {
    uint64_t bytes = 0;
    for (const Column& column : columns_) {
      if (column.by_entry()) continue;
      bytes += column.table.row_bytes() *
               (column.by_frame() ? description_.frames : description_.rows());
    }
    return CheckRoom(path_, 1, bytes - std::min(bytes, file_.stored_bytes()));
  }

  absl::Status CreateAs(const std::string& draft) {
    POWDERD_ASSIGN_OR_RETURN(LockedFile file, LockedFile::Open(draft, LockedFile::Readers::kOwner));
    POWDERD_RETURN_IF_ERROR(CreateNxAzint(file, description_));
    // A growing file is synced with its first rows.
    if (!description_.growing) POWDERD_RETURN_IF_ERROR(file.Sync());
    POWDERD_RETURN_IF_ERROR(Rename(draft, partial_, /*overwrite=*/true));
    file_ = std::move(file);
    return absl::OkStatus();
  }

  absl::Status OpenStore() {
    POWDERD_ASSIGN_OR_RETURN(store_, ResultStore::Open(partial_, file_, columns_, description_));
    encoder_.emplace(description_, columns_, *store_);
    return absl::OkStatus();
  }

  // After the stream's first `rows`.
  absl::Status ReopenStore(uint64_t rows) {
    POWDERD_RETURN_IF_ERROR(OpenStore());
    return encoder_->Resume(rows, file_);
  }

  // Leaves the file on disk, under its partial name.
  absl::Status CloseStore() {
    POWDERD_RETURN_IF_ERROR(store_->Close());
    if (file_.HasName(partial_)) return absl::OkStatus();
    // Someone has moved or removed it meanwhile, but it is still open.
    partial_ = PartialPath(path_);
    POWDERD_ASSIGN_OR_RETURN(file_, file_.CopyAs(partial_));
    return absl::OkStatus();
  }

  // In a copy that then takes the file's place, so that no kill loses an entry.
  absl::Status SortLists() {
    POWDERD_RETURN_IF_ERROR(CloseStore());
    const std::string draft = DraftPath(partial_);
    unlink(draft.c_str());
    POWDERD_ASSIGN_OR_RETURN(LockedFile copy, file_.CopyAs(draft));
    const auto sort = [&]() -> absl::Status {
      POWDERD_ASSIGN_OR_RETURN(const auto store,
                               ResultStore::Open(draft, copy, columns_, description_));
      POWDERD_RETURN_IF_ERROR(encoder_->SortListsInto(*store));
      POWDERD_RETURN_IF_ERROR(copy.Sync());
      return Rename(draft, partial_, /*overwrite=*/true);
    };
    if (const absl::Status status = sort(); !status.ok()) {
      unlink(draft.c_str());
      return status;
    }
    file_ = std::move(copy);
    return ReopenStore(description_.RowsFor(store_->frames()));
  }

  std::string path_;
  std::string partial_;
  const bool overwrite_;
  const ResultDescription& description_;
  std::vector<Column> columns_;  // Those that are written.
  LockedFile file_;
  std::unique_ptr<ResultStore> store_;
  std::optional<RowEncoder> encoder_;
  FrameCounts resumed_;
  std::vector<bool> written_;  // By position. Empty for a growing file.
  bool has_rows_ = false;
};

}  // namespace

absl::Status CheckNexusOutput(const Output& output) {
  const std::string partial = PartialPath(output.path);
  const InputFiles inputs(output.inputs);
  for (const std::string& path : {output.path, partial, DraftPath(partial)}) {
    POWDERD_RETURN_IF_ERROR(inputs.Refuse(path));
  }
  // A run makes its draft only beside its partial file.
  if (Exists(DraftPath(partial)) && !Exists(partial)) return InTheWay(DraftPath(partial));
  if (IsLink(partial)) return InTheWay(partial);
  const bool unfinished = HasContent(partial);
  POWDERD_RETURN_IF_ERROR(
      CheckReplaceable(output.path, output.overwrite || (output.resume && !unfinished)));
  if (unfinished && !output.overwrite && !output.resume) return UnfinishedExists(partial);
  return CheckReplaceable(partial, /*overwrite=*/true);
}

absl::StatusOr<std::unique_ptr<ResultFile>> OpenNexusFile(const Output& output,
                                                          const ResultDescription& description) {
  if (const auto& map = description.map; map && map->rows * map->columns != description.rows()) {
    return absl::InvalidArgumentError("the map does not have one point for each row");
  }
  if (description.merges() && !ListsOf(description).empty()) {
    return absl::InvalidArgumentError("merged frames have no lists");
  }
  if (const size_t named = description.averages.size();
      named > 0 && named != description.geometries.size()) {
    return absl::InvalidArgumentError("the averages do not fit the geometries");
  }
  const std::string partial = PartialPath(output.path);
  if (output.resume && !HasContent(partial) && Exists(output.path)) {
    const absl::StatusOr<Stored> stored = Inspect(output.path, description);
    if (stored.ok() && stored->finished) {
      return std::make_unique<FinishedFile>(output.path, stored->frames);
    }
    if (!output.overwrite) {
      POWDERD_RETURN_IF_ERROR(stored.status());
      return absl::FailedPreconditionError(
          absl::StrCat(output.path, " is unfinished; name it ", partial, " to resume it"));
    }
  }
  // What replaces a file is private until it gets that file's access.
  const auto readers =
      Exists(output.path) ? LockedFile::Readers::kOwner : LockedFile::Readers::kAsUsual;
  POWDERD_ASSIGN_OR_RETURN(LockedFile file, LockedFile::Open(partial, readers));
  const bool unfinished = file.size() > 0;
  if (unfinished && !output.overwrite && !output.resume) return UnfinishedExists(partial);
  auto result = std::make_unique<NexusFile>(output, description, std::move(file));
  POWDERD_RETURN_IF_ERROR(unfinished && output.resume ? result->Resume() : result->Create());
  return result;
}

}  // namespace powderd::formats
