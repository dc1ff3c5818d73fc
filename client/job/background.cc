#include "client/job/background.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cpp/stream/merger.h"
#include "client/formats/result/job_record.h"
#include "client/formats/scan/scan_names.h"
#include "client/job/background_inputs.h"
#include "client/job/reductions.h"
#include "client/job/reworded.h"
#include "client/job/scan_source.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

using client::Quantity;
using formats::ScanReader;
using Geometries = std::span<const client::Geometry>;
using OpenedScan = absl::StatusOr<std::unique_ptr<ScanReader>>;

absl::Status OfBackground(const absl::Status& status) {
  return status.ok() ? status : Reworded(status, absl::StrCat("background: ", status.message()));
}

// The sample's choice of pixels, corrections and average, for the sums of single frames.
Options OwnOptions(const Options& options) {
  // A dark or a mask that the user names is part of the sample's geometry already.
  Options own;
  own.scan = options.background;
  if (options.wavelength != WavelengthOf::kBoth) own.wavelength = WavelengthOf::kPoni;
  own.as_stored = options.as_stored;
  own.poni = options.poni;
  own.source = options.source;
  own.mask_only = !options.Applies(kScanMask);
  own.flat = options.flat;
  own.contents = options.contents;
  own.with_pattern = options.with_pattern;
  own.spots = options.spots;
  if (own.spots.peaks) own.spots.sigma_clip = ReductionsOf(options, 1)[0].sigma_clip->threshold;
  own.spots.peaks = false;
  own.spots.pixels_above.reset();
  client::StreamOptions& stream = own.stream = options.stream;
  stream.outputs = {Quantity::kSumSignal, Quantity::kSumNormalization};
  if (stream.error_model != client::ErrorModel::kNone) {
    stream.outputs.push_back(Quantity::kSumVariance);
  }
  stream.float_type = client::FloatType::kFloat64;
  stream.empty.reset();
  stream.merge = 1;
  stream.name = "background";
  stream.shared = false;
  return own;
}

// The sums behind a quantile are those of a few pixels, whose weight says nothing about the frame.
// So each frame's are scaled to weigh as much as its monitor.
void WeighByMonitor(const std::vector<client::Row>& rows, client::Patterns& patterns) {
  const client::ResultArray normalization = *patterns.Find(Quantity::kSumNormalization);
  const size_t bins = normalization.size() / rows.size();
  for (client::ResultArray& array : patterns.arrays) {
    std::vector<double> sums(array.float64().begin(), array.float64().end());
    for (size_t at = 0; at < sums.size(); ++at) {
      if (normalization[at] == 0) continue;
      const double scale = rows[at / bins].monitor / normalization[at];
      sums[at] *= array.quantity() == Quantity::kSumVariance ? scale * scale : scale;
    }
    array = {array.quantity(), std::move(sums)};
  }
}

// With the sample's --channel, unless the frames have only one. `dataset` is for the locations that
// name none.
OpenedScan OpenAt(Options own, const std::string& dataset, const std::string& channel,
                  Geometries registered) {
  for (formats::Location& location : own.scan.locations) {
    if (location.dataset.empty()) location.dataset = dataset;
  }
  own.scan.channel = channel;
  OpenedScan scan = OpenScan(own, registered);
  if (scan.ok() || channel.empty()) return scan;
  own.scan.channel.clear();
  OpenedScan plain = OpenScan(own, registered);
  return plain.ok() ? std::move(plain) : std::move(scan);
}

// A file that has the sample's dataset gives that, so that it cannot give another detector's.
OpenedScan OpenFrames(const Options& options, const Options& own, const ScanReader& sample,
                      Geometries registered) {
  const std::string& channel = options.scan.channel;
  OpenedScan chosen = OpenAt(own, "", channel, registered);
  if (chosen.ok() && ((*chosen)->images() != nullptr || (*chosen)->files().empty())) return chosen;
  if (!options.dataset.empty()) return OpenAt(own, options.dataset, channel, registered);
  // Among the scans of another file, the sample's number means nothing.
  const bool decided = chosen.ok() || HasFile(sample, own.scan.locations[0].file);
  if (options.scan.locations[0].dataset.empty() || !decided) return chosen;
  OpenedScan alike = OpenAt(own, sample.location().dataset, channel, registered);
  return alike.ok() ? std::move(alike) : std::move(chosen);
}

