#include "client/job/option_table.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/formats/image/image_reader.h"

namespace powderd::job {
namespace {

using List = std::vector<Option>;

Option Unrecorded(Option option) {
  option.recorded = false;
  return option;
}

// For an option with a default, which decides nothing unless another is in use.
Option RecordedIf(bool in_use, Option option) {
  option.recorded = in_use;
  return option;
}

Field Wavelength(Options& o) {
  Field field = Choice(o.wavelength, {"", "poni", "file"});
  field.placeholder = "poni|file|VALUE";
  field.set = [&o, choose = field.set](Words words) {
    if (choose(words).ok()) return absl::OkStatus();
    o.wavelength = WavelengthOf::kGiven;
    o.wavelength_value = words[0];
    return absl::OkStatus();
  };
  field.get = [&o, chosen = field.get]() -> std::optional<formats::Value> {
    if (o.wavelength != WavelengthOf::kGiven) return chosen();
    if (o.wavelength_value.empty()) return std::nullopt;
    return o.wavelength_value;
  };
  return field;
}

Field Detectors(std::vector<DetectorWords>& detectors) {
  const auto set = [&detectors](Words words) {
    for (; !words.empty(); words = words.subspan(2)) {
      detectors.push_back({{"scan", {words[0]}}, {"poni", {words[1]}}});
    }
    return absl::OkStatus();
  };
  return {.type = "str", .placeholder = "SCAN PONI", .set = set, .words = 2, .repeats = true};
}

List ScanOptions(Options& o) {
  return {
      Unrecorded({"scan", Locations(o.scan.locations),
                  "HDF5 file, FILE::DATASET, image, folder or pattern. Several are one scan, in "
                  "natural order"}),
      Unrecorded({"dataset", Text(o.dataset, "PATH"), "The frames, if a file has several scans"}),
      {"channel", Text(o.scan.channel, "CHANNEL"), "Of 4-D data: its name, or its number from 0"},
      {"frames", Slice(o.scan.frames), "Only these frames, counted from 0 as in a Python slice"},
      {"wavelength", Wavelength(o),
       "Whose wavelength counts, where the two disagree; or one such as 0.7A, or each frame's"},
      {"as_stored", Switch(o.as_stored),
       "Apply no offset or scale of the file's, and overlook what cannot be applied"},
  };
}

List ValueOptions(Options& o) {
  return {
      Unrecorded({"keep", Texts(o.keep, "VALUE"),
                  "Store it for each row. NAME=VALUE or 'NAME (UNIT)=VALUE' names it"}),
      Unrecorded({"monitor", Texts(o.monitors, "VALUE"), "Divides each frame. Several multiply"}),
      Unrecorded({"group_by", Texts(o.group_by, "VALUE"),
                  "Make one pattern of the frames that share it", nullptr, "merge"}),
      Unrecorded({"table", Texts(o.tables, "FILE"),
                  "Text with a column for each value, and a row for each file or frame"}),
  };
}

List SeveralOptions(Options& o) {
  return {
      Unrecorded({"detectors", Detectors(o.detectors),
                  "In place of the scan and --poni. Masks, monitors and corrections after it are "
                  "its own",
                  nullptr, "poni"}),
      Unrecorded({"position", Texts(o.positions, "VALUE"),
                  "Of each motor of a goniometer file, in their order or as NAME=VALUE"}),
      {"energy", Text(o.energy, "VALUE"), "In place of --wavelength, in eV or keV", nullptr,
       "wavelength"},
  };
}

List GeometryOptions(Options& o) {
  client::PoniSource& source = o.source;
  List list = {
      Unrecorded({"poni", File(o.poni), "pyFAI's calibration, worker JSON or goniometer file"}),
      Unrecorded(
          {"mask", Texts(o.masks, "FILE"),
           "Non-zero is masked. Adds to the masks of the detector and of the file or stream"}),
      {"bins", Count(source.bins), "Bins along --unit"},
      {"unit", Text(source.unit, "UNIT"),
       "Of the pattern's axis, by pyFAI's name. chi_deg goes round the ring"},
      RecordedIf(source.spacing != client::Spacing::kLinear,
                 {"spacing", Choice(source.spacing, {"linear", "log"}), "Of the radial bins"}),
      {"edges", File(o.edges), "The edges of the radial bins, as text or .npy"},
      {"split", Choice(source.split, {"no", "bbox", "full"}),
       "How pixels are shared between bins. For grazing incidence the default is no"},
      {"radial_range", Interval(source.radial_range), "In --unit, or round the ring --radial-unit"},
      {"radial_unit", Text(source.radial_unit, "UNIT"),
       "Of --radial-range, for a pattern round the ring. Default: q_nm^-1"},
      {"azimuth_range", Interval(source.azimuth_range),
       "In degrees, from LO upwards to HI, or in an --azimuth-unit that is no chi"},
      {"azimuth_bins", Count(source.azimuth_bins), "Make a cake, or a map of grazing incidence"},
      {"azimuth_unit", Text(source.azimuth_unit, "UNIT"),
       "Of its rows. Default: chi_deg, or the partner of --unit, as qoop is of qip"},
      {"sectors", Sectors(o.equal_sectors.count, source.sectors),
       "Make a pattern of each: N equal parts of --azimuth-range, or a list such as -10:10,80:100"},
      {"centered_sectors", Switch(o.equal_sectors.centered),
       "Centre the first of N sectors on 0 degrees"},
      {"incident_angle", Degrees(source.incident_angle), "Of grazing incidence. Default: 0"},
      {"tilt_angle", Degrees(source.tilt_angle), "Of the surface, about the beam. Default: 0"},
      {"sample_orientation", Count(source.sample_orientation, 8),
       "pyFAI's, 1 to 8: where the surface's normal points. Default: 1"},
      {"solid_angle", Switch(source.solid_angle, /*on_by_default=*/true),
       "Do not correct for solid angle"},
      {"polarization", Number(source.polarization_factor, 1), "Polarization factor, -1 to 1"},
      {"polarization_offset", Degrees(source.polarization_offset),
       "Added to chi, if the polarization is not horizontal"},
      {"efficiency", Switch(source.efficiency),
       "Correct for the sensor absorbing more of an oblique ray"},
      {"sensor", Text(source.sensor.material, "MATERIAL"),
       "Such as Si or CdTe, in place of the PONI's, for parallax and --efficiency"},
      {"sensor_thickness", Measure(source.sensor.thickness, "METRES"), "In place of the PONI's"},
      {"attenuation", Measure(source.sensor.attenuation, "PER_METRE"),
       "Of the sensor. Default: that of its material at the wavelength"},
      {"dark", File(o.dark), "Subtracted from each frame. A stack is averaged"},
      {"dark_scale", Factor(o.dark_scale), "Multiplies the dark, as for another exposure time"},
      {"flat", File(o.flat), "Flat field. A stack is averaged"},
      {"absorption", File(o.absorption), "Absorption factors"},
  };
  for (Option& option : list) option.excludes = "geometry";
  list.push_back(
      Unrecorded({"with_pattern", Switch(o.with_pattern),
                  "Make the plain 1-D pattern as well as the cake, or the clipped or median one"}));
  list.push_back({"orientation", Count(source.orientation, 4),
                  "pyFAI's, 1 to 4, in place of the PONI's: 2 for frames that fit it upside down, "
                  "3 as stored"});
  return list;
}

List PixelOptions(Options& o) {
  client::StreamOptions& stream = o.stream;
  return {
      {"dummy", DummyPart(stream.dummy, &client::Dummy::value),
       "Pixel value that is invalid, beside the markers"},
      {"delta_dummy", DummyPart(stream.dummy, &client::Dummy::delta),
       "So are the values this close to --dummy", "dummy"},
      Unrecorded({"no_dummy", Switch(stream.no_dummy), "Count even the markers of invalid pixels",
                  nullptr, "dummy"}),
      Unrecorded(
          {"min_valid", Number(stream.min_valid),
           "Pixels below this value are invalid: 0 makes negative values markers, -inf data"}),
      Unrecorded({"max_valid", Number(stream.max_valid), "Pixels above this value are invalid"}),
      {"mask_only", Switch(o.mask_only),
       "Apply only what --mask names; 'detector' and 'scan' name the other two masks"},
  };
}

List ResultOptions(Options& o) {
  client::StreamOptions& stream = o.stream;
  return {
      {"merge", Count(stream.merge), "Make one pattern of every N frames"},
      {"error_model",
       Choice(stream.error_model, {"none", "poisson", "poisson-counts", "azimuthal", "hybrid"}),
       "Also store error bars"},
      Unrecorded({"std", Switch(o.with_std),
                  "Also store the spread of one pixel, as azimuthal and hybrid do unasked"}),
      Unrecorded(
          {"sums", Switch(o.sums), "Also store the sums of signal, normalization and count"}),
      Unrecorded({"float_type", Choice(stream.float_type, {"float32", "float64"}),
                  "Type of the intensity and its errors"}),
      {"empty", Number(stream.empty),
       "Intensity of a bin with no valid pixel. Default: NaN, or 0 if no pixel reaches it"},
  };
}

List SpotOptions(Options& o) {
  Spots& spots = o.spots;
  client::PeakSearch& search = spots.search;
  return {
      {"sigma_clip", Factor(spots.sigma_clip),
       "Leave out the pixels that are over so many sigmas from their bin's mean"},
      RecordedIf(spots.clips(), {"clip_rounds", Count(spots.clip_rounds, Spots::kMostRounds),
                                 "Clip at most so often"}),
      {"median", Switch(spots.median), "Take each bin's median in place of its mean", nullptr,
       "quantiles"},
      {"quantiles", Quantiles(spots.quantiles), "Take the mean between these two, from 0 to 1"},
      {"pixels_above", Factor(spots.pixels_above), "List each frame's pixels above this value"},
      RecordedIf(spots.pixels_above.has_value(),
                 {"max_pixels", Count(spots.max_pixels), "List at most so many for a frame",
                  "pixels_above"}),
      {"peaks", Switch(spots.peaks),
       "List each frame's spots over the clipped pattern. It implies --sigma-clip 5"},
      RecordedIf(spots.peaks, {"peak_snr", Factor(search.snr),
                               "A pixel so many sigmas above the background is strong", "peaks"}),
      RecordedIf(spots.peaks, {"peak_noise", Factor(search.noise),
                               "Adds to the background's sigma, in quadrature", "peaks"}),
      RecordedIf(spots.peaks, {"peak_patch", Patch(search.patch),
                               "A peak is the highest pixel of a square with this side", "peaks"}),
      RecordedIf(spots.peaks, {"peak_connected", Count(search.connected),
                               "The strong pixels that its square must have", "peaks"}),
      RecordedIf(spots.peaks,
                 {"max_peaks", Count(search.limit), "List at most so many for a frame", "peaks"}),
  };
}

List AnalysisOptions(Options& o) {
  return {
      Unrecorded({"background", Locations(o.background.locations),
                  "A scan whose mean pattern is subtracted"}),
      Unrecorded({"background_frames", Slice(o.background.frames), "Only these of its frames",
                  "background"}),
      Unrecorded({"background_monitor", Texts(o.background_monitors, "VALUE"),
                  "Divides its frames. Give one in place of each --monitor", "background"}),
      {"background_scale", Factor(o.background_scale), "Multiplies its pattern", "background"},
      Unrecorded({"roi", Regions(o.regions),
                  "Store the area, centroid and width of the peak there, in the radial unit"}),
      {"intensity_unit", Text(o.intensity_unit, "UNIT"),
       "What the monitors make of the intensity, such as 1/cm, for the formats that state it"},
  };
}

List OutputOptions(Options& o) {
  return {
      {"output", File(o.output),
       "NeXus file, NAME.h5. NAME.xy, .xye, .qye, .dat, .chi, .fxye, .csv or .cansas.h5 makes a "
       "file of each pattern"},
      {"force", Switch(o.force), "Replace the output if it exists, finished or not"},
      {"resume", Switch(o.resume), "Finish the output if a run was interrupted"},
      {"map", Mesh(o.map, o.map_motors),
       "Shape a mesh scan as a cube: give two motors, or two counts"},
      {"snake", Snake(o.map), "Every second row of the map was scanned backwards", "map",
       "group_by"},
  };
}

List DaemonOptions(Options& o) {
  client::StreamOptions& stream = o.stream;
  return {
      {"server", Addresses(o.server),
       "HOST:PORT or unix:PATH of a daemon, or several with commas between them. Default: start a "
       "private one"},
      {"devices", Text(o.devices, "LIST"), "For the private daemon: auto, cuda, cpu or a list",
       nullptr, "server"},
      {"geometry", Texts(stream.geometries, "NAME"),
       "A geometry registered with the daemon, in place of --poni", "server"},
      {"outage_timeout", Seconds(o.connection.outage_timeout),
       "How long to wait for a node to come back once all are lost", "server"},
      {"priority", Choice(stream.priority, {"live", "bulk"}),
       "Bulk streams take what live ones leave of the devices"},
      {"name", Name(stream.name), "Of the stream, for the daemon's log and for `powder watch`"},
      {"shared", Switch(stream.shared), "Let other users list and watch the stream", "server"},
  };
}

List AccessOptions(Options& o) {
  Credentials& access = o.credentials;
  return {
      {"tls", Switch(access.tls), "Use TLS, as each --tls-* flag does too"},
      {"tls_ca", File(access.tls_ca), "The authorities to trust, in place of the system's"},
      {"tls_cert", File(access.tls_cert), "This client's certificate, for mutual TLS"},
      {"tls_key", File(access.tls_key), "Its key, unencrypted"},
      {"tls_server_name", Text(access.tls_server_name, "NAME"),
       "The name in the daemon's certificate, if it is not the host of --server"},
      {"token_file", File(access.token_file), "A file with a bearer token"},
  };
}

// In the order of Group.
constexpr std::array<std::pair<const char*, List (*)(Options&)>, 11> kGroups = {{
    {"Scan", ScanOptions},
    {"Values: a number, a name that `powder inspect` lists, a dataset, or arithmetic",
     ValueOptions},
    {"Several detectors, positions or energies", SeveralOptions},
    {"Geometry, built from --poni", GeometryOptions},
    {"Invalid pixels", PixelOptions},
    {"Results", ResultOptions},
    {"Spots on the rings", SpotOptions},
    {"Background and regions", AnalysisOptions},
    {"Output", OutputOptions},
    {"Daemon", DaemonOptions},
    {"Access to a daemon over TCP (defaults: POWDER_TLS, POWDER_TLS_CA, ...)", AccessOptions},
}};

}  // namespace

const char* HeadingOf(Group group) { return kGroups[static_cast<size_t>(group)].first; }

std::string Option::Flag() const {
  if (name == "scan") return name;
  if (name == "detectors") return "--detector";
  return (field.on_by_default ? "--no-" : "--") + absl::StrReplaceAll(name, {{"_", "-"}});
}

absl::Status Option::Set(Words words, Options& options) const {
  const auto refuse = [this](absl::string_view why) {
    return UsageError(absl::StrCat(Flag(), ": ", why));
  };
  if (field.repeats ? words.empty() || words.size() % field.words != 0
                    : words.size() != field.words) {
    return refuse(field.words == 1 ? "give one value" : "give " + field.placeholder);
  }
  // An unset shell variable would otherwise pass for an option that was not given.
  if (std::ranges::count(words, "") > 0) return refuse("the value is empty");
  if (field.type == "bool" && words[0] == "false" && !field.on_by_default) return absl::OkStatus();
  if (const absl::Status status = field.set(words); !status.ok()) return refuse(status.message());
  options.given.insert(Flag());
  return absl::OkStatus();
}

std::vector<Option> OptionTable(Options& options) {
  List table;
  for (size_t group = 0; group < kGroups.size(); ++group) {
    for (Option& option : kGroups[group].second(options)) {
      option.group = static_cast<Group>(group);
      table.push_back(std::move(option));
    }
  }
  return table;
}

absl::Status CheckCombination(const Options& options) {
  Options defaults;
  const List table = OptionTable(defaults);
  const auto flag = [&](const char* name) {
    return std::ranges::find(table, name, &Option::name)->Flag();
  };
  for (const Option& option : table) {
    if (!options.given.contains(option.Flag())) continue;
    if (option.needs != nullptr && !options.given.contains(flag(option.needs))) {
      return UsageError(absl::StrCat(option.Flag(), " requires ", flag(option.needs)));
    }
    if (option.excludes != nullptr && options.given.contains(flag(option.excludes))) {
      return UsageError(absl::StrCat(option.Flag(), " excludes ", flag(option.excludes)));
    }
  }
  if (!options.detectors.empty() && !options.stream.geometries.empty()) {
    return UsageError("--detector excludes --geometry");
  }
  const size_t factors = options.monitors.size();
  if (const size_t own = options.background_monitors.size();
      factors > 1 && own > 0 && own != factors) {
    return UsageError(absl::StrCat("--background-monitor: give one in place of each of the ",
                                   factors, " --monitor, even where it is the same"));
  }
  for (const formats::Location& location : options.scan.locations) {
    if (options.dataset.empty() || location.dataset.empty()) continue;
    return UsageError("--dataset: the scan names a dataset already");
  }
  absl::Status sliced = formats::RefuseSlices(options.scan.locations, "--frames");
  sliced.Update(formats::RefuseSlices(options.background.locations, "--background-frames"));
  return sliced.ok() ? sliced : UsageError(sliced.message());
}

std::vector<std::pair<std::string, formats::Value>> Record(Options options) {
  std::vector<std::pair<std::string, formats::Value>> record;
  if (options.spots.peaks && !options.spots.sigma_clip)
    options.spots.sigma_clip = client::SigmaClip().threshold;
  for (const Option& option : OptionTable(options)) {
    if (!option.recorded || option.group > Group::kAnalysis) continue;
    if (option.group == Group::kGeometry && options.poni.empty()) continue;
    std::optional<formats::Value> value = option.field.get();
    if (!value) continue;
    if (option.field.type == "path") *value = options.AbsoluteName(std::get<std::string>(*value));
    record.emplace_back(option.name, *std::move(value));
  }
  return record;
}

}  // namespace powderd::job
