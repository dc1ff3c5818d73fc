#include "client/io/file_fields.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>
#include <utility>

#include "absl/strings/match.h"
#include "client/io/image_reader.h"
#include "client/io/readings.h"
#include "client/io/small_values.h"

namespace powderd::io {
namespace {

constexpr char kCutoff[] = "countrate_correction_count_cutoff";

bool Has(const Object& group, const std::string& name) {
  return H5Lexists(group.id(), name.c_str(), H5P_DEFAULT) > 0;
}

Location Member(const Object& group, const std::string& name, FileSet* files) {
  Follow(group, name, files).IgnoreError();  // Its file is an input even if it is not used.
  return {group.location.file, group.location.dataset + "/" + name};
}

// Groups in which a field may be, the most specific first.
class Places {
 public:
  Places(const Object& detector, const std::vector<std::string>& paths, FileSet* files)
      : files_(files) {
    for (const std::string& path : paths) {
      if (auto group = GroupAt(detector, path, files)) groups_.push_back(*std::move(group));
    }
  }

  std::optional<Location> Find(const std::string& name) const {
    for (const Object& group : groups_) {
      if (Has(group, name)) return Member(group, name, files_);
    }
    return std::nullopt;
  }

  // Of a field with a value for each channel, that of `channel`.
  std::optional<double> Number(const char* name, uint64_t channel = 0) const {
    for (const Object& group : groups_) {
      if (!Has(group, name)) continue;
      const std::vector<double> values = ReadNumbers(group, name, files_, kMaxReadings);
      if (values.empty()) continue;
      const double value = values[channel < values.size() ? channel : 0];
      if (std::isfinite(value)) return value;
    }
    return std::nullopt;
  }

  // Writers leave 0 where they know no limit.
  std::optional<double> Limit(const char* name, uint64_t channel) const {
    const std::optional<double> limit = Number(name, channel);
    return limit > 0 ? limit : std::nullopt;
  }

  std::optional<bool> Flag(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      if (const std::optional<double> number = Number(name)) return *number != 0;
      for (const Object& group : groups_) {
        if (!Has(group, name)) continue;
        const std::string text = ReadText(group, name, files_);
        if (absl::EqualsIgnoreCase(text, "true")) return true;
        if (absl::EqualsIgnoreCase(text, "false")) return false;
      }
    }
    return std::nullopt;
  }

  std::vector<Location> Masks() const {
    std::vector<Location> masks;
    for (const Object& group : groups_) {
      for (const Link& link : ListLinks(group).value_or(std::vector<Link>())) {
        if (IsPixelMaskName(link.name)) masks.push_back(Member(group, link.name, files_));
      }
    }
    return masks;
  }

