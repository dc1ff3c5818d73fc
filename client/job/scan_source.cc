#include "client/job/scan_source.h"

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "client/formats/image/image_reader.h"
#include "client/formats/result/job_record.h"
#include "client/formats/scan/scan_names.h"
#include "client/job/dark.h"
#include "client/job/flat_field.h"
#include "client/job/grouping.h"
#include "client/job/module_panels.h"
#include "client/job/motor_map.h"
#include "client/job/part_sums.h"
#include "client/job/report.h"
#include "client/job/row_values.h"
#include "client/job/scan_beam.h"
#include "client/job/scan_checks.h"
#include "client/job/scan_record.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

using Geometries = std::span<const client::Geometry>;

// Returns the detector's own flat, where that matters.
absl::StatusOr<std::optional<formats::Flat>> CheckFlat(const Options& options,
                                                       const std::optional<formats::Flat>& given,
                                                       const formats::ChannelFields& fields,
                                                       client::Shape frames) {
  const bool pending = fields.flat_applied == false && !options.poni.empty() && !options.as_stored;
  std::optional<formats::Flat> own;
  if (fields.flat && (given || pending)) {
    absl::StatusOr<formats::Flat> read =
        formats::ReadFlat(*fields.flat, {.pixels = frames.pixels()});
    if (read.ok()) own = *std::move(read);
  }
  if (given && fields.flat_applied == true && IsDetectorsFlat(*given, own)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the flat ", options.flat,
                     " is the detector's own, which it has applied already; leave --flat out"));
  }
  // A Dectris master has a flat whether or not its user wanted one.
  if (!given && own && fields.flat && !own->multiplies && Corrects(own->image)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the detector has not applied its flatfield, and NeXus leaves open which way that goes; "
        "give --flat ",
        fields.flat->ToString(), " to divide by it, or --as-stored to integrate without it"));
  }
  return own;
}

// Each module has a flat of its own, and a pattern names them all.
absl::Status CheckModuleFlats(const Options& options, const formats::ScanReader& scan) {
  for (const formats::ScanModule& module : scan.modules()) {
    const formats::ChannelFields& fields = module.scan->metadata().files[0].Channel(0);
    if (!options.flat.empty() || !fields.flat ||
        CheckFlat(options, std::nullopt, fields, module.scan->shape()).ok()) {
      continue;
    }
    return absl::FailedPreconditionError(absl::StrCat(
        "the modules have not applied their flatfields, and NeXus leaves open which way those go; "
        "give --flat 'PATTERN::",
        fields.flat->dataset,
        "' to divide by them, with a pattern for the modules' files, or --as-stored to integrate "
        "without them"));
  }
  return absl::OkStatus();
}

absl::Status AddScanMasks(const Options& options, const formats::ScanReader& scan,
                          const ScanPixels& pixels, GeometryInputs& geometry) {
  if (pixels.masks().empty() && std::ranges::count(options.masks, kScanMask) > 0) {
    return absl::NotFoundError(absl::StrCat("--mask ", kScanMask, ": ", scan.location().file,
                                            " has no pixel_mask for these frames"));
  }
  if (const auto& mask = pixels.mask()) AddMask(*mask, geometry.maps.mask);
  for (const formats::Location& mask : pixels.masks()) {
    geometry.masks.push_back(options.AbsoluteName(mask.ToString()));
  }
  // Whatever the options are: nobody measured these pixels.
  if (!scan.gaps().empty()) {
    AddMask({scan.shape(), scan.gaps()}, geometry.maps.mask);
    geometry.masks.push_back(
        absl::StrCat(std::ranges::count(scan.gaps(), 1),
                     scan.modules().empty() ? " pixels to which the virtual dataset maps no source"
                                            : " pixels between the modules"));
  }
  return absl::OkStatus();
}

