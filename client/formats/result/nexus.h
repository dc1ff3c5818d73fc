// Writes the groups, fields and attributes of a NeXus file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/formats/hdf5/dataspace.h"
#include "client/formats/result/result_description.h"

namespace powderd::formats {

// A field that is filled row by row, after the file's structure is made.
struct Table {
  std::string path{};
  NumberType type{};
  Dimensions row_shape{};  // Empty for one value a row.
  size_t text_bytes = 0;   // Unless 0, a row is no number but UTF-8 text, padded with zeros.

  size_t row_bytes() const { return text_bytes > 0 ? text_bytes : Volume(row_shape) * type.bytes; }
  Dimensions Shape(hsize_t rows) const;
  // The caller holds an Hdf5Lock.
  Handle StoredType() const;
};

// Objects are named by their full paths. The first failure is kept in status(), and later calls do
// nothing. The caller holds an Hdf5Lock.
class NexusBuilder {
 public:
  explicit NexusBuilder(hid_t file) : file_(file) {}

  const absl::Status& status() const { return status_; }

  // h5py lists the members of an `ordered` group as they were added, and not by name.
  void AddGroup(const std::string& path, const std::string& nexus_class, bool ordered = false);
  // With `as_row`, a list has the shape 1 x N.
  void AddField(const std::string& path, const Value& value, bool as_row = false);
  void AddArray(const std::string& path, const std::vector<double>& values,
                const Dimensions& shape);
  void AddAttribute(const std::string& path, const std::string& name, const Value& value);
  // Changes one that was added with a whole number, where it lies.
  void SetAttribute(const std::string& path, const std::string& name, int64_t value);
  void AddLink(const std::string& path, const std::string& target);

  // Reserves the rows in one piece of the file, where they can be written without HDF5. They hold
  // `fill`, or else nothing that is defined.
  void AddFixedTable(const Table& table, uint64_t rows, std::optional<double> fill);
  // Takes no room: every row reads as `value`, which is a double or a text of the table's width.
  void AddConstantTable(const Table& table, uint64_t rows, const Value& value);
  // Starts with no rows, and grows by at most `chunk_rows`. Those that are never written hold
  // `fill`, or an empty text.
  void AddGrowingTable(const Table& table, double fill, size_t chunk_rows);
  // Shows a fixed table, with no copy, as `lines` x `columns` of its rows.
  void AddGrid(const std::string& path, const Table& table, uint64_t lines, uint64_t columns);

 private:
  void AddValues(const std::string& path, hid_t type, hid_t space, const void* values);
  void AddDataset(const std::string& path, const Table& table, const Handle& space,
                  const Handle& properties);
  // Notes a negative result as a failure, and passes the result on.
  hid_t Check(hid_t result);

  absl::Status status_;
  const hid_t file_;
};

}  // namespace powderd::formats
