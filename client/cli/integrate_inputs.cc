#include "client/cli/integrate_inputs.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/command.h"
#include "client/io/image_reader.h"
#include "client/job/flat_field.h"
#include "client/job/scan_checks.h"
#include "kernels/base/status_macros.h"

namespace powderd::cli {
namespace {

using Geometries = std::span<const client::Geometry>;

absl::StatusOr<std::unique_ptr<io::ScanReader>> OpenScan(const IntegrateOptions& options,
                                                         Geometries registered) {
  io::ScanRequest request = options.scan;
  if (const auto& map = options.map) {
    request.least_frames = map->rows * map->columns * options.stream.merge;
  }
  if (!registered.empty()) {
    request.shape = registered.front().shape;
  } else if (const auto read =
                 ReadDetector(io::ReadPoni(options.poni).value_or(""), std::nullopt)) {
    request.shape = {read->second.rows.length, read->second.columns.length};
  }
  return io::ScanReader::Open(request);
}

// Returns the detector's own flat, where that matters.
absl::StatusOr<std::optional<io::Flat>> CheckFlat(const IntegrateOptions& options,
                                                  const std::optional<io::Flat>& given,
                                                  const io::ChannelFields& fields,
                                                  client::Shape frames) {
  const bool pending = fields.flat_applied == false && !options.poni.empty() && !options.as_stored;
  std::optional<io::Flat> own;
  if (fields.flat && (given || pending)) {
    absl::StatusOr<io::Flat> read = io::ReadFlat(*fields.flat, {.pixels = frames.pixels()});
    if (read.ok()) own = *std::move(read);
  }
  if (given && fields.flat_applied == true && job::IsDetectorsFlat(*given, own)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the flat ", options.flat,
                     " is the detector's own, which it has applied already; leave --flat out"));
  }
  // A Dectris master has a flat whether or not its user wanted one.
  if (!given && own && fields.flat && !own->multiplies && job::Corrects(own->image)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the detector has not applied its flatfield, and NeXus leaves open which way that goes; "
        "give --flat ",
        fields.flat->ToString(), " to divide by it, or --as-stored to integrate without it"));
  }
  return own;
}

absl::Status AddScanMasks(const IntegrateOptions& options, const io::ScanReader& scan,
                          const job::ScanPixels& pixels, GeometryInputs& geometry) {
  if (pixels.masks().empty() && std::ranges::count(options.masks, kScanMask) > 0) {
    return absl::NotFoundError(absl::StrCat("--mask ", kScanMask, ": ", scan.location().file,
                                            " has no pixel_mask for these frames"));
  }
  if (const auto& mask = pixels.mask()) job::AddMask(*mask, geometry.maps.mask);
  for (const io::Location& mask : pixels.masks()) {
    geometry.masks.push_back(AbsoluteName(mask.ToString()));
  }
  // Whatever the options are: nobody measured these pixels.
  if (!scan.gaps().empty()) {
    job::AddMask({scan.shape(), scan.gaps()}, geometry.maps.mask);
    geometry.masks.push_back(absl::StrCat(std::ranges::count(scan.gaps(), 1),
                                          " pixels to which the virtual dataset maps no source"));
  }
  return absl::OkStatus();
}

// By pyFAI's names: q, d and d*2, and whatever is made of q.
bool NeedsWavelength(const std::string& unit) {
  return absl::StrContains(unit, "q") || unit.starts_with('d');
}

absl::Status CheckGeometry(const IntegrateOptions& options, const io::ScanReader& scan,
                           Geometries registered, client::PoniSource& source) {
  if (!options.as_stored) POWDERD_RETURN_IF_ERROR(job::CheckStandsStill(scan));
  if (options.wavelength == WavelengthOf::kFile) {
    if (!registered.empty()) {
      return UsageError("--wavelength file needs --poni: a registered geometry keeps its own");
    }
    POWDERD_ASSIGN_OR_RETURN(source.wavelength, job::ScanWavelength(scan));
  }
  const auto check = [&](const std::string& unit, const std::optional<double>& wavelength) {
    const bool wanted = options.wavelength == WavelengthOf::kBoth && NeedsWavelength(unit);
    return wanted ? job::CheckWavelength(scan, wavelength, !registered.empty()) : absl::OkStatus();
  };
  for (const client::Geometry& geometry : registered) {
    POWDERD_RETURN_IF_ERROR(check(geometry.radial.unit, geometry.provenance.wavelength));
  }
  const auto read = ReadDetector(source.text, scan.shape());
  if (!read) return absl::OkStatus();
  POWDERD_RETURN_IF_ERROR(check(source.unit, read->first.wavelength));
  for (size_t i = 0; i < scan.metadata().files.size(); ++i) {
    POWDERD_RETURN_IF_ERROR(job::CheckReadout(
        scan.locations()[i].file, scan.metadata().files[i].readout, read->first, read->second));
  }
  return absl::OkStatus();
}

// Adds up to `wanted` frames that are not blank, from number `first` on.
void ReadFrames(const IntegrateInputs& inputs, uint64_t first, size_t wanted,
                std::vector<job::Pixels>& frames) {
  constexpr uint64_t kMostTried = 1 << 16;
  io::ScanReader& scan = *inputs.scan;
  const uint64_t end = std::min(scan.total_frames(), first + kMostTried);
  size_t useless = 0;
  for (uint64_t number = first; number < end && wanted > 0 && useless < job::kMostUselessFrames;
       ++number) {
    const io::StoredFrame frame = scan.ReadNumber(number);
    if (frame.status != client::FrameStatus::kGood) continue;
    absl::StatusOr<job::Pixels> pixels = inputs.pixels->Stored(inputs.rule, number, frame);
    if (pixels.ok() && !job::IsBlank(*pixels)) {
      frames.push_back(*std::move(pixels));
      --wanted;
    } else {
      ++useless;
    }
  }
}

