// Turns the rows' lists of pixels or of peaks into the columns of their entries.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "client/formats/result/result_file.h"
#include "client/formats/result/result_store.h"

namespace powderd::formats {

// Entries are appended as their rows come, and each row says where its own start. A finished file
// has them in the order of the rows and with nothing between, since ImageD11 goes by the lengths
// alone. So the lists of a snake, or of frames that came late, are sorted at the end.
//
// A batch is Plan(), Write() and Accept(). Without the last it can be given again. Not thread-safe.
// The arguments must outlive it.
class ListEncoder {
 public:
  ListEncoder(const ResultDescription& description, const std::vector<Column>& columns,
              ListKind kind, ResultStore& store);

  // Goes on after the stream's first `rows`. Empties the lists of all other rows, none of which may
  // have the status of a good one.
  absl::Status Resume(uint64_t rows);

  // Places the lists of `rows`, which are in the file's order, and adds the room that they take.
  void Plan(std::span<const RowView> rows, std::vector<ResultStore::Rows>& needed);
  // For the columns that have a value for each row.
  uint64_t Start(const RowView& row) const { return starts_[row.arrival]; }
  uint32_t Length(const RowView& row) const;
  uint32_t Found(const RowView& row) const;
  absl::Status Write(std::span<const RowView> rows);
  void Accept() { stored_ = planned_; }

  // Whether the entries lie as in a finished file.
  bool sorted() const;
  // Makes them lie so in `copy`, which is a store on a copy of the file.
  absl::Status SortInto(ResultStore& copy) const;

 private:
  struct Extent {
    uint64_t entries = 0;
    uint64_t rows = 0;  // A row before this one would be out of order.
    bool in_order = true;
  };
  // Neighbouring rows, as the file has them.
  struct Block {
    uint64_t first = 0;
    std::vector<uint8_t> status{};
    std::vector<uint64_t> starts{};
    std::vector<uint32_t> lengths{};
    std::vector<uint32_t> found{};
  };

  size_t ColumnOf(Column::Content content) const;
  absl::Status ForEachBlock(absl::FunctionRef<absl::Status(Block&)> use) const;
  void Encode(const Column& column, const RowView& row, uint8_t* bytes) const;
  absl::Status CopyInOrder(size_t column, ResultStore& copy) const;

  const ResultDescription& description_;
  const std::vector<Column>& columns_;
  const ListKind kind_;
  ResultStore& store_;
  std::vector<size_t> entry_columns_;
  Extent stored_;
  Extent planned_;
  std::vector<uint64_t> starts_;  // Of this batch's rows, by arrival.
  std::vector<uint8_t> buffer_;
};

}  // namespace powderd::formats
