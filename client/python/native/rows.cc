#include "client/python/native/rows.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>

#include "client/python/native/bindings.h"
#include "kernels/base/parallel.h"

namespace powderd::python {
namespace {

using formats::RowBatch;
using Target = nb::ndarray<nb::c_contig, nb::device::cpu>;

// A huge page. Fresh memory takes longer to get than to fill, so each thread faults in its own.
constexpr size_t kPieceBytes = size_t{2} << 20;
constexpr size_t kMostThreads = 8;
// A smaller copy takes less time than getting the GIL back may.
constexpr size_t kBytesWorthTheGil = size_t{256} << 10;

// What `of` gives for each batch, in one array.
template <typename T, typename Function>
std::vector<T> Joined(const Rows& rows, Function of) {
  std::vector<T> values;
  for (const RowBatch& batch : rows.batches) {
    const auto& part = of(batch);
    values.insert(values.end(), part.begin(), part.end());
  }
  return values;
}

template <typename T, auto kField>
ArrayOut<T> Column(const Rows& rows) {
  std::vector<T> values;
  for (const RowBatch& batch : rows.batches) {
    for (const client::Row& row : batch.results.rows) values.push_back(static_cast<T>(row.*kField));
  }
  return ToArray(std::move(values));
}

std::vector<std::tuple<int64_t, int, std::string>> Errors(const Rows& rows) {
  std::vector<std::tuple<int64_t, int, std::string>> errors;
  for (const RowBatch& batch : rows.batches) {
    for (const client::FrameError& error : batch.results.errors) {
      errors.emplace_back(error.frame_id, static_cast<int>(error.status), error.message);
    }
  }
  return errors;
}

// Rows x (area, its error, centroid, width).
ArrayOut<double> Regions(const Rows& rows, size_t region) {
  std::vector<double> values;
  for (const RowBatch& batch : rows.batches) {
    for (const formats::Peak& peak : batch.peaks.at(region)) {
      values.insert(values.end(), {peak.area, peak.area_error, peak.centroid, peak.width});
    }
  }
  const size_t count = values.size() / 4;
  return ToArray(std::move(values), {count, 4});
}

// The length of each row's list, and how many were found.
using Counts = std::pair<ArrayOut<int64_t>, ArrayOut<int64_t>>;

// These three are for rows that have such lists. The first geometry makes them.
template <typename Entry>
Counts CountsOf(const Rows& rows, std::optional<client::Lists<Entry>> client::Patterns::* kind) {
  std::vector<int64_t> counts;
  std::vector<int64_t> found;
  for (const RowBatch& batch : rows.batches) {
    const client::Lists<Entry>& lists = (batch.results.patterns.at(0).*kind).value();
    for (size_t row = 0; row < lists.found.size(); ++row) counts.push_back(std::ssize(lists[row]));
    found.insert(found.end(), lists.found.begin(), lists.found.end());
  }
  return {ToArray(std::move(counts)), ToArray(std::move(found))};
}

// With a part for each run of batches of one pixel type: that type, the indices and the bits.
using PixelPart = std::tuple<client::PixelType, ArrayOut<uint32_t>, ArrayOut<uint32_t>>;
std::pair<Counts, std::vector<PixelPart>> Pixels(const Rows& rows) {
  std::vector<PixelPart> parts;
  std::vector<uint32_t> indices;
  std::vector<uint32_t> bits;
  for (size_t i = 0; i < rows.batches.size(); ++i) {
    const client::Patterns& patterns = rows.batches[i].results.patterns.at(0);
    for (const client::ListedPixel& pixel : patterns.pixels.value().entries) {
      indices.push_back(pixel.index);
      bits.push_back(pixel.bits);
    }
    if (i + 1 == rows.batches.size() ||
        rows.batches[i + 1].results.patterns.at(0).pixel_type != patterns.pixel_type) {
      parts.emplace_back(patterns.pixel_type, ToArray(std::exchange(indices, {})),
                         ToArray(std::exchange(bits, {})));
    }
  }
  return {CountsOf(rows, &client::Patterns::pixels), std::move(parts)};
}

// With entries x (row, column, intensity, sigma).
std::pair<Counts, ArrayOut<float>> Peaks(const Rows& rows) {
  std::vector<float> values;
  for (const RowBatch& batch : rows.batches) {
    for (const client::Peak& peak : batch.results.patterns.at(0).peaks.value().entries) {
      values.insert(values.end(), {peak.row, peak.column, peak.intensity, peak.sigma});
    }
  }
  const size_t count = values.size() / 4;
  return {CountsOf(rows, &client::Patterns::peaks), ToArray(std::move(values), {count, 4})};
}

// NumPy's name for the type of each output.
std::map<std::string, std::string> Types(const Rows& rows, size_t geometry) {
  std::map<std::string, std::string> types;
  for (const client::ResultArray& array : rows.batches.at(0).results.patterns.at(geometry).arrays) {
    types.emplace(array.name(),
                  array.float_type() == client::FloatType::kFloat32 ? "float32" : "float64");
  }
  return types;
}

// One output of all batches, and where it goes.
class Transfer {
 public:
  Transfer(const Rows& rows, size_t geometry, const std::string& name, const Target& target)
      : to_(target.data()), single_(target.dtype() == nb::dtype<float>()) {
    size_t size = 0;
    for (const RowBatch& batch : rows.batches) {
      const client::ResultArray* array = batch.results.patterns.at(geometry).Find(name);
      if (array == nullptr) throw nb::key_error(name.c_str());
      parts_.emplace_back(std::exchange(size, size + array->size()), array);
    }
    if (size != target.size() || !(single_ || target.dtype() == nb::dtype<double>())) {
      throw nb::value_error("the array does not fit the rows");
    }
  }

