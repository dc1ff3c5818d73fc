#include "client/job/several_source.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/formats/scan/same_points.h"
#include "client/job/detector_scan.h"
#include "client/job/part_sums.h"
#include "client/job/reworded.h"
#include "client/job/scan_beam.h"
#include "client/job/several_options.h"
#include "client/job/spans.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

// With `by_centers`, they span those of all pixels, masked or not, as pyFAI's MultiGeometry has it.
absl::Status AddPanelSpans(const Panel& panel, size_t index, bool by_centers, client::Part& all) {
  client::PoniSource source = panel.sources[index];
  source.part.reset();
  client::PixelMaps maps{.corners = panel.maps.corners};
  if (by_centers) {
    source.split = client::Split::kNo;
    source.mask_only = true;
  } else {
    maps.mask = panel.maps.mask;
  }
  for (const Placement& placement : panel.placements) {
    const absl::Status status = AddSpans(placement.Of(source), maps, all);
    if (!status.ok()) return Reworded(status, absl::StrCat(panel.label, status.message()));
  }
  return absl::OkStatus();
}

absl::Status ShareSpans(bool by_centers, std::vector<Panel>& panels) {
  for (size_t g = 0; g < panels[0].sources.size(); ++g) {
    if (!NeedsSpans(panels[0].sources[g])) continue;
    client::Part all;
    for (const Panel& panel : panels) {
      POWDERD_RETURN_IF_ERROR(AddPanelSpans(panel, g, by_centers, all));
    }
    for (Panel& panel : panels) panel.sources[g].part = all;
  }
  return absl::OkStatus();
}

class SeveralSource final : public FrameSource {
 public:
  absl::StatusOr<Inputs> Open(const Options& options,
                              std::span<const client::Geometry> /*registered*/) override {
    const auto has_positions = [](const DetectorWords& own) { return own.contains("position"); };
    moves_ = !options.positions.empty() || std::ranges::any_of(options.detectors, has_positions);
    like_multigeometry_ = moves_ || !options.detectors.empty();
    const DetectorScan::Role role{
        .per_steradian = like_multigeometry_ && options.source.solid_angle,
        .one_row = moves_ && !options.given.contains("--merge") && options.group_by.empty() &&
                   !options.map};
    POWDERD_RETURN_IF_ERROR(OpenScans(options, role));
    POWDERD_RETURN_IF_ERROR(CheckBeams(options));
    Inputs inputs = scans_[0]->inputs();
    for (size_t i = 1; i < scans_.size(); ++i) {
      const Inputs& own = scans_[i]->inputs();
      inputs.files.insert(inputs.files.end(), own.files.begin(), own.files.end());
      inputs.remarks.insert(inputs.remarks.end(), own.remarks.begin(), own.remarks.end());
    }
    if (role.per_steradian) {
      inputs.remarks.emplace_back("note: intensities are per steradian, as in MultiGeometry");
    }
    if (role.one_row && first().scan().frames() > 1) {
      inputs.remarks.emplace_back(
          "note: all frames make one pattern; --merge N or --group-by makes several");
    }
    return inputs;
  }

  absl::StatusOr<std::vector<client::Geometry>> MakeGeometries(const client::Client& client,
                                                               const Options& options,
                                                               const GeometryInputs& inputs,
                                                               const Say& say) override {
    std::vector<Panel> panels;
    for (const auto& scan : scans_) {
      POWDERD_ASSIGN_OR_RETURN(panels.emplace_back(), scan->MakePanel());
    }
    POWDERD_RETURN_IF_ERROR(ShareSpans(like_multigeometry_, panels));
    const std::vector<client::Geometry> none;
    return parts_.emplace(client, options, std::move(panels))
        .Survey({options, inputs, none}, say, ones_);
  }

  void Describe(const Options& options, formats::ResultDescription& description) const override {
    first().Describe(scans_[0]->options(), description);
    scans_[0]->Record(description);
    const auto contradicts = [](const auto& scan) {
      return scan->source().contradicts_wavelength();
    };
    if (std::ranges::any_of(scans_, contradicts)) {
      for (client::Geometry& each : description.geometries) each.provenance.wavelength.reset();
    }
    if (like_multigeometry_ && options.source.solid_angle) {
      description.settings.emplace_back("per_steradian", true);
    }
    if (options.detectors.empty()) return;
    description.monitor_applied = !scans_[0]->options().monitors.empty();
    const auto common = description.settings;
    description.settings.emplace_back("detectors", static_cast<int64_t>(scans_.size()));
    for (size_t i = 0; i < scans_.size(); ++i) RecordDetector(i, common, description);
  }

