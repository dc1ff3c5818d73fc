#include "client/cli/integrate_inputs.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/io/image_reader.h"
#include "client/io/job_record.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/poni.h"

namespace powderd::cli {
namespace {

absl::Status CheckShape(const char* role, const std::string& name, client::Shape shape,
                        client::Shape frames) {
  if (shape == frames) return absl::OkStatus();
  const bool transposed = shape.rows == frames.columns && shape.columns == frames.rows;
  return absl::InvalidArgumentError(absl::StrCat(role, " ", name, " is ", shape.ToString(),
                                                 " but frames are ", frames.ToString(),
                                                 transposed ? "; is it transposed?" : ""));
}

// Also for FILE::DATASET.
std::string Absolute(const std::string& name) {
  io::Location location = io::Location::Parse(name);
  location.file = io::AbsolutePath(location.file);
  return location.ToString();
}

void MergeMask(client::Image<uint8_t> mask, GeometryInputs& inputs) {
  if (inputs.maps.mask) {
    std::ranges::transform(mask.pixels, inputs.maps.mask->pixels, mask.pixels.begin(),
                           std::bit_or<>());
  }
  inputs.maps.mask = std::move(mask);
}

absl::Status AddMaskFile(const io::Location& location, GeometryInputs& inputs,
                         decltype(&io::ReadMask) read) {
  POWDERD_ASSIGN_OR_RETURN(client::Image<uint8_t> mask, read(location, &inputs.files));
  POWDERD_RETURN_IF_ERROR(
      CheckShape("mask", location.ToString(), mask.shape, *inputs.source.shape));
  MergeMask(std::move(mask), inputs);
  inputs.masks.push_back(Absolute(location.ToString()));
  return absl::OkStatus();
}

absl::Status AddMask(const std::string& name, GeometryInputs& inputs) {
  if (name != kDetectorMask) return AddMaskFile(io::Location::Parse(name), inputs, io::ReadMask);
  inputs.source.add_detector_mask = true;
  inputs.masks.push_back(name);
  return absl::OkStatus();
}

// What `--mask scan` adds.
absl::Status AddOwnMasks(IntegrateInputs& inputs) {
  const std::vector<io::Location>& masks = inputs.scan->metadata().pixel_masks;
  if (masks.empty()) {
    return absl::NotFoundError(absl::StrCat("--mask ", kScanMask, ": ",
                                            inputs.scan->location().file,
                                            " has no pixel_mask for these frames"));
  }
  for (const io::Location& mask : masks) {
    POWDERD_RETURN_IF_ERROR(AddMaskFile(mask, inputs, io::ReadPixelMask));
  }
  return absl::OkStatus();
}

// With no --mask. One that cannot be used is no reason to leave the frames unintegrated.
absl::Status AddDefaultMasks(IntegrateInputs& inputs) {
  for (const io::Location& mask : inputs.scan->metadata().pixel_masks) {
    if (const absl::Status status = AddMaskFile(mask, inputs, io::ReadPixelMask); !status.ok()) {
      inputs.remarks.push_back(
          absl::StrCat("warning: the file's pixel_mask is not used: ", status.message()));
    }
  }
  if (!inputs.maps.mask) return absl::OkStatus();
  const size_t files = inputs.masks.size();
  inputs.remarks.push_back(absl::StrCat(
      "note: masking the detector's gaps, and ", std::ranges::count(inputs.maps.mask->pixels, 1),
      " pixels by ",
      files == 1 ? inputs.masks[0] : absl::StrCat("the pixel_mask of ", files, " files")));
  return AddMask(kDetectorMask, inputs);
}

// Whatever the masks are: nobody measured these pixels.
void MaskVirtualGaps(const IntegrateOptions& options, IntegrateInputs& inputs) {
  const std::vector<uint8_t>& gaps = inputs.scan->gaps();
  if (gaps.empty()) return;
  const std::string pixels = absl::StrCat(std::ranges::count(gaps, 1),
                                          " pixels to which the virtual dataset maps no source");
  if (options.poni.empty()) {
    inputs.remarks.push_back("warning: the geometry must mask the " + pixels);
    return;
  }
  // Without a mask the detector's applies, and this one is not to replace it.
  if (!inputs.maps.mask) inputs.source.add_detector_mask = true;
  MergeMask({.shape = inputs.scan->shape(), .pixels = gaps}, inputs);
  inputs.remarks.push_back("note: masking the " + pixels);
}

absl::Status ReadGeometryAndOwnMasks(const IntegrateOptions& options, IntegrateInputs& inputs) {
  IntegrateOptions files = options;
  const bool own_masks = std::erase(files.masks, kScanMask) > 0;
  GeometryInputs& geometry = inputs;
  POWDERD_ASSIGN_OR_RETURN(geometry, ReadGeometryInputs(files, inputs.scan->shape()));
  if (own_masks) POWDERD_RETURN_IF_ERROR(AddOwnMasks(inputs));
  if (options.poni.empty()) {
    if (!inputs.scan->metadata().pixel_masks.empty()) {
      inputs.remarks.emplace_back(
          "note: the geometry's mask applies, and not the file's pixel_mask");
    }
  } else if (options.masks.empty()) {
    POWDERD_RETURN_IF_ERROR(AddDefaultMasks(inputs));
  }
  MaskVirtualGaps(options, inputs);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<client::Image<float>>> ReadCorrection(const char* role,
                                                                   const std::string& name,
                                                                   GeometryInputs& inputs) {
  if (name.empty()) return std::nullopt;
  POWDERD_ASSIGN_OR_RETURN(client::Image<float> image,
                           io::ReadImage(io::Location::Parse(name), &inputs.files));
  POWDERD_RETURN_IF_ERROR(CheckShape(role, name, image.shape, *inputs.source.shape));
  return image;
}

class SettingList {
 public:
  // Builds the Value in place: g++ 13 warns, wrongly, that moving one reads uninitialized memory.
  template <typename T>
  void Add(const char* name, T value) {
    list_.emplace_back(name, std::move(value));
  }
  void AddNumber(const char* name, const std::optional<double>& value) {
    if (value) Add(name, *value);
  }
  void AddRange(const char* name, const std::optional<client::Range>& range) {
    if (range) Add(name, std::vector{range->low, range->high});
  }
  void AddFile(const char* name, const std::string& file) {
    if (!file.empty()) Add(name, Absolute(file));
  }
  std::vector<std::pair<std::string, io::Value>> Take() { return std::move(list_); }

 private:
  std::vector<std::pair<std::string, io::Value>> list_;
};

void AddGeometrySettings(const IntegrateOptions& options, const GeometryInputs& inputs,
                         SettingList& settings) {
  const client::PoniSource& source = inputs.source;
  settings.AddFile("poni_file", options.poni);
  settings.Add("poni", source.text);
  settings.Add("bins", int64_t{source.bins});
  settings.Add("unit", source.unit);
  settings.Add("split", kSplitNames[static_cast<size_t>(source.split)]);
  settings.AddRange("radial_range", source.radial_range);
  settings.AddRange("azimuth_range", source.azimuth_range);
  if (source.azimuth_bins) settings.Add("azimuth_bins", int64_t{*source.azimuth_bins});
  settings.Add("solid_angle", source.solid_angle);
  settings.AddNumber("polarization", source.polarization_factor);
  std::vector<std::string> masks = inputs.masks;
  if (masks.empty()) masks.emplace_back(kDetectorMask);
  settings.Add("mask", std::move(masks));
  settings.AddFile("dark", options.dark);
  settings.AddFile("flat", options.flat);
  settings.AddFile("absorption", options.absorption);
}

void AddStreamSettings(const client::StreamOptions& stream, const std::optional<double>& max_valid,
                       SettingList& settings) {
  settings.AddNumber("max_valid", max_valid);
  settings.Add("empty", stream.empty);
  settings.Add("error_model", kErrorModelNames[static_cast<size_t>(stream.error_model)]);
  settings.Add("merge", int64_t{stream.merge});
}

}  // namespace

absl::StatusOr<GeometryInputs> ReadGeometryInputs(const IntegrateOptions& options,
                                                  client::Shape frames) {
  GeometryInputs inputs;
  inputs.source = options.source;
  inputs.source.shape = frames;
  if (!options.poni.empty()) {
    POWDERD_ASSIGN_OR_RETURN(inputs.source.text, io::ReadPoni(options.poni));
    inputs.files.push_back(options.poni);
  }
  for (const std::string& mask : options.masks) POWDERD_RETURN_IF_ERROR(AddMask(mask, inputs));
  POWDERD_ASSIGN_OR_RETURN(inputs.maps.dark, ReadCorrection("dark", options.dark, inputs));
  POWDERD_ASSIGN_OR_RETURN(inputs.maps.flat, ReadCorrection("flat", options.flat, inputs));
  POWDERD_ASSIGN_OR_RETURN(inputs.maps.absorption,
                           ReadCorrection("absorption", options.absorption, inputs));
  return inputs;
}

absl::StatusOr<IntegrateInputs> ReadInputs(const IntegrateOptions& options) {
  IntegrateInputs inputs;
  io::ScanRequest request = options.scan;
  std::vector<std::string> ignored;
  if (const auto poni = ParsePoni(io::ReadPoni(options.poni).value_or(""), ignored); poni.ok()) {
    if (const auto detector = ResolveDetector(poni->detector, {}, {}, ignored); detector.ok()) {
      request.shape = {detector->rows.length, detector->columns.length};
    }
  }
  POWDERD_ASSIGN_OR_RETURN(inputs.scan, io::ScanReader::Open(request));
  const io::ScanReader& scan = *inputs.scan;
  inputs.remarks = scan.remarks();
  POWDERD_RETURN_IF_ERROR(ReadGeometryAndOwnMasks(options, inputs));
  inputs.files.insert(inputs.files.end(), scan.files().begin(), scan.files().end());
  inputs.max_valid = options.stream.max_valid;
  if (const std::optional<double>& saturation = scan.metadata().saturation;
      saturation && !inputs.max_valid) {
    inputs.max_valid = saturation;
    inputs.remarks.push_back(absl::StrFormat(
        "note: pixels above the file's saturation value, %.10g, are invalid", *saturation));
  }
  if (!options.monitor.empty()) {
    POWDERD_ASSIGN_OR_RETURN(inputs.monitor, io::ReadMonitor(io::Location::Parse(options.monitor),
                                                             scan.total_frames(), &inputs.files));
  }
  return inputs;
}

std::vector<std::pair<std::string, io::Value>> Settings(const IntegrateOptions& options,
                                                        const IntegrateInputs& inputs) {
  SettingList settings;
  std::vector<std::string> scans;
  for (const io::Location& scan : inputs.scan->locations())
    scans.push_back(Absolute(scan.ToString()));
  settings.Add("scans", std::move(scans));
  settings.Add("frames", inputs.scan->selection().ToString());
  if (!options.scan.channel.empty()) settings.Add("channel", options.scan.channel);
  if (!options.poni.empty()) AddGeometrySettings(options, inputs, settings);
  AddStreamSettings(options.stream, inputs.max_valid, settings);
  settings.AddFile("monitor", options.monitor);
  return settings.Take();
}

std::vector<std::pair<std::string, io::Value>> Settings(const IntegrateOptions& options,
                                                        const GeometryInputs& inputs,
                                                        const client::StreamOptions& stream) {
  SettingList settings;
  if (!options.poni.empty()) AddGeometrySettings(options, inputs, settings);
  AddStreamSettings(stream, stream.max_valid, settings);
  return settings.Take();
}

}  // namespace powderd::cli