  // Of the values from `first` up to `end`.
  void Copy(size_t first, size_t end) const {
    for (const auto& [start, array] : parts_) {
      const size_t from = std::max(first, start);
      const size_t until = std::min(end, start + array->size());
      if (from >= until) continue;
      array->float_type() == client::FloatType::kFloat32
          ? Store(array->float32().subspan(from - start, until - from), from)
          : Store(array->float64().subspan(from - start, until - from), from);
    }
  }

 private:
  template <typename T>
  void Store(std::span<const T> values, size_t place) const {
    if (single_) {
      std::ranges::copy(values, static_cast<float*>(to_) + place);
    } else {
      std::ranges::copy(values, static_cast<double*>(to_) + place);
    }
  }

  void* to_;
  bool single_;
  std::vector<std::pair<size_t, const client::ResultArray*>> parts_;  // With where each starts.
};

// Copies outputs into each geometry's `targets`, and lets go of all rows.
void MoveInto(Rows& rows, const std::vector<std::map<std::string, Target>>& targets) {
  std::vector<Transfer> transfers;
  std::vector<std::tuple<size_t, size_t, size_t>> pieces;  // A transfer, and a range of values.
  size_t bytes = 0;
  for (size_t geometry = 0; geometry < targets.size(); ++geometry) {
    for (const auto& [name, target] : targets[geometry]) {
      transfers.emplace_back(rows, geometry, name, target);
      bytes += target.nbytes();
      const size_t most = kPieceBytes / target.itemsize();
      const size_t before = reinterpret_cast<uintptr_t>(target.data()) / target.itemsize() % most;
      for (size_t first = 0, end = most - before; first < target.size(); first = end, end += most) {
        pieces.emplace_back(transfers.size() - 1, first, std::min(end, target.size()));
      }
    }
  }
  std::atomic<size_t> next = 0;
  const auto work = [&](size_t /*thread*/) {
    for (size_t i = next++; i < pieces.size(); i = next++) {
      const auto [transfer, first, end] = pieces[i];
      transfers[transfer].Copy(first, end);
    }
  };
  const auto move = [&] {
    try {
      ParallelFor(std::clamp<size_t>(bytes / kPieceBytes, 1, kMostThreads), work);
    } catch (const std::exception&) {
      work(0);  // There is no thread to be had.
    }
    rows.batches.clear();
  };
  bytes < kBytesWorthTheGil ? move() : WithoutGil(move);
}

}  // namespace

void BindRows(nb::module_& module) {
  nb::class_<Rows>(module, "Rows")
      .def("index", Column<int64_t, &client::Row::frame_id>)
      .def("status", Column<uint8_t, &client::Row::status>)
      .def("good_frames", Column<int64_t, &client::Row::good_frames>)
      .def("monitor", Column<double, &client::Row::monitor>)
      .def("errors", Errors)
      .def("invalid_pixels",
           [](const Rows& rows, size_t geometry) {
             return ToArray(Joined<int64_t>(rows, [geometry](const RowBatch& batch) -> auto& {
               return batch.results.patterns.at(geometry).invalid_pixels;
             }));
           })
      .def("metadata",
           [](const Rows& rows, size_t field) {
             return ToArray(Joined<double>(rows, [field](const RowBatch& batch) -> auto& {
               return batch.metadata.at(field);
             }));
           })
      .def("regions", Regions)
      .def("pixels", Pixels)
      .def("peaks", Peaks)
      .def("types", Types)
      .def("move_into", MoveInto, nb::arg("targets").noconvert(),
           nb::sig("def move_into(self, targets: collections.abc.Sequence[collections.abc.Mapping["
                   "str, NDArray[numpy.floating]]]) -> None"));
}

}  // namespace powderd::python
