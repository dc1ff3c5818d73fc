#include "client/formats/result/stored_column.h"

#include <cstring>

#include "absl/strings/str_cat.h"
#include "client/formats/hdf5/own_filters.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr size_t kMaxValueBytes = size_t{1} << 16;
// A file has so much for where a text of variable length is.
constexpr size_t kPointerBytes = 16;

}  // namespace

StoredColumn::StoredColumn(Object object)
    : object_(std::move(object)),
      shape_(DimensionsOf(object_.id())),
      type_(H5Dget_type(object_.id())) {}

absl::StatusOr<StoredColumn> StoredColumn::Open(const Object& group, const std::string& path) {
  absl::StatusOr<Object> object = Follow(group, path);
  if (!object.ok() || !object->is_dataset()) return absl::DataLossError("it lacks " + path);
  StoredColumn column(*std::move(object));
  const Handle creation(H5Dget_create_plist(column.object_.id()));
  if (column.object_.location.file != group.location.file ||
      H5Pget_layout(creation.id()) == H5D_VIRTUAL || H5Pget_external_count(creation.id()) != 0) {
    return absl::DataLossError(path + " has its values elsewhere");
  }
  if (column.shape_.empty() || column.value_bytes() > kMaxValueBytes) {
    return absl::DataLossError(path + " is no list of values");
  }
  FilterChain& chain = column.chain_;
  chain.filters = FiltersOf(creation.id());
  chain.value_bytes =
      H5Tis_variable_str(column.type_.id()) > 0 ? kPointerBytes : column.value_bytes();
  Dimensions chunk(H5S_MAX_RANK, 1);
  if (!chain.filters.empty() && H5Pget_chunk(creation.id(), H5S_MAX_RANK, chunk.data()) > 0) {
    chain.chunk_bytes = Volume({Volume(chunk), chain.value_bytes});
    const uint64_t bytes = Volume({Volume(column.shape_), chain.value_bytes});
    POWDERD_RETURN_IF_ERROR(Annotate(CheckChunkProportion(chain.chunk_bytes, bytes), path));
  }
  return column;
}

absl::StatusOr<StoredColumn> StoredColumn::Open(const Object& group, const std::string& path,
                                                const Dimensions& shape) {
  absl::StatusOr<StoredColumn> column = Open(group, path);
  if (!column.ok() || column->shape_ == shape) return column;
  return absl::DataLossError(
      absl::StrCat(path, " has the shape ", ToString(column->shape_), ", not ", ToString(shape)));
}

absl::Status StoredColumn::Read(uint64_t first, uint64_t count, hid_t type, void* values) const {
  Box box = Box::All(shape_);
  box.start[0] = first;
  box.count[0] = count;
  const Handle memory = SimpleSpace(box.count);
  const Handle space(H5Dget_space(object_.id()));
  const auto read = [&] {
    if (!box.Select(space.id())) return -1;
    return H5Dread(object_.id(), type, memory.id(), space.id(), H5P_DEFAULT, values);
  };
  return Annotate(WithOwnFilters(chain_, read), object_.location.dataset);
}

absl::StatusOr<std::vector<double>> StoredColumn::Numbers(uint64_t first, uint64_t count) const {
  std::vector<double> values(count * Volume({shape_.begin() + 1, shape_.end()}));
  POWDERD_RETURN_IF_ERROR(Read(first, count, H5T_NATIVE_DOUBLE, values.data()));
  return values;
}

absl::StatusOr<std::vector<std::string>> StoredColumn::Texts(uint64_t first, uint64_t count) const {
  std::vector<std::string> texts;
  if (H5Tis_variable_str(type_.id()) > 0) {
    std::vector<char*> pointers(count);
    POWDERD_RETURN_IF_ERROR(Read(first, count, type_.id(), static_cast<void*>(pointers.data())));
    for (char* const pointer : pointers) {
      texts.emplace_back(pointer != nullptr ? pointer : "");
      H5free_memory(pointer);
    }
    return texts;
  }
  const size_t size = value_bytes();
  std::string all(size * count, '\0');
  POWDERD_RETURN_IF_ERROR(Read(first, count, type_.id(), all.data()));
  for (size_t at = 0; at < all.size(); at += size) {
    texts.emplace_back(&all[at], strnlen(&all[at], size));
  }
  return texts;
}

}  // namespace powderd::formats