 private:
  FileSet* files_;
  std::vector<Object> groups_;
};

ChannelFields ReadChannel(const Places& places, uint64_t channel) {
  ChannelFields fields{
      .masks = places.Masks(),
      .flat = places.Find("flatfield"),
      .flat_applied = places.Flag({"flatfield_applied", "flatfield_correction_applied"})};
  ValueLimits& limits = fields.limits;
  limits.min_valid = places.Number("underload_value", channel);
  limits.max_valid = places.Limit("saturation_value", channel);
  // The first Eigers give it only under this name.
  if (!limits.max_valid) limits.max_valid = places.Limit(kCutoff, channel);
  if (const std::optional<double> error = places.Number("error_value", channel)) {
    limits.markers.push_back(*error);
  }
  // The markers of narrow pixels stay what they were when those are stored in a wider type.
  if (const double bits = places.Number("bit_depth_image").value_or(0); bits == 8 || bits == 16) {
    limits.markers.push_back(std::exp2(bits) - 1);
  }
  return fields;
}

// An Eiger's modules give their places as x and y.
std::vector<ModuleLimit> ReadModules(const Object& detector, FileSet* files) {
  std::vector<ModuleLimit> modules;
  const std::optional<Object> specific = GroupAt(detector, "detectorSpecific", files);
  if (!specific) return modules;
  for (const Link& link : ListLinks(*specific).value_or(std::vector<Link>())) {
    if (!link.name.starts_with("detectorModule_")) continue;
    const double cutoff = ReadNumber(*specific, link.name + "/" + kCutoff, files).value_or(0);
    if (!std::isfinite(cutoff) || cutoff <= 0) continue;
    ModuleLimit& module = modules.emplace_back(ModuleLimit{.max_valid = cutoff});
    std::vector<double> box = ReadNumbers(*specific, link.name + "/data_origin", files, 2);
    std::ranges::copy(ReadNumbers(*specific, link.name + "/data_size", files, 2),
                      std::back_inserter(box));
    if (box.size() != 4 || !std::ranges::all_of(box, [](double n) { return n >= 0 && n < 1e9; })) {
      continue;
    }
    module.row = static_cast<uint32_t>(box[1]);
    module.column = static_cast<uint32_t>(box[0]);
    module.shape = {static_cast<uint32_t>(box[3]), static_cast<uint32_t>(box[2])};
  }
  return modules;
}

void ReadDetector(const Object& detector, const std::vector<std::string>& names, FileSet* files,
                  FileFields& fields) {
  const Places shared(detector, {".", "detectorSpecific"}, files);
  fields.channels.clear();
  if (names.size() != fields.size.channels) fields.channels.push_back(ReadChannel(shared, 0));
  for (size_t i = 0; names.size() == fields.size.channels && i < names.size(); ++i) {
    const Places own(detector, {names[i] + "_channel", names[i], ".", "detectorSpecific"}, files);
    fields.channels.push_back(ReadChannel(own, i));
  }

  // A limit for the whole detector allows for the frames that it sums, which a module's does not.
  if (!fields.channels.front().limits.max_valid) fields.modules = ReadModules(detector, files);
  if (!fields.modules.empty()) {
    const auto [least, most] = std::ranges::minmax(fields.modules, {}, &ModuleLimit::max_valid);
    for (ChannelFields& channel : fields.channels) {
      channel.limits.max_valid = channel.limits.max_valid.value_or(most.max_valid);
    }
    if (least.max_valid == most.max_valid) fields.modules.clear();
  }

  for (const auto& [table, applied] :
       {std::pair("countrate_correction_lookup_table", "countrate_correction_applied"),
        {"angular_calibration", "angular_calibration_applied"}}) {
    if (Has(detector, table) && shared.Flag({applied}) == false) {
      fields.pending_corrections.push_back(Member(detector, table, files));
    }
  }
  const std::vector<double> modes =
      ReadNumbers(detector, "NDAttributes/ColorMode", files, kMaxReadings);
  const double mode = modes.empty() ? 0 : modes.front();
  constexpr std::array kColorModes = {"Bayer",  "RGB1",   "RGB2",  "RGB3",
                                      "YUV444", "YUV422", "YUV411"};
  if (mode >= 1 && mode <= kColorModes.size()) {
    fields.color_mode = kColorModes[static_cast<size_t>(mode) - 1];
  }
}

// NXdata has had three ways to name these, and NXmx has one of them.
void ReadScaling(const Surroundings& around, const Found& scan, FileSet* files,
                 FileFields& fields) {
  const auto find = [files](const Object& group, const std::string& name,
                            std::optional<Location>& field) {
    if (!field && Has(group, name)) field = Member(group, name, files);
  };
  for (const auto& [group, name] : around.Plots(scan)) {
    find(group, name + "_offset", fields.offset);
    find(group, name + "_scaling_factor", fields.scale);
    if (ReadText(group, "@NX_class", nullptr) != "NXdata") continue;
    find(group, "offset", fields.offset);
    find(group, "scaling_factor", fields.scale);
  }
  if (const std::optional<Object>& detector = around.detector()) {
    find(*detector, "data_offset", fields.offset);
    find(*detector, "data_scaling_factor", fields.scale);
  }
}

Readout ReadReadout(const Surroundings& around, const Found& scan, FileSet* files) {
  const auto exceeds = [files](const Object& object, const std::string& path, double usual) {
    return std::ranges::any_of(ReadNumbers(object, path, files, kMaxReadings),
                               [usual](double value) { return value > usual; });
  };
  Readout readout{.binned = exceeds(scan.object, "@NDArrayDimBinning", 1),
                  .cropped = exceeds(scan.object, "@NDArrayDimOffset", 0)};
  for (const auto* place : {&around.instrument(), &around.detector()}) {
    const std::optional<Object> group = *place ? GroupAt(**place, "NDAttributes") : std::nullopt;
    if (!group) continue;
    readout.binned |= exceeds(*group, "BinX", 1) || exceeds(*group, "BinY", 1);
    readout.cropped |= exceeds(*group, "MinX", 0) || exceeds(*group, "MinY", 0);
  }
  if (const std::optional<Object>& detector = around.detector()) {
    // These two are Lima's.
    for (const std::string axis : {"x", "y"}) {
      readout.binned |= exceeds(*detector, "image_operation/binning/" + axis, 1);
      readout.cropped |=
          exceeds(*detector, "image_operation/region_of_interest/" + axis + "start", 0);
    }
    const std::string region = ReadText(*detector, "detectorSpecific/roi_mode", files);
    readout.cropped |= !region.empty() && region != "disabled";
    readout.pixel1 = ReadPixelSize(*detector, "y_pixel_size", files);
    readout.pixel2 = ReadPixelSize(*detector, "x_pixel_size", files);
  }
  return readout;
}

}  // namespace

FileFields ReadFileFields(const Surroundings& around, const Found& scan, StackSize size,
                          FileSet* files) {
  FileFields fields{.size = size, .channels = {{}}, .readout = ReadReadout(around, scan, files)};
  ReadScaling(around, scan, files, fields);
  if (const std::optional<Object>& detector = around.detector()) {
    ReadDetector(*detector, around.ChannelNames(), files, fields);
    fields.distance = ReadLengths(*detector, "distance", files);
    fields.polar_angle = ReadAngles(*detector, "polar_angle", files);
  }
  if (const std::optional<Object> monochromator = around.Monochromator()) {
    fields.monochromator = ReadWavelengths(*monochromator, "", files);
  }
  // With weights, the values are a spectrum.
  if (const std::optional<Object> beam = around.Beam();
      beam && !Has(*beam, "incident_wavelength_weights") &&
      !Has(*beam, "incident_energy_weights")) {
    fields.beam = ReadWavelengths(*beam, "incident_", files);
  }
  return fields;
}

}  // namespace powderd::io
