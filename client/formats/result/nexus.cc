#include "client/formats/result/nexus.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_replace.h"

namespace powderd::formats {
namespace {

Handle TextType(size_t bytes) {
  Handle type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type.id(), bytes);
  H5Tset_cset(type.id(), H5T_CSET_UTF8);
  if (bytes != H5T_VARIABLE) H5Tset_strpad(type.id(), H5T_STR_NULLPAD);
  return type;
}

// A Value as HDF5 takes it. It points into the value.
class Encoded {
 public:
  explicit Encoded(const Value& value, bool as_row = false) : as_row_(as_row) {
    std::visit([this](const auto& held) { Set(held); }, value);
  }

  hid_t type() const { return type_.id(); }
  hid_t space() const { return space_.id(); }
  const void* data() const { return data_; }

 private:
  // The enum that h5py reads as bool.
  void Set(const bool& value) {
    type_ = Handle(H5Tenum_create(H5T_NATIVE_INT8));
    for (const int8_t member : {int8_t{0}, int8_t{1}}) {
      H5Tenum_insert(type(), member == 0 ? "FALSE" : "TRUE", &member);
    }
    data_ = &value;
  }
  void Set(const int64_t& value) { SetAll({&value, 1}); }
  void Set(const double& value) { SetAll({&value, 1}); }
  void Set(const std::string& text) { SetAll({&text, 1}); }
  template <typename T>
  void Set(const std::vector<T>& values) {
    SetAll(values);
    space_ = as_row_ ? SimpleSpace({1, values.size()}) : SimpleSpace({values.size()});
  }

  void SetAll(std::span<const int64_t> values) { SetData(H5T_NATIVE_INT64, values.data()); }
  void SetAll(std::span<const double> values) { SetData(H5T_NATIVE_DOUBLE, values.data()); }
  void SetAll(std::span<const std::string> texts) {
    for (const std::string& text : texts) texts_.push_back(text.c_str());
    SetData(TextType(H5T_VARIABLE).id(), static_cast<const void*>(texts_.data()));
  }
  void SetData(hid_t type, const void* data) {
    type_ = Handle(H5Tcopy(type));
    data_ = data;
  }

  const bool as_row_;
  Handle type_;
  Handle space_{H5Screate(H5S_SCALAR)};
  std::vector<const char*> texts_;
  const void* data_ = nullptr;
};

}  // namespace

Handle Table::StoredType() const {
  return text_bytes == 0 ? Handle(H5Tcopy(Hdf5Type(type))) : TextType(text_bytes);
}

Dimensions Table::Shape(hsize_t rows) const {
  Dimensions shape = {rows};
  for (const hsize_t length : row_shape) shape.push_back(length);
  return shape;
}

hid_t NexusBuilder::Check(hid_t result) {
  status_.Update(Hdf5Status(result));
  return result;
}

