#include "client/cpp/transport/result_decoder.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/transport/convert.h"
#include "kernels/base/status_macros.h"

namespace powderd::client::internal {
namespace {

size_t ValueBytes(FloatType type) { return type == FloatType::kFloat32 ? 4 : 8; }

absl::Status Malformed(const std::string& what) {
  return absl::DataLossError("the daemon's answer is malformed: " + what);
}

template <typename T>
ResultArray Values(Quantity quantity, const SharedBytes& data, size_t first, size_t count) {
  const std::span<const T> values(reinterpret_cast<const T*>(data.bytes.data()) + first, count);
  if (data.owner != nullptr) return {quantity, values, data.owner};
  return {quantity, std::vector<T>(values.begin(), values.end())};
}

absl::StatusOr<SharedBytes> BytesOf(const v1::ResultArray& array, size_t value_bytes,
                                    const std::shared_ptr<const void>& owner,
                                    const ResultRoom* room) {
  if (!array.has_ring()) {
    // A string's bytes are aligned like a pointer.
    const auto* data = reinterpret_cast<const uint8_t*>(array.data().data());
    return SharedBytes{.owner = owner, .bytes = {data, array.data().size()}};
  }
  if (room != nullptr && array.ring().offset() % value_bytes == 0) {
    if (std::optional<SharedBytes> bytes = room->Find(array.ring())) return *std::move(bytes);
  }
  return absl::DataLossError("the daemon put results outside their part of the ring");
}

template <typename T>
ResultArray NanValues(Quantity quantity, size_t count) {
  return {quantity, std::vector<T>(count, std::numeric_limits<T>::quiet_NaN())};
}

static_assert(sizeof(ListedPixel) == 8 && sizeof(Peak) == 20, "entries are copied as they travel");

// The entries that `lists` has for `count` frames from `first` on.
size_t Entries(const v1::Lists& lists, uint32_t limit, size_t first, size_t count) {
  size_t entries = 0;
  for (const uint32_t found : std::span(lists.found().data() + first, count)) {
    entries += std::min(found, limit);
  }
  return entries;
}

template <typename Entry>
absl::Status CheckLists(const v1::ResultBatch& batch, const v1::Lists& lists, uint32_t limit,
                        uint64_t frame_pixels) {
  if (limit == 0) return absl::OkStatus();
  const size_t frames = batch.frame_ids().size();
  if (std::cmp_not_equal(lists.found_size(), frames)) {
    return Malformed(absl::StrCat(lists.found_size(), " lists for ", frames, " frames"));
  }
  if (const size_t bytes = Entries(lists, limit, 0, frames) * sizeof(Entry);
      lists.entries().size() != bytes) {
    return Malformed(absl::StrCat("lists of ", lists.entries().size(), " bytes, not ", bytes));
  }
  for (const v1::FrameError& error : batch.errors()) {
    if (lists.found(static_cast<int>(error.index())) > 0) {
      return Malformed("a frame that failed has a list");
    }
  }
  // Whoever reads the lists may use an index on a frame.
  const char* entry = lists.entries().data();
  for (const uint32_t found : lists.found()) {
    uint64_t next = 0;
    for (uint32_t left = std::min(found, limit); left > 0; --left, entry += sizeof(Entry)) {
      uint32_t index = 0;
      std::memcpy(&index, entry + offsetof(Entry, index), sizeof index);
      if (index < next) return Malformed("a list is not in the order of the pixels");
      next = uint64_t{index} + 1;
    }
    if (std::max<uint64_t>(next, found) > frame_pixels) {
      return Malformed(absl::StrCat("a list passes the frame's ", frame_pixels, " pixels"));
    }
  }
  return absl::OkStatus();
}

template <typename Entry>
std::optional<Lists<Entry>> DecodeLists(const v1::Lists& lists, uint32_t limit, size_t first,
                                        size_t count) {
  if (limit == 0) return std::nullopt;
  Lists<Entry> decoded;
  decoded.found.assign(lists.found().data() + first, lists.found().data() + first + count);
  for (const uint32_t found : decoded.found) {
    decoded.starts.push_back(decoded.starts.back() + std::min(found, limit));
  }
  // A string's bytes are aligned like a pointer.
  const Entry* entries =
      reinterpret_cast<const Entry*>(lists.entries().data()) + Entries(lists, limit, 0, first);
  decoded.entries.assign(entries, entries + decoded.starts.back());
  return decoded;
}

template <typename Entry>
std::optional<Lists<Entry>> EmptyLists(uint32_t limit, size_t rows) {
  if (limit == 0) return std::nullopt;
  Lists<Entry> lists{.found = std::vector<uint32_t>(rows)};
  lists.starts.insert(lists.starts.end(), rows, 0);
  return lists;
}

Row FailedRow(const FrameError& error) {
  return {.frame_id = error.frame_id, .status = error.status, .good_frames = 0, .monitor = 0};
}

}  // namespace

ListLimits ListLimits::Of(const Reduction& reduction, Shape frames) {
  const auto limit = [&](const auto& list) {
    return list ? static_cast<uint32_t>(std::min<uint64_t>(list->limit, frames.pixels())) : 0;
  };
  return {.pixels = limit(reduction.pixels),
          .peaks = limit(reduction.peaks),
          .frame_pixels = frames.pixels()};
}

size_t ResultLayout::ListBytesPerFrame() const {
  size_t bytes = 0;
  for (const ListLimits& limits : lists) {
    bytes += limits.pixels * sizeof(ListedPixel) + limits.peaks * sizeof(Peak);
  }
  return bytes;
}

size_t ResultLayout::BytesPerFrame() const {
  return std::accumulate(bins.begin(), bins.end(), size_t{0}) * outputs.size() *
         ValueBytes(float_type);
}

absl::StatusOr<CheckedResults> CheckedResults::Of(const v1::ResultBatch& batch,
                                                  const ResultLayout& layout,
                                                  const std::shared_ptr<const void>& owner,
                                                  const ResultRoom* room) {
  CheckedResults checked(batch, layout);
  const size_t frames = batch.frame_ids().size();
  size_t next = 0;
  for (const v1::FrameError& error : batch.errors()) {
    const int status = error.status();
    if (error.index() < next || error.index() >= frames || status < 1 || status > UINT8_MAX) {
      return Malformed(absl::StrCat("an error with status ", status, " for position ",
                                    error.index(), " of ", frames));
    }
    next = size_t{error.index()} + 1;
  }
  if (std::cmp_not_equal(batch.patterns_size(), layout.bins.size())) {
    return Malformed(absl::StrCat("results for ", batch.patterns_size(), " geometries instead of ",
                                  layout.bins.size()));
  }
  for (int g = 0; g < batch.patterns_size(); ++g) {
    const v1::Patterns& patterns = batch.patterns(g);
    if (std::cmp_not_equal(patterns.invalid_pixels_size(), frames)) {
      return Malformed(absl::StrCat(patterns.invalid_pixels_size(), " invalid-pixel counts for ",
                                    frames, " frames"));
    }
    if (!std::ranges::equal(patterns.arrays(), layout.outputs, {}, &v1::ResultArray::quantity,
                            ToProto<v1::Quantity, Quantity>)) {
      return Malformed("its arrays are not those asked for");
    }
    const size_t value_bytes = ValueBytes(layout.float_type);
    const size_t bytes = frames * layout.bins[g] * value_bytes;
    for (const v1::ResultArray& array : patterns.arrays()) {
      POWDERD_ASSIGN_OR_RETURN(checked.arrays_.emplace_back(),
                               BytesOf(array, value_bytes, owner, room));
      if (const size_t size = checked.arrays_.back().bytes.size(); size != bytes) {
        return Malformed(absl::StrCat("an array of ", size, " bytes, not ", bytes));
      }
    }
    const ListLimits limits = layout.ListsOf(g);
    POWDERD_RETURN_IF_ERROR(
        CheckLists<ListedPixel>(batch, patterns.pixels(), limits.pixels, limits.frame_pixels));
    POWDERD_RETURN_IF_ERROR(
        CheckLists<Peak>(batch, patterns.peaks(), limits.peaks, limits.frame_pixels));
  }
  return checked;
}

Results CheckedResults::Decode(size_t first, size_t count) const {
  const v1::ResultBatch& batch = *batch_;
  const ResultLayout& layout = *layout_;
  Results results;
  results.rows.reserve(count);
  for (const uint64_t id : std::span(batch.frame_ids().data() + first, count)) {
    results.rows.push_back(
        {.frame_id = id, .status = FrameStatus::kGood, .good_frames = 1, .monitor = 1});
  }
  for (const v1::FrameError& error : batch.errors()) {
    if (error.index() < first || error.index() >= first + count) continue;
    const size_t row = error.index() - first;
    results.errors.push_back({.row = row,
                              .frame_id = results.rows[row].frame_id,
                              .status = static_cast<FrameStatus>(error.status()),
                              .message = error.message()});
    results.rows[row] = FailedRow(results.errors.back());
  }
  const auto values = layout.float_type == FloatType::kFloat32 ? Values<float> : Values<double>;
  auto array = arrays_.begin();
  for (int g = 0; g < batch.patterns_size(); ++g) {
    Patterns& patterns = results.patterns.emplace_back();
    const uint32_t* invalid = batch.patterns(g).invalid_pixels().data() + first;
    patterns.invalid_pixels.assign(invalid, invalid + count);
    for (const Quantity quantity : layout.outputs) {
      patterns.arrays.push_back(
          values(quantity, *array++, first * layout.bins[g], count * layout.bins[g]));
    }
    const ListLimits limits = layout.ListsOf(g);
    patterns.pixel_type = layout.pixel_type;
    patterns.pixels =
        DecodeLists<ListedPixel>(batch.patterns(g).pixels(), limits.pixels, first, count);
    patterns.peaks = DecodeLists<Peak>(batch.patterns(g).peaks(), limits.peaks, first, count);
  }
  return results;
}

void CopyArrays(Results& results) {
  for (Patterns& patterns : results.patterns) {
    for (ResultArray& array : patterns.arrays) {
      const auto copy = [&](auto values) {
        return ResultArray(array.quantity(), std::vector(values.begin(), values.end()));
      };
      array =
          array.float_type() == FloatType::kFloat32 ? copy(array.float32()) : copy(array.float64());
    }
  }
}

Results FailedResults(std::vector<FrameError> errors, const ResultLayout& layout) {
  Results results;
  for (FrameError& error : errors) {
    error.row = results.rows.size();
    results.rows.push_back(FailedRow(error));
  }
  const auto fill = layout.float_type == FloatType::kFloat32 ? NanValues<float> : NanValues<double>;
  for (size_t g = 0; g < layout.bins.size(); ++g) {
    Patterns& patterns = results.patterns.emplace_back();
    patterns.invalid_pixels.resize(errors.size());
    for (const Quantity quantity : layout.outputs) {
      patterns.arrays.push_back(fill(quantity, errors.size() * layout.bins[g]));
    }
    patterns.pixel_type = layout.pixel_type;
    patterns.pixels = EmptyLists<ListedPixel>(layout.ListsOf(g).pixels, errors.size());
    patterns.peaks = EmptyLists<Peak>(layout.ListsOf(g).peaks, errors.size());
  }
  results.errors = std::move(errors);
  return results;
}

}  // namespace powderd::client::internal
