// Puts rows into the columns of a result file that CreateNxAzint() has made.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/result/nxazint.h"
#include "client/formats/result/output_files.h"
#include "client/formats/result/structure_edit.h"
#include "kernels/base/mutex.h"

namespace powderd::formats {

// Rows are written past HDF5, to places that it has set aside, so they never wait for its lock.
// Whatever makes a row count, its status or a longer table, is held back until the row is on disk:
// however the writing ends, a row that has a status is whole.
//
// A batch is Grow() if any table must, any number of Write(), and Flush(). In a growing file it is
// then on disk, and after a failure it can be given again. A file of known length gets there in the
// background, which is faster, and a failure is final. Only the entries of its lists grow.
//
// For one thread at a time. The arguments of Open() must outlive it.
class ResultStore {
 public:
  struct Rows {
    size_t column = 0;
    uint64_t first = 0;
    uint64_t count = 0;
  };

  // `path` names `file`, which is new or was left unfinished.
  static absl::StatusOr<std::unique_ptr<ResultStore>> Open(const std::string& path,
                                                           const LockedFile& file,
                                                           const std::vector<Column>& columns,
                                                           const ResultDescription& description);
  ResultStore(const ResultStore&) = delete;
  ResultStore& operator=(const ResultStore&) = delete;
  ~ResultStore() { Stop(); }

  // The length of the file.
  uint64_t frames() const { return frames_; }
  // In rows of its table.
  uint64_t Length(size_t column) const;

  // Makes the file at least `frames` long, with room for `rows`. Others take no room. The `last`
  // batch marks the file as finished.
  absl::Status Grow(uint64_t frames, std::span<const Rows> rows, bool last);
  // `bytes` are whole rows, as they are stored.
  absl::Status Write(size_t column, uint64_t first_row, std::span<const uint8_t> bytes);
  absl::Status Flush();
  // Waits until every batch that was flushed is on disk. Nothing is written afterwards.
  absl::Status Close();

  // The rest is for the time between batches. Rows that take no room read as zeros, and Overwrite()
  // leaves them out. It holds no status back.
  absl::Status Read(size_t column, uint64_t first_row, std::span<uint8_t> bytes) const;
  absl::Status Overwrite(size_t column, uint64_t first_row, std::span<const uint8_t> bytes) const;
  // Drops the last entries of a list's column. A kill meanwhile would tear the file.
  absl::Status Shorten(size_t column, uint64_t entries);

 private:
  // A column lies in pieces of equal length: HDF5's chunks, or one for all.
  struct Places {
    uint64_t rows_each = 1;
    std::map<uint64_t, uint64_t> offsets{};  // By the piece's number.
    uint64_t entries = 0;                    // The length of a column that has a row for each.
  };

  ResultStore(const LockedFile& file, const std::vector<Column>& columns,
              const ResultDescription& description)
      : file_(file), columns_(columns), description_(description) {}

  // Some rows within one piece.
  struct Part {
    std::optional<uint64_t> offset{};  // Empty if they take no room.
    size_t first_byte = 0;             // Among those of all parts.
    size_t bytes = 0;
  };

  bool Grows(size_t column) const { return description_.growing || columns_[column].by_entry(); }
  std::vector<Part> PartsOf(size_t column, uint64_t first_row, size_t bytes) const;
  absl::Status FindPlaces(const std::string& path);
  // Gives the table its Length().
  absl::StatusOr<Handle> Resize(const StructureEdit& edit, size_t column) const;
  absl::Status AddPieces(const StructureEdit& edit, size_t column, std::span<const Rows> rows);
  // Finishes the last batch if its rows reached the disk, and otherwise forgets it.
  absl::Status SettleLastBatch();
  absl::Status WriteAll(const std::vector<Patch>& patches) const;
  // Writes them, waits for the disk, and only then forgets them.
  absl::Status Settle(std::vector<Patch>& patches) const;
  void MakeCheckpoints();
  void Stop();

  const LockedFile& file_;
  const std::vector<Column>& columns_;
  const ResultDescription& description_;
  std::vector<Places> places_;
  uint64_t frames_ = 0;

  // Of this batch.
  std::vector<Patch> growth_;
  std::vector<Patch> held_;                              // Its status.
  std::vector<std::pair<size_t, uint64_t>> new_pieces_;  // Column and number.

  std::vector<Patch> unsettled_;  // Of a growing file's last batch, whose rows are on disk.

  // For a file of known length.
  Mutex mutex_;
  std::condition_variable stop_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<Patch> due_ ABSL_GUARDED_BY(mutex_);  // Of flushed batches.
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace powderd::formats
