#include "client/job/scan_pixels.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/formats/scan/module_scan.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

constexpr float kInvalid = std::numeric_limits<float>::quiet_NaN();
constexpr size_t kMaxOpenFields = 16;

enum class Layering : uint8_t { kOne, kByChannel, kByImage, kByFrame, kUnknown };

Layering LayeringOf(const formats::LayeredField& field, const formats::FileFields& file) {
  const auto [images, channels] = file.size;
  if (field.layers() == 1) return Layering::kOne;
  if (field.layers() == channels && (file.channels.size() > 1 || channels != images)) {
    return Layering::kByChannel;
  }
  if (field.layers() == images) return Layering::kByImage;
  return field.layers() == images * channels ? Layering::kByFrame : Layering::kUnknown;
}

absl::Status Misfit(const formats::LayeredField& field, const formats::FileFields& file,
                    client::Shape shape) {
  return absl::InvalidArgumentError(absl::StrCat("it is ", field.shape(), ", but the file has ",
                                                 file.size.images * file.size.channels,
                                                 " frames of ", shape.ToString()));
}

// Adds the mask to `sum` and returns true, if it is the same in all frames of `channels`.
absl::StatusOr<bool> AddIfSteady(const formats::LayeredField& field,
                                 const formats::FileFields& file,
                                 const std::vector<uint64_t>& channels, client::Shape shape,
                                 std::optional<client::Image<uint8_t>>& sum) {
  if (!field.has_images() || field.layers() == 0) return Misfit(field, file, shape);
  const Layering layering = LayeringOf(field, file);
  const bool by_channel = layering == Layering::kByChannel;
  POWDERD_ASSIGN_OR_RETURN(std::vector<uint8_t> first,
                           field.ReadRejected(by_channel ? channels[0] : 0));
  for (uint64_t i = 1; i < (by_channel ? channels.size() : field.layers()); ++i) {
    POWDERD_ASSIGN_OR_RETURN(const std::vector<uint8_t> next,
                             field.ReadRejected(by_channel ? channels[i] : i));
    if (next == first) continue;
    if (layering == Layering::kUnknown) return Misfit(field, file, shape);
    return false;
  }
  if (std::ranges::count(first, 0) == 0) return absl::InvalidArgumentError("it masks every pixel");
  AddMask({shape, std::move(first)}, sum);
  return true;
}

absl::Status Unusable(const formats::Location& field, const absl::Status& cause,
                      const char* way_on) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot use ", field.ToString(), ": ", cause.message(), "; ", way_on));
}

void ApplyModuleLimits(const std::vector<formats::ModuleLimit>& modules, client::Shape shape,
                       Pixels& pixels) {
  for (const formats::ModuleLimit& module : modules) {
    const size_t end_row = std::min(module.row + module.shape.rows, shape.rows);
    const size_t end_column = std::min(module.column + module.shape.columns, shape.columns);
    for (size_t row = module.row; row < end_row; ++row) {
      for (size_t column = module.column; column < end_column; ++column) {
        float& value = pixels[row * shape.columns + column];
        if (value > module.max_valid) value = kInvalid;
      }
    }
  }
}

}  // namespace

ScanPixels::ScanPixels(const formats::ScanReader& scan, Choices choices)
    : scan_(scan),
      choices_(choices),
      fields_(&scan.metadata().files.front().Channel(0)),
      needs_(scan.metadata().files.size()) {}

absl::StatusOr<std::unique_ptr<ScanPixels>> ScanPixels::Open(const formats::ScanReader& scan,
                                                             Choices choices,
                                                             std::vector<std::string>& files) {
  std::unique_ptr<ScanPixels> pixels(new ScanPixels(scan, choices));
  for (const formats::ScanModule& module : scan.modules()) {
    POWDERD_RETURN_IF_ERROR(pixels->AddModule(module, files));
  }
  if (!scan.modules().empty()) return pixels;
  // Whatever is selected, so that a frame's pattern does not depend on that.
  std::map<size_t, std::set<uint64_t>> used;
  for (uint64_t frame = 0; frame < scan.total_frames(); ++frame) {
    const std::optional<formats::FrameOrigin> origin = scan.Origin(frame);
    if (!origin) continue;
    if (used.empty()) {
      pixels->fields_ = &scan.metadata().files[origin->location].Channel(origin->channel);
    }
    used[origin->location].insert(origin->channel);
  }
  for (const auto& [location, channels] : used) {
    POWDERD_RETURN_IF_ERROR(pixels->AddFile(location, {channels.begin(), channels.end()}, files));
  }
  return pixels;
}

