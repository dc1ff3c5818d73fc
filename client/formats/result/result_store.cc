#include "client/formats/result/result_store.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <iterator>
#include <utility>

#include "client/formats/hdf5/dataset.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

static_assert(std::endian::native == std::endian::little, "rows are stored as they lie in memory");

// About this much work is lost to a kill, beside what the disk has yet to write.
constexpr std::chrono::milliseconds kCheckpointInterval(250);

Dimensions StartOf(const Table& table, uint64_t row) {
  Dimensions start(table.row_shape.size() + 1);
  start[0] = row;
  return start;
}

// Rows as they read if they were never written.
std::vector<uint8_t> BlankRows(const Handle& dataset, const Table& table, uint64_t rows) {
  std::vector<uint8_t> bytes(rows * table.row_bytes());
  if (table.text_bytes > 0) return bytes;
  const Handle properties(H5Dget_create_plist(dataset.id()));
  uint64_t fill = 0;
  H5Pget_fill_value(properties.id(), Hdf5Type(table.type), &fill);
  H5Dfill(&fill, Hdf5Type(table.type), bytes.data(), Hdf5Type(table.type),
          SimpleSpace(table.Shape(rows)).id());
  return bytes;
}

// Where the chunks of a growing table are, by their numbers.
absl::StatusOr<std::map<uint64_t, uint64_t>> FindChunks(Handle handle, const Table& table,
                                                        uint64_t rows, uint64_t rows_each) {
  std::map<uint64_t, uint64_t> offsets;
  if (table.text_bytes > 0) {
    // HDF5 may walk the whole index for each, but they are few, and a Dataset has only numbers.
    for (hsize_t row = 0; row < rows; row += rows_each) {
      unsigned filters = 0;
      haddr_t offset = HADDR_UNDEF;
      hsize_t size = 0;
      POWDERD_RETURN_IF_ERROR(
          Hdf5Status(H5Dget_chunk_info_by_coord(handle.id(), &row, &filters, &offset, &size)));
      if (offset != HADDR_UNDEF) offsets[row / rows_each] = offset;
    }
    return offsets;
  }
  POWDERD_ASSIGN_OR_RETURN(const Dataset dataset, Dataset::Open(std::move(handle)));
  for (uint64_t row = 0; row < rows; row += rows_each) {
    const absl::StatusOr<StoredChunk> chunk = dataset.FindChunk(StartOf(table, row));
    if (absl::IsNotFound(chunk.status())) continue;
    POWDERD_RETURN_IF_ERROR(chunk.status());
    offsets[row / rows_each] = chunk->span.offset;
  }
  return offsets;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ResultStore>> ResultStore::Open(
    const std::string& path, const LockedFile& file, const std::vector<Column>& columns,
    const ResultDescription& description) {
  std::unique_ptr<ResultStore> store(new ResultStore(file, columns, description));
  POWDERD_RETURN_IF_ERROR(store->FindPlaces(path));
  if (!description.growing)
    store->thread_ = std::thread(&ResultStore::MakeCheckpoints, store.get());
  return store;
}

uint64_t ResultStore::Length(size_t column) const {
  if (columns_[column].by_entry()) return places_[column].entries;
  return columns_[column].by_frame() ? frames_ : description_.RowsFor(frames_);
}

absl::Status ResultStore::FindPlaces(const std::string& path) {
  const Hdf5Lock lock;
  POWDERD_ASSIGN_OR_RETURN(const Handle hdf5, OpenHdf5(path));
  frames_ = description_.frames;
  for (size_t number = 0; number < columns_.size(); ++number) {
    const Column& column = columns_[number];
    const Table& table = column.table;
    absl::Status strange = absl::DataLossError(table.path + " is not as it was made");
    Handle dataset(H5Dopen2(hdf5.id(), table.path.c_str(), H5P_DEFAULT));
    Dimensions shape = dataset.valid() ? DimensionsOf(dataset.id()) : Dimensions();
    if (shape.empty()) return strange;
    const uint64_t rows = shape[0];
    const Handle properties(H5Dget_create_plist(dataset.id()));
    if (shape != table.Shape(rows) || H5Pget_nfilters(properties.id()) != 0 ||
        H5Tequal(Handle(H5Dget_type(dataset.id())).id(), table.StoredType().id()) <= 0) {
      return strange;
    }
    Places& places = places_.emplace_back();
    if (!Grows(number)) {
      const haddr_t offset = H5Dget_offset(dataset.id());
      if (rows != Length(number) || (rows > 0 && offset == HADDR_UNDEF)) return strange;
      if (rows > 0) places = {.rows_each = rows, .offsets = {{0, offset}}};
      continue;
    }
    if (H5Pget_chunk(properties.id(), 1, shape.data()) <= 0 || shape[0] == 0) return strange;
    if (column.by_entry()) {
      if (rows > file_.size()) return strange;
      places.entries = rows;
    } else if (column.by_frame() || !description_.merges()) {
      frames_ = std::max(frames_, rows);
    }
    places.rows_each = shape[0];
    POWDERD_ASSIGN_OR_RETURN(places.offsets,
                             FindChunks(std::move(dataset), table, rows, places.rows_each));
  }
  return absl::OkStatus();
}

absl::Status ResultStore::SettleLastBatch() {
  growth_.clear();
  held_.clear();
  for (const auto& [column, piece] : std::exchange(new_pieces_, {})) {
    places_[column].offsets.erase(piece);
  }
  return Settle(unsettled_);
}

absl::Status ResultStore::Settle(std::vector<Patch>& patches) const {
  if (patches.empty()) return absl::OkStatus();
  POWDERD_RETURN_IF_ERROR(WriteAll(patches));
  POWDERD_RETURN_IF_ERROR(file_.Sync());
  patches.clear();
  return absl::OkStatus();
}

absl::StatusOr<Handle> ResultStore::Resize(const StructureEdit& edit, size_t column) const {
  const Column& target = columns_[column];
  Handle dataset(H5Dopen2(edit.id(), target.table.path.c_str(), H5P_DEFAULT));
  POWDERD_RETURN_IF_ERROR(
      Hdf5Status(H5Dset_extent(dataset.id(), target.table.Shape(Length(column)).data())));
  if (target.length_attribute == nullptr) return dataset;
  NexusBuilder nexus(edit.id());
  nexus.SetAttribute(GroupOf(*target.list), target.length_attribute,
                     static_cast<int64_t>(Length(column)));
  POWDERD_RETURN_IF_ERROR(nexus.status());
  return dataset;
}

absl::Status ResultStore::AddPieces(const StructureEdit& edit, size_t column,
                                    std::span<const Rows> rows) {
  const Table& table = columns_[column].table;
  auto& [rows_each, offsets, entries] = places_[column];
  for (const Rows& run : rows) {
    if (run.column == column) entries = std::max(entries, run.first + run.count);
  }
  POWDERD_ASSIGN_OR_RETURN(const Handle dataset, Resize(edit, column));
  std::vector<uint8_t> blank;
  for (const Rows& run : rows) {
    if (run.column != column) continue;
    for (uint64_t piece = run.first / rows_each; piece * rows_each < run.first + run.count;
         ++piece) {
      if (offsets.contains(piece)) continue;
      if (blank.empty()) blank = BlankRows(dataset, table, rows_each);
      POWDERD_RETURN_IF_ERROR(Hdf5Status(H5Dwrite_chunk(dataset.id(), H5P_DEFAULT, 0,
                                                        StartOf(table, piece * rows_each).data(),
                                                        blank.size(), blank.data())));
      new_pieces_.emplace_back(column, piece);
      offsets[piece] = edit.last_values();
    }
  }
  return absl::OkStatus();
}

absl::Status ResultStore::Grow(uint64_t frames, std::span<const Rows> rows, bool last) {
  POWDERD_RETURN_IF_ERROR(SettleLastBatch());
  frames_ = std::max(frames_, frames);
  StructureEdit edit(file_);
  absl::Status status;
  for (size_t column = 0; column < columns_.size() && status.ok(); ++column) {
    if (Grows(column)) status = AddPieces(edit, column, rows);
  }
  if (last && status.ok() && H5Aexists(edit.id(), kUnfinishedAttribute) > 0) {
    status = Hdf5Status(H5Adelete(edit.id(), kUnfinishedAttribute));
  }
  POWDERD_ASSIGN_OR_RETURN(growth_, edit.Finish());
  return status;
}

std::vector<ResultStore::Part> ResultStore::PartsOf(size_t column, uint64_t first_row,
                                                    size_t bytes) const {
  const size_t row_bytes = columns_[column].table.row_bytes();
  const uint64_t rows_each = places_[column].rows_each;
  const std::map<uint64_t, uint64_t>& offsets = places_[column].offsets;
  std::vector<Part> parts;
  for (uint64_t row = first_row, done = 0; done < bytes; row += rows_each - row % rows_each) {
    Part& part = parts.emplace_back(
        Part{.first_byte = done,
             .bytes = std::min(bytes - done, (rows_each - row % rows_each) * row_bytes)});
    done += part.bytes;
    if (const auto piece = offsets.find(row / rows_each); piece != offsets.end()) {
      part.offset = piece->second + row % rows_each * row_bytes;
    }
  }
  return parts;
}

absl::Status ResultStore::Write(size_t column, uint64_t first_row, std::span<const uint8_t> bytes) {
  for (const auto& [offset, first_byte, size] : PartsOf(column, first_row, bytes.size())) {
    if (!offset) return absl::InternalError(columns_[column].table.path + " has no room");
    const std::span<const uint8_t> part = bytes.subspan(first_byte, size);
    if (columns_[column].is_status()) {
      held_.push_back({.offset = *offset, .bytes = {part.begin(), part.end()}});
    } else {
      POWDERD_RETURN_IF_ERROR(file_.Write(*offset, part));
    }
  }
  return absl::OkStatus();
}

absl::Status ResultStore::Read(size_t column, uint64_t first_row, std::span<uint8_t> bytes) const {
  for (const auto& [offset, first_byte, size] : PartsOf(column, first_row, bytes.size())) {
    const std::span<uint8_t> part = bytes.subspan(first_byte, size);
    if (offset) {
      POWDERD_RETURN_IF_ERROR(file_.Read(*offset, part));
    } else {
      std::ranges::fill(part, 0);
    }
  }
  return absl::OkStatus();
}

absl::Status ResultStore::Overwrite(size_t column, uint64_t first_row,
                                    std::span<const uint8_t> bytes) const {
  for (const auto& [offset, first_byte, size] : PartsOf(column, first_row, bytes.size())) {
    if (offset) POWDERD_RETURN_IF_ERROR(file_.Write(*offset, bytes.subspan(first_byte, size)));
  }
  return absl::OkStatus();
}

absl::Status ResultStore::Shorten(size_t column, uint64_t entries) {
  auto& [rows_each, offsets, length] = places_[column];
  length = entries;
  offsets.erase(offsets.lower_bound((entries + rows_each - 1) / rows_each), offsets.end());
  StructureEdit edit(file_);
  const absl::Status status = Resize(edit, column).status();
  POWDERD_ASSIGN_OR_RETURN(const std::vector<Patch> patches, edit.Finish());
  return status.ok() ? WriteAll(patches) : status;
}

absl::Status ResultStore::Flush() {
  if (description_.growing) {
    POWDERD_RETURN_IF_ERROR(file_.Sync());
    new_pieces_.clear();
    unsettled_ = std::move(growth_);
    std::ranges::move(held_, std::back_inserter(unsettled_));
    return SettleLastBatch();
  }
  // The next edit must find this one in the file.
  if (!growth_.empty()) {
    POWDERD_RETURN_IF_ERROR(file_.Sync());
    POWDERD_RETURN_IF_ERROR(WriteAll(std::exchange(growth_, {})));
  }
  new_pieces_.clear();
  const Lock lock(mutex_);
  std::ranges::move(std::exchange(held_, {}), std::back_inserter(due_));
  return status_;
}

absl::Status ResultStore::Close() {
  if (description_.growing) return SettleLastBatch();
  Stop();
  const Lock lock(mutex_);
  // A sync that has failed may succeed the next time, with the data lost.
  if (status_.ok()) status_ = file_.Sync();
  if (status_.ok()) status_ = Settle(due_);
  return status_;
}

absl::Status ResultStore::WriteAll(const std::vector<Patch>& patches) const {
  for (const Patch& patch : patches)
    POWDERD_RETURN_IF_ERROR(file_.Write(patch.offset, patch.bytes));
  return absl::OkStatus();
}

// On a thread of its own, so that the disk works while rows keep coming.
void ResultStore::MakeCheckpoints() {
  Lock lock(mutex_);
  const auto stopping = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return stopping_; };
  while (status_.ok() && !stop_.wait_for(lock, kCheckpointInterval, stopping)) {
    if (due_.empty()) continue;
    const std::vector<Patch> patches = std::exchange(due_, {});
    lock.unlock();
    absl::Status status = file_.Sync();
    if (status.ok()) status = WriteAll(patches);
    lock.lock();
    status_ = status;
  }
}

void ResultStore::Stop() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  stop_.notify_one();
  if (thread_.joinable()) thread_.join();
}

}  // namespace powderd::formats