absl::Status CheckGeometry(const Options& options, const formats::ScanReader& scan,
                           Geometries registered, client::PoniSource& source) {
  if (!options.as_stored && options.positions.empty()) {
    POWDERD_RETURN_IF_ERROR(CheckStandsStill(scan));
  }
  if (options.wavelength == WavelengthOf::kFile) {
    if (!registered.empty()) {
      return UsageError("--wavelength file needs --poni: a registered geometry keeps its own");
    }
    POWDERD_ASSIGN_OR_RETURN(source.wavelength, ScanWavelength(scan));
  }
  const auto check = [&](const auto& axes, const std::optional<double>& wavelength) {
    const bool wanted = options.wavelength == WavelengthOf::kBoth && NeedsWavelength(axes);
    return wanted ? CheckWavelength(scan, wavelength, !registered.empty()) : absl::OkStatus();
  };
  for (const client::Geometry& geometry : registered) {
    POWDERD_RETURN_IF_ERROR(check(geometry.radial.unit, geometry.provenance.wavelength));
  }
  const auto read = ReadDetector(source.text, scan.shape());
  if (!read) return absl::OkStatus();
  POWDERD_RETURN_IF_ERROR(check(source, read->first.wavelength));
  for (size_t i = 0; i < scan.metadata().files.size(); ++i) {
    POWDERD_RETURN_IF_ERROR(CheckReadout(scan.locations()[i].file, scan.metadata().files[i].readout,
                                         read->first, read->second));
  }
  return absl::OkStatus();
}

std::vector<std::string> Remarks(const formats::ScanReader& scan, const ScanPixels& pixels,
                                 const std::optional<formats::Flat>& own_flat,
                                 const Inputs& inputs) {
  std::vector<std::string> remarks = scan.remarks();
  remarks.insert(remarks.end(), inputs.geometry.remarks.begin(), inputs.geometry.remarks.end());
  std::string line = "note: " + inputs.rule.Summary(inputs.geometry.MaskNames());
  if (!pixels.why_decoded().empty()) {
    absl::StrAppend(&line, "; frames are converted here, which is slower, because ",
                    pixels.why_decoded());
  }
  remarks.push_back(std::move(line));
  const std::optional<formats::Location>& flat = pixels.fields().flat;
  if (own_flat && flat && !inputs.geometry.maps.flat && Corrects(own_flat->image)) {
    remarks.push_back("note: the detector's flat field was switched off; --flat " +
                      flat->ToString() + " applies it");
  }
  return remarks;
}