absl::Status ScanPixels::AddModule(const formats::ScanModule& module,
                                   std::vector<std::string>& files) {
  POWDERD_ASSIGN_OR_RETURN(const auto own, Open(*module.scan, choices_, files));
  if (&module == scan_.modules().data()) fields_ = own->fields_;
  formats::ValueLimits limits = own->fields_->limits;
  if (choices_.own_limit) limits.max_valid = fields_->limits.max_valid;
  if (limits != fields_->limits || !own->why_decoded_.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the frames of ", module.scan->location().file, " cannot join those of other modules, as ",
        own->why_decoded_.empty() ? "their limits of valid values differ" : own->why_decoded_,
        "; give each module as a --detector, with a PONI for that module"));
  }
  masks_.insert(masks_.end(), own->masks_.begin(), own->masks_.end());
  if (!own->mask_) return absl::OkStatus();
  const client::Shape shape = scan_.shape();
  if (!mask_) mask_ = {shape, std::vector<uint8_t>(shape.pixels())};
  formats::Paste(own->mask_->pixels, module, 1, shape.columns, mask_->pixels);
  return absl::OkStatus();
}

absl::Status ScanPixels::AddFile(size_t location, const std::vector<uint64_t>& channels,
                                 std::vector<std::string>& files) {
  const formats::FileFields& file = scan_.metadata().files[location];
  const std::string& name = scan_.locations()[location].file;
  if (!choices_.as_stored) {
    if (!file.obstacles.empty()) {
      return absl::FailedPreconditionError(
          file.obstacles.front() +
          ", which powder cannot make up for; --as-stored takes the values for counts as they are");
    }
    POWDERD_RETURN_IF_ERROR(AddScaling(location, files));
  }
  for (const uint64_t channel : channels) {
    formats::ValueLimits limits = file.Channel(channel).limits;
    if (choices_.own_limit) limits.max_valid = fields_->limits.max_valid;
    if (limits != fields_->limits) why_decoded_ = "their files or channels have different limits";
  }
  if (!file.modules.empty() && !choices_.own_limit) {
    if (std::ranges::count(file.modules, client::Shape(), &formats::ModuleLimit::shape) > 0) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the modules in ", name,
          " differ in countrate_correction_count_cutoff, and it does not say where they lie; give "
          "--max-valid ",
          static_cast<int64_t>(
              std::ranges::min(file.modules, {}, &formats::ModuleLimit::max_valid).max_valid),
          ", the lowest"));
    }
    why_decoded_ = "each module has a cutoff of its own";
  }
  return choices_.masks ? AddMasks(location, channels, files) : absl::OkStatus();
}

absl::Status ScanPixels::AddMasks(size_t location, const std::vector<uint64_t>& channels,
                                  std::vector<std::string>& files) {
  const formats::FileFields& file = scan_.metadata().files[location];
  const bool named = file.channels.size() > 1;
  const auto pixels_of = [](const std::optional<client::Image<uint8_t>>& mask) {
    return mask ? std::span(mask->pixels) : std::span<const uint8_t>();
  };
  // The data files of one master share its mask.
  if (!named && file.channels[0].masks == last_added_) return absl::OkStatus();
  std::set<std::string> listed;
  std::optional<client::Image<uint8_t>> common;
  bool steady = true;
  for (size_t i = 0; i < (named ? channels.size() : 1); ++i) {
    std::optional<client::Image<uint8_t>> sum;
    for (const formats::Location& mask : file.Channel(channels[i]).masks) {
      const auto field = formats::LayeredField::Open(mask, scan_.shape(), &files);
      const absl::StatusOr<bool> added =
          field.ok() ? AddIfSteady(*field, file, named ? std::vector{channels[i]} : channels,
                                   scan_.shape(), sum)
                     : field.status();
      if (!added.ok()) {
        return Unusable(mask, added.status(),
                        "give --mask-only to leave the file's masks out, and mask their pixels in "
                        "another way, with --mask FILE or --mask detector");
      }
      steady = steady && *added;
      if (listed.insert(mask.ToString()).second) masks_.push_back(mask);
    }
    steady = steady && (i == 0 || std::ranges::equal(pixels_of(sum), pixels_of(common)));
    common = std::move(sum);
  }
  if (!steady) {
    needs_[location].masks = true;
    why_decoded_ = "their masks differ from frame to frame";
  } else if (common) {
    AddMask(*common, mask_);
    if (!named) last_added_ = file.channels[0].masks;
  }
  return absl::OkStatus();
}

