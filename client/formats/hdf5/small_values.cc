#include "client/formats/hdf5/small_values.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "client/formats/hdf5/own_filters.h"
#include "client/formats/hdf5/virtual_mapping.h"

namespace powderd::formats {
namespace {

constexpr hssize_t kMaxTexts = 256;
constexpr size_t kMaxTextBytes = size_t{1} << 16;

// A dataset or an attribute.
class Holder {
 public:
  Holder(const Object& object, const std::string& path, FileSet* files)
      : attribute_(path.starts_with('@')) {
    if (attribute_) {
      if (H5Aexists(object.id(), &path[1]) <= 0) return;
      handle_ = Handle(H5Aopen(object.id(), &path[1], H5P_DEFAULT));
    } else if (absl::StatusOr<Object> found = Follow(object, path, files);
               found.ok() && found->is_dataset() && H5Dget_storage_size(found->id()) > 0) {
      handle_ = std::move(found->handle);
    }
    if (!handle_.valid()) return;
    type_ = Handle((attribute_ ? H5Aget_type : H5Dget_type)(handle_.id()));
    const Handle space((attribute_ ? H5Aget_space : H5Dget_space)(handle_.id()));
    count_ = H5Sget_simple_extent_npoints(space.id());
  }

  // Of a dataset: only this part of it is read.
  void Select(const Box& box) {
    if (box.count.empty()) return;
    memory_ = SimpleSpace(box.count);
    part_ = Handle(H5Dget_space(handle_.id()));
    count_ = box.Select(part_.id()) ? static_cast<hssize_t>(Volume(box.count)) : 0;
  }

  hssize_t count() const { return count_; }
  hid_t type() const { return type_.id(); }
  bool Read(hid_t type, void* values) const {
    if (attribute_) return H5Aread(handle_.id(), type, values) >= 0;
    const Handle creation(H5Dget_create_plist(handle_.id()));
    if (H5Pget_external_count(creation.id()) > 0) return false;
    Dimensions chunk(H5S_MAX_RANK, 1);
    // A file has 16 bytes for where a text of variable length is.
    const size_t bytes = H5Tis_variable_str(type_.id()) > 0 ? 16 : H5Tget_size(type_.id());
    FilterChain chain{.filters = FiltersOf(creation.id()), .value_bytes = bytes};
    if (!chain.filters.empty() && H5Pget_chunk(creation.id(), H5S_MAX_RANK, chunk.data()) > 0) {
      chain.chunk_bytes = Volume({Volume(chunk), bytes});
      if (!CheckChunkProportion(chain.chunk_bytes, count_ * bytes).ok()) return false;
    }
    const auto read = [&] {
      return H5Dread(handle_.id(), type, part_.valid() ? memory_.id() : H5S_ALL,
                     part_.valid() ? part_.id() : H5S_ALL, H5P_DEFAULT, values);
    };
    return WithOwnFilters(chain, read).ok();
  }

 private:
  bool attribute_;
  Handle handle_;
  Handle type_;
  Handle memory_;
  Handle part_;
  hssize_t count_ = 0;
};

// Empty on failure.
std::vector<std::string> TextsOf(const Holder& holder) {
  std::vector<std::string> texts;
  if (holder.count() < 1 || H5Tget_class(holder.type()) != H5T_STRING) return texts;
  if (H5Tis_variable_str(holder.type()) > 0) {
    std::vector<char*> pointers(holder.count());
    if (!holder.Read(holder.type(), static_cast<void*>(pointers.data()))) return texts;
    for (char* const pointer : pointers) {
      texts.emplace_back(pointer != nullptr ? pointer : "");
      H5free_memory(pointer);
    }
  } else if (const size_t size = H5Tget_size(holder.type()); size > 0 && size <= kMaxTextBytes) {
    std::string all(size * holder.count(), '\0');
    if (!holder.Read(holder.type(), all.data())) return texts;
    for (size_t at = 0; at < all.size(); at += size) {
      texts.emplace_back(&all[at], strnlen(&all[at], size));
    }
  }
  for (std::string& text : texts) absl::StripAsciiWhitespace(&text);
  return texts;
}

}  // namespace

std::vector<std::string> ReadTexts(const Object& object, const std::string& path, FileSet* files) {
  const Holder holder(object, path, files);
  return holder.count() > kMaxTexts ? std::vector<std::string>() : TextsOf(holder);
}

absl::StatusOr<std::vector<std::string>> ReadTextsIn(const Object& dataset, const Box& box) {
  if (IsVirtual(dataset)) {
    return absl::UnimplementedError(dataset.location.ToString() +
                                    " is a virtual dataset of texts; name its source");
  }
  Holder holder(dataset, ".", nullptr);
  if (holder.count() == 0) return std::vector<std::string>(Volume(box.count));
  holder.Select(box);
  std::vector<std::string> texts = TextsOf(holder);
  if (texts.empty()) return absl::DataLossError("cannot read " + dataset.location.ToString());
  return texts;
}

std::string ReadText(const Object& object, const std::string& path, FileSet* files) {
  const std::vector<std::string> texts = ReadTexts(object, path, files);
  return texts.empty() ? "" : texts.front();
}

std::optional<double> ReadNumber(const Object& object, const std::string& path, FileSet* files) {
  const std::vector<double> values = ReadNumbers(object, path, files, 1);
  return values.empty() ? std::nullopt : std::optional(values.front());
}

std::vector<double> ReadNumbers(const Object& object, const std::string& path, FileSet* files,
                                uint64_t most) {
  const Holder holder(object, path, files);
  if (holder.count() < 1 || std::cmp_greater(holder.count(), most)) return {};
  std::vector<double> values(holder.count());
  if (holder.Read(H5T_NATIVE_DOUBLE, values.data())) return values;
  // Writers that copy a header or an XML layout store numbers as text.
  values.clear();
  for (const std::string& text : ReadTexts(object, path, files)) {
    if (!absl::SimpleAtod(text, &values.emplace_back())) return {};
  }
  return values;
}

std::optional<uint64_t> ReadWhole(const Object& object, const std::string& path, FileSet* files) {
  const double number = ReadNumber(object, path, files).value_or(-1);
  const bool whole = number >= 0 && number <= 0x1p53 && number == std::floor(number);
  return whole ? std::optional(static_cast<uint64_t>(number)) : std::nullopt;
}

std::optional<uint32_t> ReadCount(const Object& object, const std::string& path, FileSet* files) {
  const uint64_t count = ReadWhole(object, path, files).value_or(0);
  return count >= 1 && count <= UINT32_MAX ? std::optional<uint32_t>(count) : std::nullopt;
}

std::vector<double> ReadNearby(const Object& frames, const Location& found,
                               std::initializer_list<const char*> paths, FileSet* files,
                               uint64_t most) {
  const auto read = [&](absl::StatusOr<Object> root, const std::string& own) {
    std::vector<double> values;
    for (const Object& group : GroupsTo(std::move(root), own.substr(0, own.rfind('/')))) {
      for (const std::string path : paths) {
        if (group.Has(path.substr(0, path.find('/'))))
          values = ReadNumbers(group, path, files, most);
        if (!values.empty()) return values;
      }
    }
    return values;
  };
  std::vector<double> values = read(Follow(frames, "/"), frames.location.dataset);
  if (!values.empty() || found == frames.location) return values;
  return read(OpenObject({.file = found.file}), found.dataset);
}

}  // namespace powderd::formats
