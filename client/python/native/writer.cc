// Writes a result from Python's arrays.
#include <nanobind/stl/array.h>

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "client/formats/result/result_writer.h"
#include "client/job/result_sink.h"
#include "client/python/native/bindings.h"
#include "client/python/native/options.h"

namespace powderd::python {
namespace {

using formats::ResultWriter;
// Id, status, good frames and monitor.
using Row = std::tuple<uint64_t, uint8_t, uint32_t, double>;
// Row, id and status.
using Error = std::tuple<size_t, uint64_t, uint8_t>;
// The invalid pixels of each row, and the outputs.
using Patterns = std::pair<std::vector<uint64_t>, std::map<std::string, ArrayIn<double>>>;
// The length of each row's list, how many were found, and the entries, each as a line of numbers.
template <typename T>
using ListsIn = std::optional<std::tuple<std::vector<uint32_t>, std::vector<uint32_t>, ImageIn<T>>>;

// `make` gets the `width` numbers of an entry.
template <typename T, typename Make>
auto ToLists(const ListsIn<T>& given, size_t rows, size_t width, Make make) {
  std::optional<client::Lists<std::invoke_result_t<Make, const T*>>> lists;
  if (!given) return lists;
  const auto& [counts, found, numbers] = *given;
  lists.emplace().found = found;
  for (const uint32_t count : counts) lists->starts.push_back(lists->starts.back() + count);
  if (counts.size() != rows || found.size() != rows || numbers.shape(0) != lists->starts.back() ||
      numbers.shape(1) != width) {
    throw nb::value_error("the lists do not fit the rows");
  }
  lists->entries.reserve(numbers.shape(0));
  for (size_t i = 0; i < numbers.size(); i += width) {
    lists->entries.push_back(make(numbers.data() + i));
  }
  return lists;
}

std::shared_ptr<ResultWriter> Open(formats::Output output, formats::ResultDescription description,
                                   const std::vector<std::string>& outputs) {
  for (const std::string& name : outputs) description.outputs.push_back(QuantityOf(name));
  Check(formats::CheckEnding(output.path));
  if (const formats::TextFormat* format = formats::FindTextFormat(output.path)) {
    // As `powder export` does, but a format with no default takes the result's own unit.
    const absl::StatusOr<std::string> unit = formats::TextUnit(output.path, output.unit);
    const bool unchosen = description.geometries.at(0).radial.unit == client::PoniSource().unit;
    if (!output.unit.empty() || !format->any_unit || (unchosen && unit.ok())) {
      output.unit = Checked(unit);
    }
  }
  return Run([output = std::move(output), description = std::move(description)](
                 const std::stop_token&) -> absl::StatusOr<std::unique_ptr<ResultWriter>> {
    auto writer = ResultWriter::Open(output, description);
    POWDERD_RETURN_IF_ERROR(job::AsOutputRefusal(writer.status()));
    return writer;
  });
}

class Writer {
 public:
  Writer(const std::string& path, bool force, const std::string& unit,
         const std::vector<std::string>& inputs, const formats::ResultDescription& description,
         const std::vector<std::string>& outputs)
      : writer_(Open(
            {.path = path, .overwrite = force, .inputs = inputs, .unit = unit, .resumable = false},
            description, outputs)) {}

  // `regions` has, for each, rows x (area, its error, centroid, width). A pixel is its index and
  // its bits, and a peak its row, column, intensity and sigma.
  void Append(const std::vector<Row>& rows, const std::vector<Error>& errors,
              const std::vector<Patterns>& patterns, std::vector<std::vector<double>> metadata,
              const std::vector<std::vector<std::array<double, 4>>>& regions,
              const ListsIn<uint32_t>& pixels, const ListsIn<float>& peaks) {
    using client::FrameStatus;
    formats::RowBatch batch{.metadata = std::move(metadata)};
    client::Results& results = batch.results;
    for (const auto& [id, status, good_frames, monitor] : rows) {
      results.rows.push_back({id, static_cast<FrameStatus>(status), good_frames, monitor});
    }
    for (const auto& [row, id, status] : errors) {
      results.errors.push_back({row, id, static_cast<FrameStatus>(status), ""});
    }
    for (const auto& [invalid_pixels, outputs] : patterns) {
      client::Patterns& added = results.patterns.emplace_back();
      added.invalid_pixels = invalid_pixels;
      for (const auto& [name, values] : outputs) {
        added.arrays.emplace_back(QuantityOf(name), ToVector(values));
      }
    }
    results.patterns.at(0).pixels = ToLists(pixels, rows.size(), 2, [](const uint32_t* parts) {
      return client::ListedPixel{.index = parts[0], .bits = parts[1]};
    });
    results.patterns.at(0).peaks = ToLists(peaks, rows.size(), 4, [](const float* parts) {
      return client::Peak{
          .row = parts[0], .column = parts[1], .intensity = parts[2], .sigma = parts[3]};
    });
    for (const auto& region : regions) {
      std::vector<formats::Peak>& added = batch.peaks.emplace_back();
      for (const auto& [area, error, centroid, width] : region) {
        added.push_back({area, error, centroid, width});
      }
    }
    Await([writer = writer_.get(), batch = std::move(batch)](const std::stop_token&) {
      return writer->Append(batch);
    });
  }

  // Returns what the format could not hold, if anything.
  std::string Commit() {
    Await([writer = writer_.get()](const std::stop_token&) { return writer->Commit(); });
    return writer_->warning();
  }

  // Returns the path of what is left unfinished, if anything is.
  std::string Suspend() {
    return Run([writer = writer_.get()](const std::stop_token&) {
      return absl::StatusOr<std::string>(writer->Suspend());
    });
  }

 private:
  Local<ResultWriter> writer_;
};

}  // namespace

void BindWriter(nb::module_& module) {
  using nb::arg;
  module.def("is_text", [](const std::string& path) {
    return formats::FormatOf(path) != formats::OutputFormat::kNexus;
  });
  module.def("unit_of",
             [](const std::string& path) { return formats::UnitOf(formats::FormatOf(path)); });
  nb::class_<Writer>(module, "Writer")
      .def(nb::init<const std::string&, bool, const std::string&, const std::vector<std::string>&,
                    const formats::ResultDescription&, const std::vector<std::string>&>())
      .def("append", &Writer::Append, arg("rows"), arg("errors"), arg("patterns"), arg("metadata"),
           arg("regions"), arg("pixels").none(), arg("peaks").none())
      .def("commit", &Writer::Commit)
      .def("suspend", &Writer::Suspend);
}

}  // namespace powderd::python
