#include "client/bridge/calibration.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/formats/number_type.h"
#include "client/job/flat_field.h"
#include "client/job/scan_checks.h"
#include "client/job/several_options.h"
#include "client/job/terminal.h"
#include "client/job/worker_settings.h"
#include "kernels/base/status_macros.h"
#include "kernels/chunk/codec.h"
#include "kernels/geometry/units.h"

namespace powderd::bridge {
namespace {

absl::StatusOr<std::vector<double>> Decode(const dectris::Array& array, client::Shape frames) {
  if (array.shape != frames) {
    return absl::InvalidArgumentError(
        absl::StrCat("it is ", array.shape.ToString(), " but frames are ", frames.ToString()));
  }
  const uint32_t pixel_bytes = PixelBytes(array.pixel_type);
  std::vector<uint8_t> bytes(frames.pixels() * pixel_bytes);
  POWDERD_RETURN_IF_ERROR(
      DecodeChunk(array.bytes, static_cast<Encoding>(array.encoding), pixel_bytes, bytes));
  const bool real = array.pixel_type == client::PixelType::kFloat32;
  std::vector<double> values(frames.pixels());
  formats::LoadNumbers(
      reinterpret_cast<const char*>(bytes.data()),
      {real ? formats::NumberType::kFloat : formats::NumberType::kUnsigned, pixel_bytes},
      /*big_endian=*/false, values);
  return values;
}

// Adds a mask, unless that would leave no pixel.
absl::Status AddUsable(const client::Image<uint8_t>& mask,
                       std::optional<client::Image<uint8_t>>& sum) {
  std::optional<client::Image<uint8_t>> both = sum;
  job::AddMask(mask, both);
  if (!both || std::ranges::count(both->pixels, 0) == 0) {
    return absl::InvalidArgumentError("it leaves no pixel");
  }
  sum = std::move(both);
  return absl::OkStatus();
}

absl::Status AddStreamMask(const dectris::Array& array, client::Shape frames,
                           std::optional<client::Image<uint8_t>>& sum) {
  POWDERD_ASSIGN_OR_RETURN(const std::vector<double> values, Decode(array, frames));
  client::Image<uint8_t> mask{frames, std::vector<uint8_t>(values.size())};
  // Bit 31 tags a good pixel. Unlike NeXus, the stream does not say that any other bit is harmless.
  std::ranges::transform(values, mask.pixels.begin(),
                         [](double bits) { return bits != 0 && bits != 0x1p31; });
  return AddUsable(mask, sum);
}

std::optional<formats::Flat> StreamFlat(const dectris::Start& start, client::Shape frames) {
  if (!start.flat) return std::nullopt;
  const absl::StatusOr<std::vector<double>> values = Decode(*start.flat, frames);
  if (!values.ok()) return std::nullopt;
  return formats::Flat{.image = {frames, {values->begin(), values->end()}}, .multiplies = true};
}

}  // namespace

absl::Status PlaceArm(job::Options& options) {
  POWDERD_ASSIGN_OR_RETURN(const auto arm, job::ReadGoniometer(options));
  if (!arm) return absl::OkStatus();
  POWDERD_ASSIGN_OR_RETURN(const std::vector<std::string> words,
                           job::PositionWords(options, arm->motors()));
  std::vector<double> positions;
  for (const std::string& word : words) {
    if (absl::SimpleAtod(word.substr(word.find('=') + 1), &positions.emplace_back())) continue;
    return job::UsageError("--position " + word + ": a stream has no motors; give a number");
  }
  POWDERD_ASSIGN_OR_RETURN(std::string poni, arm->PoniAt(positions));
  job::ReplacePoni(std::move(poni), options);
  options.positions.clear();
  return absl::OkStatus();
}

absl::Status Calibration::Check() {
  if (options_.poni.empty()) return absl::OkStatus();
  POWDERD_ASSIGN_OR_RETURN(job::GeometryFiles files, job::ReadGeometryFiles(options_));
  std::vector<std::string> warnings;
  POWDERD_RETURN_IF_ERROR(Annotate(ParsePoni(files.poni, warnings).status(), options_.poni));
  first_poni_ = files.poni;
  for (const std::string& remark : files.remarks) SayOnStderr(remark);
  last_good_ = std::make_shared<const job::GeometryFiles>(std::move(files));
  return FindUnit(options_.source.unit).status();
}

absl::StatusOr<Calibrated> Calibration::Build(const job::GeometryFiles& given, client::Shape frames,
                                              const dectris::Start& start, Masks masks) {
  Calibrated built;
  if (given.poni != first_poni_ && !job::SameWorkerSettings(first_poni_, given.poni)) {
    built.doubts.push_back("the settings in " + options_.poni +
                           " have changed, and apply only once the bridge is started again");
  }
  for (absl::string_view remark : given.remarks) {
    if (absl::ConsumePrefix(&remark, "warning: ")) built.doubts.emplace_back(remark);
  }
  job::GeometryFiles files = given;
  if (masks == Masks::kThoseThatFit) {
    std::optional<client::Image<uint8_t>> sum;
    files.masks.clear();
    for (const auto& [name, mask] : given.masks) {
      absl::Status status = job::CheckShape("mask", name, mask.shape, frames);
      if (status.ok()) status = Annotate(AddUsable(mask, sum), "mask " + name);
      if (status.ok()) {
        files.masks.emplace_back(name, mask);
      } else {
        built.doubts.push_back(absl::StrCat("a mask is not used: ", status.message()));
      }
    }
  }
  const std::optional<formats::Flat> own_flat =
      files.flat ? StreamFlat(start, frames) : std::nullopt;
  if (files.flat && start.flat_applied && job::IsDetectorsFlat(*files.flat, own_flat)) {
    files.flat.reset();
    built.doubts.push_back(
        absl::StrCat("the flat ", options_.flat,
                     " is not used: it is the detector's own, which it has applied"));
  }
  POWDERD_ASSIGN_OR_RETURN(built.inputs,
                           job::FitGeometry(options_, std::move(files), frames, own_flat));
  if (const auto read = job::ReadDetector(given.poni, frames)) {
    const absl::Status status =
        job::CheckReadout("the stream", {.cropped = start.cropped}, read->first, read->second);
    if (!status.ok()) built.doubts.emplace_back(status.message());
  }
  for (size_t i = 0; options_.Applies(job::kScanMask) && i < start.masks.size(); ++i) {
    const absl::Status status = AddStreamMask(start.masks[i], frames, built.inputs.maps.mask);
    built.has_stream_mask = built.has_stream_mask || status.ok();
    if (status.ok()) continue;
    built.doubts.push_back(absl::StrCat("the stream's mask is not used: ", status.message()));
  }
  if (built.has_stream_mask) built.inputs.masks.emplace_back("stream");
  POWDERD_ASSIGN_OR_RETURN(built.geometries, link_.Register(built.inputs));
  return built;
}

absl::StatusOr<Calibrated> Calibration::For(client::Shape frames, const ArrivedStart& start) {
  const Snapshot files = (start.files.valid() ? start.files : Snapshots(options_).Take()).get();
  absl::StatusOr<Calibrated> built =
      files.ok() ? Build(**files, frames, start.message, Masks::kAll) : files.status();
  if (built.ok()) {
    last_good_ = *files;
    metrics_.stale_calibration.Set(0);
    return built;
  }
  if (files.ok() && (absl::IsUnavailable(built.status()) || link_.abandoned())) return built;

  const auto stand_in = [&](Masks masks) -> absl::StatusOr<Calibrated> {
    if (last_good_ == nullptr) return built.status();
    POWDERD_ASSIGN_OR_RETURN(Calibrated earlier, Build(*last_good_, frames, start.message, masks));
    earlier.doubts.push_back(absl::StrCat("going on with the PONI and masks that last worked: ",
                                          built.status().message()));
    return earlier;
  };
  absl::StatusOr<Calibrated> other = stand_in(Masks::kAll);
  if (!other.ok() && files.ok())
    other = Build(**files, frames, start.message, Masks::kThoseThatFit);
  if (!other.ok()) other = stand_in(Masks::kThoseThatFit);
  if (!other.ok()) return built;
  metrics_.stale_calibration.Set(1);
  return other;
}

}  // namespace powderd::bridge