  std::span<const formats::FrameValues> kept() const override { return first().kept(); }
  uint64_t lost_frames() const override { return first().lost_frames(); }
  const client::Patterns* ones() const override { return &ones_; }
  bool pools_frames() const override { return moves_; }

  absl::Status Send(const Job& job, const PixelRule& /*rule*/, uint64_t done,
                    Feeder& feeder) override {
    if (!parts_) return absl::InternalError("several detectors need geometries of their own");
    const absl::Status status = first().SendSums(*parts_, job, done, moves_, feeder);
    parts_.reset();
    return status;
  }

 private:
  const ScanSource& first() const { return scans_[0]->source(); }

  absl::Status OpenScans(const Options& options, DetectorScan::Role role) {
    std::vector<Options> all;
    std::vector<std::vector<std::string>> images;
    for (size_t i = 0; i < options.detectors.size(); ++i) {
      POWDERD_ASSIGN_OR_RETURN(all.emplace_back(), DetectorOptions(options, i));
      images.push_back(ListImages(all.back()));
    }
    if (all.empty()) all.push_back(options);
    images.resize(all.size());
    std::vector<std::vector<std::string>> absent = formats::AbsentImages(images);
    for (size_t i = 0; i < all.size(); ++i) {
      if (!options.detectors.empty()) role.label = absl::StrCat("detector ", i + 1, ": ");
      role.absent = std::move(absent[i]);
      POWDERD_ASSIGN_OR_RETURN(auto scan, DetectorScan::Open(std::move(all[i]), role));
      scans_.push_back(std::move(scan));
      role.first = scans_[0].get();
    }
    return absl::OkStatus();
  }

  absl::Status CheckBeams(const Options& options) const {
    std::vector<formats::FrameValues> beams;
    beams.reserve(scans_.size());
    for (const auto& scan : scans_) beams.push_back(scan->Wavelengths());
    formats::ResultDescription rows{.merge = options.stream.merge};
    first().DescribeRows(rows);
    const bool is_constant =
        std::ranges::all_of(beams, [](const auto& beam) { return beam.values.empty(); });
    return CheckOneBeamInRows(options.source, rows, beams,
                              is_constant ? ", or the one --wavelength that all detectors saw"
                                          : ", or make a row of each wavelength");
  }

  // Adds its own settings, and any that differ from the `common` ones, as detector_2_dark and so
  // on.
  void RecordDetector(size_t index, const decltype(formats::ResultDescription::settings)& common,
                      formats::ResultDescription& description) const {
    const DetectorScan& scan = *scans_[index];
    const Job job{scan.options(), scan.inputs().geometry, description.geometries};
    formats::ResultDescription own = job.Describe(scan.inputs().rule);
    if (index > 0) {
      scan.source().Describe(scan.options(), own);
      scan.Record(own);
    }
    if (own.no_dummy) own.settings.emplace_back("no_dummy", true);
    if (own.dummy) {
      own.settings.emplace_back("dummy", own.dummy->value);
      own.settings.emplace_back("delta_dummy", own.dummy->delta);
    }
    for (auto& setting : own.settings) {
      const bool is_own = index > 0 && IsOfDetector(setting.first);
      if (!is_own && std::ranges::count(common, setting) > 0) continue;
      description.settings.emplace_back(absl::StrCat("detector_", index + 1, "_", setting.first),
                                        std::move(setting.second));
    }
    for (auto& [name, stamp] : own.stamps) {
      description.stamps.emplace_back(absl::StrCat(name, " of detector ", index + 1),
                                      std::move(stamp));
    }
  }

  bool moves_ = false;
  bool like_multigeometry_ = false;  // An energy scan is not: its rows are those of one detector.
  std::vector<std::unique_ptr<DetectorScan>> scans_;
  std::optional<PartGeometries> parts_;
  client::Patterns ones_;
};

}  // namespace

std::unique_ptr<FrameSource> SourceOfFiles(const Options& options) {
  if (IsSeveral(options)) return std::make_unique<SeveralSource>();
  return std::make_unique<ScanSource>();
}

}  // namespace powderd::job
