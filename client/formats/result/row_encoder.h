// Turns rows of results into the bytes of a NeXus file's columns.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "client/formats/result/list_encoder.h"
#include "client/formats/result/result_file.h"
#include "client/formats/result/result_store.h"

namespace powderd::formats {

// Not thread-safe. The arguments must outlive it.
class RowEncoder {
 public:
  RowEncoder(const ResultDescription& description, const std::vector<Column>& columns,
             ResultStore& store);

  // Goes on after the stream's first `rows`, in the store's `file`.
  absl::Status Resume(uint64_t rows, const LockedFile& file);
  // Sorts `rows`, and writes them column by column, with neighbours in one piece.
  absl::Status Write(std::span<RowView> rows);
  // Makes a growing file at least `frames` long, numbers the rows that never came, and marks it as
  // finished.
  absl::Status Finish(uint64_t frames);

  // As in ListEncoder.
  bool lists_sorted() const;
  absl::Status SortListsInto(ResultStore& copy) const;

 private:
  // Rows that lie side by side in a column, from its row `first` on.
  struct Run {
    uint64_t first = 0;
    uint64_t count = 0;
    std::span<const RowView> rows{};
  };

  std::vector<Run> FindRuns(std::span<const RowView> rows, bool by_frame) const;
  absl::Status WriteRun(size_t column, const Run& run);
  // What a column of indexes holds in its row `k`. It follows from the description alone.
  uint64_t IndexAt(const Column& column, uint64_t k) const;
  // How many of the stream's frames the row stands for.
  uint64_t FramesOf(const RowView& row) const;
  void EncodeFrames(const Column& column, const RowView& row, uint8_t* bytes) const;
  void Encode(const Column& column, const RowView& row, uint8_t* bytes) const;

  const ResultDescription& description_;
  const std::vector<Column>& columns_;
  ResultStore& store_;
  std::map<ListKind, ListEncoder> lists_;
  std::vector<uint8_t> buffer_;
};

}  // namespace powderd::formats
