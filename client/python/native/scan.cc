// Looks at scans, without a daemon.
#include <cmath>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "client/formats/scan/scan_names.h"
#include "client/job/dark.h"
#include "client/job/inspection.h"
#include "client/job/scan_source.h"
#include "client/python/native/bindings.h"
#include "client/python/native/options.h"

namespace powderd::python {
namespace {

// What is known of a scan whose files are closed again.
struct Survey {
  std::vector<std::pair<std::string, std::string>> locations;
  std::vector<std::string> files;
  client::Shape shape;
  client::PixelType type{};
  std::tuple<uint64_t, uint64_t, uint64_t> selection;  // Start, step and count.
  std::optional<client::Image<uint8_t>> gaps;
  std::vector<std::string> remarks;
  std::vector<double> monitor;  // By frame number.
};

Survey SurveyOf(const formats::ScanReader& scan) {
  Survey survey;
  for (const auto& [file, dataset] : scan.locations()) survey.locations.emplace_back(file, dataset);
  survey.files = scan.files();
  survey.shape = scan.shape();
  survey.type = scan.pixel_type();
  survey.selection = {scan.selection().start, scan.selection().step, scan.selection().count};
  if (!scan.gaps().empty()) survey.gaps = {scan.shape(), scan.gaps()};
  survey.remarks = scan.remarks();
  return survey;
}

absl::StatusOr<Survey> Look(const job::Options& options) {
  POWDERD_ASSIGN_OR_RETURN(const auto scan, job::OpenScan(options, {}));
  Survey survey = SurveyOf(*scan);
  if (!options.dark.empty()) {
    POWDERD_ASSIGN_OR_RETURN(const auto geometry, ReadGeometry(options, scan->shape()));
    POWDERD_RETURN_IF_ERROR(job::CheckDark(options, geometry, *scan));
  }
  if (std::vector<std::string> files; !options.monitors.empty()) {
    auto monitor = job::ReadMonitor(options, *scan, files);
    if (!monitor.ok()) return formats::WithRemarks(monitor.status(), scan->remarks());
    survey.monitor = *std::move(monitor);
  }
  return survey;
}

// A scan as `integrate` opens it with these options, which are complete and have a PONI.
class Scan {
 public:
  explicit Scan(const job::Options& options)
      : open_(Read([options]() -> absl::StatusOr<std::shared_ptr<Open>> {
          job::ScanSource source;
          POWDERD_ASSIGN_OR_RETURN(job::Inputs inputs, source.Open(options, {}));
          return std::make_shared<Open>(Open{std::move(source), std::move(inputs)});
        })) {}

  Survey survey() const {
    Survey survey = SurveyOf(open_->source.scan());
    survey.remarks = open_->inputs.remarks;
    survey.monitor = open_->source.monitor();
    return survey;
  }

  job::GeometryInputs geometry() const { return open_->inputs.geometry; }

  // With NaN for each invalid pixel. Nothing for a frame that is missing.
  std::optional<ArrayOut<float>> Values(uint64_t number) const {
    using Image = std::optional<client::Image<float>>;
    return ToArray(Read([open = open_.get(), number]() -> absl::StatusOr<Image> {
      const auto& [source, inputs] = *open;
      const formats::StoredFrame frame = source.scan().ReadNumber(number);
      if (frame.status == client::FrameStatus::kMissing) return Image();
      if (frame.status != client::FrameStatus::kGood) return absl::DataLossError(frame.problem);
      POWDERD_ASSIGN_OR_RETURN(job::Pixels pixels,
                               source.pixels().Values(inputs.rule, number, frame));
      client::StreamOptions stream;
      inputs.rule.ApplyToDecoded(stream);
      for (size_t i = 0; stream.mask && i < pixels.size(); ++i) {
        if (stream.mask->pixels[i] != 0) pixels[i] = NAN;
      }
      return Image({source.scan().shape(), std::move(pixels)});
    }));
  }

 private:
  struct Open {
    job::ScanSource source;
    job::Inputs inputs;
  };

  Local<Open> open_;
};

void BindInspection(nb::module_& module) {
  using job::Inspection, job::OfferedValue;
  nb::class_<OfferedValue>(module, "OfferedValue")
      .def_ro("name", &OfferedValue::name)
      .def_ro("source", &OfferedValue::source)
      .def_ro("units", &OfferedValue::units)
      .def_ro("low", &OfferedValue::low)
      .def_ro("high", &OfferedValue::high)
      .def_ro("texts", &OfferedValue::texts)
      .def_ro("text_count", &OfferedValue::text_count)
      .def_ro("unknown", &OfferedValue::unknown)
      .def_ro("kept_as", &OfferedValue::kept_as)
      .def_ro("problem", &OfferedValue::problem);
  nb::class_<Inspection>(module, "Inspection")
      .def_ro("scans", &Inspection::scans)
      .def_ro("files", &Inspection::files)
      .def_ro("total_frames", &Inspection::total_frames)
      .def_ro("frames", &Inspection::frames)
      .def_ro("shape", &Inspection::shape)
      .def_ro("type", &Inspection::type)
      .def_ro("mesh", &Inspection::mesh)
      .def_ro("values", &Inspection::values)
      .def_ro("value_step", &Inspection::value_step)
      .def_ro("masks", &Inspection::masks)
      .def_ro("pixel_rule", &Inspection::pixel_rule)
      .def_ro("remarks", &Inspection::remarks)
      .def("text", [](const Inspection& inspection) { return job::Format(inspection); });
  module.def("inspect", [](const job::Options& options) {
    return Read([options] { return job::Inspect(options); });
  });
}

}  // namespace

void BindScan(nb::module_& module) {
  BindInspection(module);
  nb::class_<Survey>(module, "Survey")
      .def_ro("locations", &Survey::locations)
      .def_ro("files", &Survey::files)
      .def_ro("shape", &Survey::shape)
      .def_ro("type", &Survey::type)
      .def_ro("selection", &Survey::selection)
      .def_ro("remarks", &Survey::remarks)
      .def("gaps", [](const Survey& survey) { return ToArray(survey.gaps); })
      .def("monitor", [](const Survey& survey) { return ToArray(survey.monitor); });
  module.def("survey",
             [](const job::Options& options) { return Read([options] { return Look(options); }); });
  nb::class_<Scan>(module, "Scan")
      .def(nb::init<const job::Options&>())
      .def("survey", &Scan::survey)
      .def("geometry", &Scan::geometry)
      .def("values", &Scan::Values);
}

}  // namespace powderd::python