void NexusBuilder::AddGroup(const std::string& path, const std::string& nexus_class, bool ordered) {
  if (!status_.ok()) return;
  const Handle properties(H5Pcreate(H5P_GROUP_CREATE));
  if (ordered) {
    Check(
        H5Pset_link_creation_order(properties.id(), H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
  }
  const Handle group(
      Check(H5Gcreate2(file_, path.c_str(), H5P_DEFAULT, properties.id(), H5P_DEFAULT)));
  AddAttribute(path, "NX_class", nexus_class);
}

void NexusBuilder::AddValues(const std::string& path, hid_t type, hid_t space, const void* values) {
  if (!status_.ok()) return;
  const Handle field(
      Check(H5Dcreate2(file_, path.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)));
  if (!field.valid() || values == nullptr) return;
  Check(H5Dwrite(field.id(), type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
}

void NexusBuilder::AddField(const std::string& path, const Value& value, bool as_row) {
  const Encoded encoded(value, as_row);
  AddValues(path, encoded.type(), encoded.space(), encoded.data());
}

void NexusBuilder::AddArray(const std::string& path, const std::vector<double>& values,
                            const Dimensions& shape) {
  if (values.size() != Volume(shape)) {
    status_.Update(absl::InternalError(path + " does not have its shape"));
  }
  AddValues(path, H5T_NATIVE_DOUBLE, SimpleSpace(shape).id(), values.data());
}

void NexusBuilder::AddAttribute(const std::string& path, const std::string& name,
                                const Value& value) {
  if (!status_.ok()) return;
  const Encoded encoded(value);
  const Handle object(Check(H5Oopen(file_, path.c_str(), H5P_DEFAULT)));
  const Handle attribute(Check(H5Acreate2(object.id(), name.c_str(), encoded.type(),
                                          encoded.space(), H5P_DEFAULT, H5P_DEFAULT)));
  Check(H5Awrite(attribute.id(), encoded.type(), encoded.data()));
}

void NexusBuilder::SetAttribute(const std::string& path, const std::string& name, int64_t value) {
  if (!status_.ok()) return;
  const Handle object(Check(H5Oopen(file_, path.c_str(), H5P_DEFAULT)));
  const Handle attribute(Check(H5Aopen(object.id(), name.c_str(), H5P_DEFAULT)));
  Check(H5Awrite(attribute.id(), H5T_NATIVE_INT64, &value));
}

void NexusBuilder::AddLink(const std::string& path, const std::string& target) {
  if (!status_.ok()) return;
  Check(H5Lcreate_hard(file_, target.c_str(), file_, path.c_str(), H5P_DEFAULT, H5P_DEFAULT));
}

void NexusBuilder::AddDataset(const std::string& path, const Table& table, const Handle& space,
                              const Handle& properties) {
  if (!status_.ok()) return;
  Handle dataset(Check(H5Dcreate2(file_, path.c_str(), table.StoredType().id(), space.id(),
                                  H5P_DEFAULT, properties.id(), H5P_DEFAULT)));
  Check(dataset.Close() ? 0 : -1);
}

void NexusBuilder::AddFixedTable(const Table& table, uint64_t rows, std::optional<double> fill) {
  const Handle properties(H5Pcreate(H5P_DATASET_CREATE));
  Check(H5Pset_alloc_time(properties.id(), H5D_ALLOC_TIME_EARLY));
  Check(H5Pset_fill_time(properties.id(), fill ? H5D_FILL_TIME_ALLOC : H5D_FILL_TIME_NEVER));
  if (fill) Check(H5Pset_fill_value(properties.id(), H5T_NATIVE_DOUBLE, &*fill));
  AddDataset(table.path, table, SimpleSpace(table.Shape(rows)), properties);
}

void NexusBuilder::AddConstantTable(const Table& table, uint64_t rows, const Value& value) {
  const std::string* text = std::get_if<std::string>(&value);
  const void* fill = std::get_if<double>(&value);
  if (text != nullptr) fill = text->c_str();
  const Handle properties(H5Pcreate(H5P_DATASET_CREATE));
  Check(H5Pset_alloc_time(properties.id(), H5D_ALLOC_TIME_LATE));
  Check(H5Pset_fill_value(properties.id(), table.StoredType().id(), fill));
  AddDataset(table.path, table, SimpleSpace(table.Shape(rows)), properties);
}

void NexusBuilder::AddGrowingTable(const Table& table, double fill, size_t chunk_rows) {
  constexpr size_t kChunkBytes = 256 << 10;
  const Dimensions chunk =
      table.Shape(std::clamp<size_t>(kChunkBytes / table.row_bytes(), 1, chunk_rows));
  const int rank = static_cast<int>(chunk.size());
  const Handle properties(H5Pcreate(H5P_DATASET_CREATE));
  Check(H5Pset_chunk(properties.id(), rank, chunk.data()));
  if (table.text_bytes == 0) Check(H5Pset_fill_value(properties.id(), H5T_NATIVE_DOUBLE, &fill));
  const Handle space(
      Check(H5Screate_simple(rank, table.Shape(0).data(), table.Shape(H5S_UNLIMITED).data())));
  AddDataset(table.path, table, space, properties);
}

void NexusBuilder::AddGrid(const std::string& path, const Table& table, uint64_t lines,
                           uint64_t columns) {
  Dimensions shape = table.Shape(columns);
  shape.insert(shape.begin(), lines);
  const Handle grid = SimpleSpace(shape);
  const Handle rows = SimpleSpace(table.Shape(lines * columns));
  const Handle properties(H5Pcreate(H5P_DATASET_CREATE));
  // "." is this file, under whatever name. A lone % would begin a pattern of names.
  const std::string source = absl::StrReplaceAll(table.path, {{"%", "%%"}});
  Check(H5Pset_virtual(properties.id(), grid.id(), ".", source.c_str(), rows.id()));
  AddDataset(path, table, grid, properties);
}

}  // namespace powderd::formats