// By the whole scan, so that a frame's pattern does not depend on what else is selected.
absl::Status JudgeScan(Geometries registered, IntegrateInputs& inputs) {
  std::vector<job::Pixels> frames;
  if (inputs.rule.may_have_summed_markers()) {
    ReadFrames(inputs, 0, 1, frames);
    if (!frames.empty()) inputs.rule.FindSummedMarkers(frames.front());
    frames.clear();
  }
  if (!WantsFirstFrames(inputs.geometry, registered, inputs.rule)) return absl::OkStatus();
  ReadFrames(inputs, 0, job::FramesToJudge(inputs.scan->shape()), frames);
  const size_t first = frames.size();
  // In case the first ones show nothing, as when the shutter opened late.
  const uint64_t total = inputs.scan->total_frames();
  for (const uint64_t number : {total / 2, total - 1}) {
    if (number >= first) ReadFrames(inputs, number, 1, frames);
  }
  return JudgeFirstFrames(inputs.geometry, registered, frames, first, inputs.rule);
}

// A monitor that was stored with the frames lacks the same ones.
absl::StatusOr<std::vector<double>> ReadMonitor(const io::Location& location,
                                                const io::ScanReader& scan,
                                                std::vector<std::string>& files) {
  std::vector<uint64_t> stored;
  for (uint64_t frame = 0; frame < scan.total_frames(); ++frame) {
    if (scan.Origin(frame)) stored.push_back(frame);
  }
  auto whole = io::ReadMonitor(location, scan.total_frames(), &files);
  if (const uint64_t tail = scan.structure().tail; !whole.ok() && tail > 0) {
    auto announced = io::ReadMonitor(location, scan.total_frames() + tail, &files);
    if (announced.ok()) return std::vector(announced->begin(), announced->end() - tail);
  }
  if (whole.ok() || stored.size() == scan.total_frames()) return whole;
  const auto values = io::ReadMonitor(location, stored.size(), &files);
  if (!values.ok()) return whole;
  std::vector<double> monitor(scan.total_frames(), std::numeric_limits<double>::quiet_NaN());
  for (size_t i = 0; i < stored.size(); ++i) monitor[stored[i]] = (*values)[i];
  return monitor;
}

void AddRemarks(const std::optional<io::Flat>& own_flat, IntegrateInputs& inputs) {
  inputs.remarks = inputs.scan->remarks();
  const job::ScanPixels& pixels = *inputs.pixels;
  std::string line = "note: " + inputs.rule.Summary(inputs.geometry.MaskNames());
  if (!pixels.why_decoded().empty()) {
    absl::StrAppend(&line, "; frames are converted here, which is slower, because ",
                    pixels.why_decoded());
  }
  inputs.remarks.push_back(std::move(line));
  const std::optional<io::Location>& flat = pixels.fields().flat;
  if (own_flat && flat && !inputs.geometry.maps.flat && job::Corrects(own_flat->image)) {
    inputs.remarks.push_back("note: the detector's flat field was switched off; --flat " +
                             flat->ToString() + " applies it");
  }
}

}  // namespace

absl::StatusOr<IntegrateInputs> ReadInputs(const IntegrateOptions& options, Geometries registered) {
  POWDERD_ASSIGN_OR_RETURN(std::unique_ptr<io::ScanReader> scan, OpenScan(options, registered));
  POWDERD_RETURN_IF_ERROR(CheckFrameSize(options, registered, scan->shape()));
  POWDERD_ASSIGN_OR_RETURN(GeometryFiles given, ReadGeometryFiles(options, scan->shape()));
  std::vector<std::string> files = given.files;
  files.insert(files.end(), scan->files().begin(), scan->files().end());
  const job::ScanPixels::Choices choices{.masks = options.Applies(kScanMask),
                                         .as_stored = options.as_stored,
                                         .own_limit = options.stream.max_valid.has_value()};
  POWDERD_ASSIGN_OR_RETURN(auto pixels, job::ScanPixels::Open(*scan, choices, files));
  POWDERD_ASSIGN_OR_RETURN(const auto own_flat,
                           CheckFlat(options, given.flat, pixels->fields(), scan->shape()));
  POWDERD_ASSIGN_OR_RETURN(GeometryInputs geometry,
                           FitGeometry(options, std::move(given), scan->shape(), own_flat));
  POWDERD_RETURN_IF_ERROR(AddScanMasks(options, *scan, *pixels, geometry));
  POWDERD_RETURN_IF_ERROR(CheckGeometry(options, *scan, registered, geometry.source));

  job::PixelRule rule(options.stream, scan->pixel_type(), scan->shape(), pixels->fields().limits);
  IntegrateInputs inputs{.scan = std::move(scan),
                         .pixels = std::move(pixels),
                         .geometry = std::move(geometry),
                         .rule = std::move(rule),
                         .files = std::move(files)};
  POWDERD_RETURN_IF_ERROR(JudgeScan(registered, inputs));
  if (!options.monitor.empty()) {
    POWDERD_ASSIGN_OR_RETURN(inputs.monitor, ReadMonitor(io::Location::Parse(options.monitor),
                                                         *inputs.scan, inputs.files));
  }
  AddRemarks(own_flat, inputs);
  return inputs;
}

}  // namespace powderd::cli