class ScanBackground final : public Background {
 public:
  explicit ScanBackground(const Options& options)
      : own_(OwnOptions(options)),
        scale_(options.background_scale.value_or(1)),
        empty_(options.stream.empty.value_or(NAN)) {}

  absl::Status OpenFiles(const Options& options, Geometries registered, Inputs& sample_inputs) {
    POWDERD_ASSIGN_OR_RETURN(const auto sample, OpenScan(options, registered));
    POWDERD_ASSIGN_OR_RETURN(auto opened, OpenFrames(options, own_, *sample, registered));
    const ScanReader& scan = *opened;
    for (std::string remark : scan.remarks()) {
      remarks_.push_back(remark.insert(remark.find(' '), " background:"));
    }
    POWDERD_RETURN_IF_ERROR(CheckSetUp(options, *sample, scan));
    POWDERD_ASSIGN_OR_RETURN(Inputs inputs,
                             source_.emplace(std::move(opened)).Inspect(own_, registered));
    std::vector<std::string>& files = sample_inputs.files;
    files.insert(files.end(), inputs.files.begin(), inputs.files.end());
    POWDERD_ASSIGN_OR_RETURN(picks_.monitor,
                             ReadBackgroundMonitor(options, *sample, scan, own_, files));
    picks_.places.resize(scan.frames());
    std::iota(picks_.places.begin(), picks_.places.end(), 0);
    POWDERD_RETURN_IF_ERROR(CheckExposure(options, *sample, scan, picks_.monitor, sample_inputs));

    // Its frames are judged with the sample's masks too. Its own travel with the stream, as they do
    // for any geometry that is registered already.
    std::optional<client::Image<uint8_t>> mask = inputs.geometry.maps.mask;
    if (const auto& samples = sample_inputs.geometry.maps.mask) {
      AddMask(*samples, inputs.geometry.maps.mask);
    }
    POWDERD_RETURN_IF_ERROR(source_->Judge(registered, inputs));
    if (!own_.poni.empty()) inputs.geometry.maps = {.mask = std::move(mask)};
    own_.poni.clear();
    inputs_ = std::move(inputs);
    sample_inputs.remarks.insert(sample_inputs.remarks.end(), remarks_.begin(), remarks_.end());
    return absl::OkStatus();
  }

  const std::vector<std::string>& remarks() const { return remarks_; }

  absl::Status Measure(const client::Client& client, const Job& job, const Say& say,
                       formats::ResultDescription& description) override {
    POWDERD_ASSIGN_OR_RETURN(const client::Results mean, Integrate(client, job));
    const uint64_t good = mean.rows[0].good_frames;
    if (good == 0) {
      return absl::InvalidArgumentError("background: none of its frames is good; " +
                                        mean.errors[0].message);
    }
    if (!mean.errors.empty()) {
      say(absl::StrCat("warning: background: ", mean.errors.size(), " of its ",
                       picks_.places.size(), " frames failed or are missing, and are left out; ",
                       mean.errors[0].message));
    }
    for (const client::Patterns& patterns : mean.patterns) {
      formats::BackgroundPattern& pattern = patterns_.emplace_back();
      for (const client::ResultArray& array : patterns.arrays) {
        (array.quantity() == Quantity::kSigma ? pattern.sigma : pattern.intensity)
            .assign(array.float64().begin(), array.float64().end());
      }
    }
    description.background = patterns_;
    description.background_scale = scale_;
    description.settings.emplace_back("background_good_frames", static_cast<int64_t>(good));
    Record(description);
    return absl::OkStatus();
  }