// Of a folder or a pattern, only the files that are taken as the dark or the flat.
void AddCorrectionFiles(const Options& options, std::vector<formats::Location>& files) {
  for (const std::string& name : options.masks) files.push_back(formats::Location::Parse(name));
  if (!options.absorption.empty()) files.push_back(formats::Location::Parse(options.absorption));
  using enum formats::Correction;
  for (const auto& [kind, name] : {std::pair(kDark, options.dark), {kFlat, options.flat}}) {
    const formats::Location location = formats::Location::Parse(name);
    if (name.empty() || !location.dataset.empty()) continue;
    const auto found = formats::FindScanFiles({.locations = {location}}, {.correction = kind});
    if (!found.ok()) continue;  // Reading it will say why.
    for (const std::string& image : found->images) files.push_back({image});
    files.insert(files.end(), found->hdf5.begin(), found->hdf5.end());
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<formats::ScanReader>> OpenScan(const Options& options,
                                                              Geometries registered,
                                                              std::vector<std::string> absent) {
  formats::ScanRequest request = options.scan;
  for (formats::Location& location : request.locations) {
    if (options.dataset.empty()) break;
    location.dataset = options.dataset;
  }
  if (const Content* content = options.ContentOf(request.locations.at(0).file);
      content && content->scan) {
    return content->scan(request);
  }
  if (const auto& map = options.map; map && options.group_by.empty()) {
    request.least_frames = map->rows * map->columns * options.stream.merge;
  }
  if (!registered.empty()) {
    request.shape = registered.front().shape;
  } else if (const auto read = ReadDetector(options.ReadPoni().value_or(""), std::nullopt)) {
    request.shape = {read->second.rows.length, read->second.columns.length};
  }
  AddCorrectionFiles(options, request.others);
  return formats::OpenScanFor(
      request, {.beside = options.background.locations, .absent = std::move(absent)});
}

std::vector<std::string> ListImages(const Options& options) {
  formats::ScanRequest request = options.scan;
  AddCorrectionFiles(options, request.others);
  return formats::FindScanFiles(request, {}).value_or(formats::FoundFiles()).images;
}

absl::StatusOr<formats::ScanRequest> BackgroundRequest(const Options& options) {
  formats::ScanRequest request = options.background;
  AddCorrectionFiles(options, request.others);
  const auto found =
      formats::FindScanFiles(request, {.background = true, .beside = options.scan.locations});
  if (absl::IsFailedPrecondition(found.status())) return Annotate(found.status(), "background");
  if (!found.ok()) return request;  // Opening it will say why.
  for (const std::string& file : found->beside) request.others.push_back({file});
  return request;
}

absl::StatusOr<Inputs> ScanSource::OpenPixels(const Options& options, Geometries registered) {
  absl::StatusOr<Inputs> inputs = Inspect(options, registered);
  const absl::Status status = inputs.ok() ? Judge(registered, *inputs) : inputs.status();
  if (status.ok()) inputs->remarks = Remarks(*scan_, *pixels_, own_flat_, *inputs);
  if (status.ok() || scan_ == nullptr) return inputs;
  return formats::WithRemarks(status, scan_->remarks());
}

absl::StatusOr<Inputs> ScanSource::Open(const Options& options, Geometries registered) {
  POWDERD_ASSIGN_OR_RETURN(Inputs inputs, OpenPixels(options, registered));
  const absl::Status status = Arrange(options, registered, inputs);
  if (status.ok()) return inputs;
  return formats::WithRemarks(status, scan_->remarks());
}

absl::StatusOr<Inputs> ScanSource::OpenBeside(const Options& options, const ScanSource& first) {
  POWDERD_ASSIGN_OR_RETURN(Inputs inputs, OpenPixels(options, {}));
  POWDERD_ASSIGN_OR_RETURN(const Metadata own, ReadMetadata(Options(), *scan_, inputs.files));
  formats::ResultDescription rows{.merge = options.stream.merge};
  first.DescribeRows(rows);
  POWDERD_ASSIGN_OR_RETURN(contradicts_wavelength_, CheckBeam(options, {}, *scan_, own.kept, rows));
  return inputs;
}

absl::Status ScanSource::Arrange(const Options& options, Geometries registered, Inputs& inputs) {
  POWDERD_ASSIGN_OR_RETURN(metadata_, ReadMetadata(options, *scan_, inputs.files));
  std::vector<std::string>& remarks = inputs.remarks;
  remarks.insert(remarks.end(), metadata_.remarks.begin(), metadata_.remarks.end());
  if (!metadata_.group_by.empty() || one_row_) {
    groups_ =
        std::make_shared<formats::Grouping>(GroupFrames(metadata_, scan_->selection(), remarks));
  }
  formats::ResultDescription rows{.merge = options.stream.merge};
  DescribeRows(rows);
  POWDERD_ASSIGN_OR_RETURN(contradicts_wavelength_,
                           CheckBeam(options, registered, *scan_, metadata_.kept, rows));
  if (contradicts_wavelength_) {
    remarks.emplace_back(
        "note: the scan contradicts the PONI's wavelength, so the result has none; --wavelength or "
        "--energy says which counts");
  }
  if (!wavelengths_.empty()) KeepWavelengths(std::move(wavelengths_), metadata_.kept);
  std::vector<formats::FrameValues> motors;
  for (const size_t field :
       metadata_.map_motors.empty() ? metadata_.motors : metadata_.map_motors) {
    formats::FrameValues& motor =
        motors.emplace_back(formats::FrameValues{metadata_.kept[field].field});
    for (uint64_t row = 0; row < rows.rows(); ++row) {
      motor.values.push_back(RowValue(metadata_.kept[field], rows, row));
    }
  }
  POWDERD_ASSIGN_OR_RETURN(map_, FindMap(options, rows.rows(), motors, remarks));
  // What the motors bear out needs no other witness.
  return groups_ || !map_ || !map_->axes.empty() ? absl::OkStatus() : CheckMap(options, *scan_);
}

absl::StatusOr<Inputs> ScanSource::Inspect(const Options& options, Geometries registered) {
  if (scan_ == nullptr) {
    POWDERD_ASSIGN_OR_RETURN(scan_, OpenScan(options, registered));
  }
  const client::Shape shape = scan_->shape();
  POWDERD_RETURN_IF_ERROR(CheckFrameSize(options, registered, shape));
  POWDERD_ASSIGN_OR_RETURN(GeometryFiles given, ReadGeometryFiles(options, shape));
  std::vector<std::string> files = given.files;
  files.insert(files.end(), scan_->files().begin(), scan_->files().end());
  const ScanPixels::Choices choices{.masks = options.Applies(kScanMask),
                                    .as_stored = options.as_stored,
                                    .own_limit = options.stream.max_valid.has_value()};
  POWDERD_ASSIGN_OR_RETURN(pixels_, ScanPixels::Open(*scan_, choices, files));
  POWDERD_RETURN_IF_ERROR(CheckModuleFlats(options, *scan_));
  if (scan_->modules().empty()) {
    POWDERD_ASSIGN_OR_RETURN(own_flat_, CheckFlat(options, given.flat, pixels_->fields(), shape));
  }
  POWDERD_ASSIGN_OR_RETURN(GeometryInputs geometry,
                           FitGeometry(options, std::move(given), shape, own_flat_));
  POWDERD_RETURN_IF_ERROR(CheckDark(options, geometry, *scan_));
  POWDERD_RETURN_IF_ERROR(AddScanMasks(options, *scan_, *pixels_, geometry));
  POWDERD_RETURN_IF_ERROR(CheckGeometry(options, *scan_, registered, geometry.source));

  Inputs inputs{.geometry = std::move(geometry),
                .rule = {options.stream, scan_->pixel_type(), shape, pixels_->fields().limits},
                .files = std::move(files)};
  POWDERD_ASSIGN_OR_RETURN(monitor_, ReadMonitor(options, *scan_, inputs.files));
  return inputs;
}

absl::Status ScanSource::Judge(Geometries registered, Inputs& inputs) const {
  const auto read = [&](uint64_t number) -> absl::StatusOr<Pixels> {
    const formats::StoredFrame frame = scan_->ReadNumber(number);
    if (frame.status != client::FrameStatus::kGood) return Pixels();
    return pixels_->Stored(inputs.rule, number, frame);
  };
  // By the whole scan, so that a frame's pattern does not depend on what else is selected.
  return JudgeFrames(scan_->total_frames(), read, registered, inputs);
}

void ScanSource::DescribeRows(formats::ResultDescription& description) const {
  description.frames = scan_->frames();
  description.first_frame = scan_->selection().start;
  description.frame_step = scan_->selection().step;
  description.groups = groups_;
  description.map = map_;
}

void ScanSource::Describe(const Options& options, formats::ResultDescription& description) const {
  DescribeRows(description);
  for (client::Geometry& geometry : description.geometries) {
    if (contradicts_wavelength_) geometry.provenance.wavelength.reset();
  }
  for (const formats::FrameValues& kept : metadata_.kept) {
    const formats::MetadataField& field = description.metadata.emplace_back(kept.field);
    const std::vector<double> constant(1, field.constant.value_or(0));
    description.stamps.emplace_back("the checksum of " + field.name,
                                    formats::Checksum(field.constant ? constant : kept.values));
    if (scan_->images() == nullptr || field.name != formats::kFileField) continue;
    for (uint64_t row = 0; row < description.rows(); ++row) {
      const uint64_t id = description.FrameId(description.Start(row));
      description.row_images.push_back(static_cast<uint64_t>(kept[description.PlaceOf(id)]));
    }
  }
  if (description.pixels && !pixels_->why_decoded().empty()) {
    description.pixels = client::PixelType::kFloat32;
  }
  const formats::ScanMetadata& metadata = scan_->metadata();
  description.instrument_name = metadata.instrument_name;
  description.source_name = metadata.source_name;
  description.source_type = metadata.source_type;
  description.source_probe = metadata.source_probe;

  auto& settings = description.settings;
  RecordScanFiles(options, *scan_, description);
  std::vector<std::string> scalings;
  for (const formats::Location& field : pixels_->scalings()) {
    scalings.push_back(options.AbsoluteName(field.ToString()));
  }
  if (!scalings.empty()) settings.emplace_back("scaling", std::move(scalings));
  std::vector<std::string> group_by;
  for (const size_t field : metadata_.group_by)
    group_by.push_back(metadata_.kept[field].field.name);
  if (!group_by.empty()) settings.emplace_back("group_by", std::move(group_by));
  settings.emplace_back("frames", scan_->selection().ToString());
  if (lost_frames() > 0) {
    settings.emplace_back("frames_expected", static_cast<int64_t>(scan_->frames() + lost_frames()));
  }
  std::vector<std::string> asked;
  for (const formats::MetadataField& field : description.metadata) {
    if (field.asked) asked.push_back(field.name);
  }
  if (!asked.empty()) settings.emplace_back("keep", std::move(asked));
  // The geometry's name vouches for the content of the other files.
  if (!monitor_.empty()) {
    description.stamps.emplace_back("the checksum of the monitor", formats::Checksum(monitor_));
  }
}

client::StreamOptions ScanSource::StreamOptions(const Job& job, const PixelRule& rule) const {
  client::StreamOptions options = job.StreamOptions();
  if (pixels_->why_decoded().empty()) {
    rule.ApplyTo(options);
  } else {
    rule.ApplyToDecoded(options);
  }
  if (options.name.empty()) {
    // A name in the API must be UTF-8, which that of a file need not be.
    options.name =
        absl::CHexEscape(std::filesystem::path(scan_->location().file).filename().string());
  }
  return options;
}

absl::Status ScanSource::Send(const Job& job, const PixelRule& rule, const Picks& picks,
                              Feeder& feeder) {
  client::StreamOptions options = StreamOptions(job, rule);
  options.name = job.options.stream.name;
  POWDERD_ASSIGN_OR_RETURN(client::Stream* const stream, feeder.Open(std::move(options)));
  return SendFrames(rule, 0, &picks, *stream);
}

absl::Status ScanSource::SendSums(PartGeometries& parts, const Job& job, uint64_t first,
                                  bool pooled, Feeder& feeder) const {
  std::vector<uint64_t> places;
  if (groups_) {
    places = SendingOrder(*groups_, scan_->selection(), first, job.geometries);
  } else {
    places.resize(scan_->frames() - first);
    std::iota(places.begin(), places.end(), first);
  }
  return SendParts(parts, job, {places, scan_->selection(), groups_ != nullptr, pooled}, feeder);
}

absl::Status ScanSource::Send(const Job& job, const PixelRule& rule, uint64_t first,
                              Feeder& feeder) {
  POWDERD_ASSIGN_OR_RETURN(std::vector<Panel> modules, ModulePanels(*this, job, rule));
  if (!modules.empty()) {
    PartGeometries parts(feeder.client(), job.options, std::move(modules));
    return SendSums(parts, job, first, /*pooled=*/false, feeder);
  }
  POWDERD_ASSIGN_OR_RETURN(client::Stream* const stream, feeder.Open(StreamOptions(job, rule)));
  if (!groups_) return SendFrames(rule, first, nullptr, *stream);
  const Picks picks{.places = SendingOrder(*groups_, scan_->selection(), first, job.geometries)};
  return SendFrames(rule, 0, &picks, *stream);
}

}  // namespace powderd::job