absl::Status ScanPixels::AddScaling(size_t location, std::vector<std::string>& files) {
  const formats::FileFields& file = scan_.metadata().files[location];
  // Returns whether the field changes any value.
  const auto inspect = [&](const formats::Location& name, double neutral) -> absl::StatusOr<bool> {
    POWDERD_ASSIGN_OR_RETURN(const formats::LayeredField field,
                             formats::LayeredField::Open(name, scan_.shape(), &files));
    if (LayeringOf(field, file) == Layering::kUnknown) return Misfit(field, file, scan_.shape());
    POWDERD_ASSIGN_OR_RETURN(const std::vector<double> values, field.Read(0));
    return field.layers() > 1 ||
           std::ranges::any_of(values, [neutral](double value) { return value != neutral; });
  };
  for (const bool scale : {false, true}) {
    const std::optional<formats::Location>& name = scale ? file.scale : file.offset;
    if (!name) continue;
    const absl::StatusOr<bool> needed = inspect(*name, scale ? 1 : 0);
    if (!needed.ok()) {
      return Unusable(*name, needed.status(),
                      "--as-stored integrates the values as they are stored");
    }
    if (!*needed) continue;
    (scale ? needs_[location].scale : needs_[location].offset) = true;
    scalings_.push_back(*name);
    why_decoded_ = "they are stored with an offset or a scale";
  }
  return absl::OkStatus();
}

absl::StatusOr<ScanPixels::Layer> ScanPixels::ReadLayer(const formats::Location& name,
                                                        const formats::FrameOrigin& origin) const {
  const Lock lock(mutex_);
  auto found = open_.find(name.ToString());
  if (found == open_.end()) {
    if (open_.size() >= kMaxOpenFields) open_.clear();
    POWDERD_ASSIGN_OR_RETURN(formats::LayeredField field,
                             formats::LayeredField::Open(name, scan_.shape()));
    found = open_.emplace(name.ToString(), OpenField{std::move(field)}).first;
  }
  OpenField& open = found->second;
  const formats::FileFields& file = scan_.metadata().files[origin.location];
  const Layering layering = LayeringOf(open.field, file);
  uint64_t number = 0;
  if (layering == Layering::kByChannel) number = origin.channel;
  if (layering == Layering::kByImage) number = origin.image;
  if (layering == Layering::kByFrame) number = origin.image * file.size.channels + origin.channel;
  if (open.layer == nullptr || open.number != number) {
    absl::StatusOr<std::vector<double>> values = open.field.Read(number);
    POWDERD_RETURN_IF_ERROR(Annotate(values.status(), name.ToString()));
    open.layer = std::make_shared<std::vector<double>>(*std::move(values));
    open.number = number;
  }
  return open.layer;
}

absl::StatusOr<Pixels> ScanPixels::Stored(const PixelRule& rule, uint64_t number,
                                          const formats::StoredFrame& frame) const {
  const formats::FrameOrigin origin = scan_.Origin(number).value_or(formats::FrameOrigin());
  const formats::FileFields& file = scan_.metadata().files[origin.location];
  const formats::ChannelFields& channel = file.Channel(origin.channel);
  const client::Frame form{.encoding = frame.encoding,
                           .block_bytes = frame.block_bytes,
                           .frames_in_chunk = frame.frames_in_chunk,
                           .index_in_chunk = frame.index_in_chunk};
  POWDERD_ASSIGN_OR_RETURN(Pixels pixels,
                           rule.With(channel.limits).Decode(form, frame.chunk.bytes));
  if (!choices_.own_limit) ApplyModuleLimits(file.modules, scan_.shape(), pixels);
  if (!needs_[origin.location].masks) return pixels;
  for (const formats::Location& mask : channel.masks) {
    POWDERD_ASSIGN_OR_RETURN(const Layer layer, ReadLayer(mask, origin));
    std::ranges::transform(pixels, *layer, pixels.begin(), [](float value, double bits) {
      return formats::Rejects(bits) ? kInvalid : value;
    });
  }
  return pixels;
}

absl::StatusOr<Pixels> ScanPixels::Values(const PixelRule& rule, uint64_t number,
                                          const formats::StoredFrame& frame) const {
  POWDERD_ASSIGN_OR_RETURN(Pixels pixels, Stored(rule, number, frame));
  const formats::FrameOrigin origin = scan_.Origin(number).value_or(formats::FrameOrigin());
  const formats::FileFields& file = scan_.metadata().files[origin.location];
  const Needs& needs = needs_[origin.location];
  if (!needs.offset && !needs.scale) return pixels;
  const auto read = [&](bool needed, const std::optional<formats::Location>& name,
                        double neutral) -> absl::StatusOr<Layer> {
    if (needed && name) return ReadLayer(*name, origin);
    return std::make_shared<const std::vector<double>>(1, neutral);
  };
  POWDERD_ASSIGN_OR_RETURN(const Layer offset, read(needs.offset, file.offset, 0));
  POWDERD_ASSIGN_OR_RETURN(const Layer scale, read(needs.scale, file.scale, 1));
  const auto at = [](const Layer& layer, size_t i) { return (*layer)[layer->size() > 1 ? i : 0]; };
  for (size_t i = 0; i < pixels.size(); ++i) {
    const auto value = static_cast<float>((pixels[i] + at(offset, i)) * at(scale, i));
    pixels[i] = std::isfinite(value) && at(scale, i) != 0 ? value : kInvalid;
  }
  return pixels;
}

}  // namespace powderd::job
