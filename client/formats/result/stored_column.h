// A dataset of a result file that is read some rows at a time. The caller holds an Hdf5Lock.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/hdf5/dataspace.h"
#include "client/formats/hdf5/filters.h"
#include "client/formats/hdf5/links.h"

namespace powderd::formats {

// Unlike a Dataset, it gives the fill value for what was not stored: that is how a result that grew
// has the frames that never came. Errors name the dataset.
class StoredColumn {
 public:
  // Refuses a dataset whose values are in other files.
  static absl::StatusOr<StoredColumn> Open(const Object& group, const std::string& path);
  // Also one of another shape.
  static absl::StatusOr<StoredColumn> Open(const Object& group, const std::string& path,
                                           const Dimensions& shape);

  const Object& object() const { return object_; }
  const Dimensions& shape() const { return shape_; }
  bool is_text() const { return H5Tget_class(type_.id()) == H5T_STRING; }
  size_t value_bytes() const { return H5Tget_size(type_.id()); }

  // All values of these rows.
  absl::StatusOr<std::vector<double>> Numbers(uint64_t first, uint64_t count) const;
  absl::StatusOr<std::vector<std::string>> Texts(uint64_t first, uint64_t count) const;

 private:
  explicit StoredColumn(Object object);

  absl::Status Read(uint64_t first, uint64_t count, hid_t type, void* values) const;

  Object object_;
  Dimensions shape_;
  Handle type_;
  FilterChain chain_;
};

}  // namespace powderd::formats