  void Subtract(client::Results& rows) const override {
    for (size_t g = 0; scale_ != 0 && g < patterns_.size(); ++g) {
      const client::ResultArray normalization = *rows.patterns[g].Find(Quantity::kSumNormalization);
      for (client::ResultArray& array : rows.patterns[g].arrays) {
        if (array.quantity() != Quantity::kIntensity && array.quantity() != Quantity::kSigma)
          continue;
        array = Subtracted(array, normalization.float64(), patterns_[g]);
      }
    }
  }

 private:
  // Into one row.
  absl::StatusOr<client::Results> Integrate(const client::Client& client, const Job& job) {
    const Job own{own_, inputs_->geometry, job.geometries};
    client::StreamOptions merged = own.StreamOptions();
    merged.outputs = {Quantity::kIntensity};
    if (merged.error_model != client::ErrorModel::kNone) merged.outputs.push_back(Quantity::kSigma);
    merged.merge = std::numeric_limits<uint32_t>::max();
    client::internal::Merger merger(merged, job.geometries);
    const auto add = [&](client::Results frames) {
      for (size_t g = 0; g < merged.reductions.size(); ++g) {
        if (merged.reductions[g].quantiles) WeighByMonitor(frames.rows, frames.patterns[g]);
      }
      merger.Add(frames);
      return absl::OkStatus();
    };
    Feeder feeder(client, add, {}, [] {});
    absl::Status status = source_->Send(own, inputs_->rule, picks_, feeder);
    if (status.ok()) status = feeder.Finish();
    POWDERD_RETURN_IF_ERROR(OfBackground(status));
    return merger.Flush();
  }

  // By its files, and not by its pattern, whose last bits may depend on the device.
  void Record(formats::ResultDescription& description) const {
    formats::ResultDescription own;
    source_->Describe(own_, own);
    RecordValues(own_, own.settings);
    if (!inputs_->geometry.masks.empty())
      own.settings.emplace_back("mask", inputs_->geometry.masks);
    inputs_->rule.Record(own.settings);
    for (auto& [name, value] : own.settings) {
      description.settings.emplace_back(name == "scans" ? "background" : "background_" + name,
                                        std::move(value));
    }
    own.stamps.emplace_back("the checksum of the monitor", formats::Checksum(picks_.monitor));
    for (auto& [name, stamp] : own.stamps) {
      description.stamps.emplace_back(name + " of the background", std::move(stamp));
    }
  }

  client::ResultArray Subtracted(const client::ResultArray& array,
                                 std::span<const double> normalization,
                                 const formats::BackgroundPattern& pattern) const {
    const bool is_sigma = array.quantity() == Quantity::kSigma;
    const std::vector<double>& other = is_sigma ? pattern.sigma : pattern.intensity;
    std::vector<double> values(array.float64().begin(), array.float64().end());
    for (size_t start = 0; start < values.size(); start += other.size()) {
      for (size_t bin = 0; bin < other.size(); ++bin) {
        // A bin that the sample lacks stays as it is, and so does a failed row.
        if (!(std::abs(normalization[start + bin]) > 0)) continue;
        double& value = values[start + bin];
        const double scaled = scale_ * other[bin];
        value = is_sigma ? std::sqrt(value * value + scaled * scaled) : value - scaled;
        if (std::isnan(scaled)) value = empty_;
      }
    }
    return {array.quantity(), std::move(values)};
  }

  Options own_;
  const double scale_;
  const double empty_;
  std::optional<ScanSource> source_;
  std::optional<Inputs> inputs_;
  Picks picks_;
  std::vector<std::string> remarks_;
  std::vector<formats::BackgroundPattern> patterns_;  // By geometry.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Background>> Background::Open(const Options& options,
                                                             Geometries registered,
                                                             Inputs& sample) {
  if (options.scan.locations.empty() || !options.stream.outputs.empty()) {
    return UsageError("--background is for a scan, and excludes a choice of outputs");
  }
  auto background = std::make_unique<ScanBackground>(options);
  const absl::Status status = OfBackground(background->OpenFiles(options, registered, sample));
  if (!status.ok()) return formats::WithRemarks(status, background->remarks());
  return background;
}

}  // namespace powderd::job
