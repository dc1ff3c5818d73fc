#include "client/job/image_inputs.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <set>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/formats/scan/scan_names.h"
#include "client/job/background_inputs.h"
#include "client/job/scan_source.h"
#include "client/job/scan_values.h"
#include "client/job/stack_mean.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

using formats::Correction;
using formats::Location;
using formats::ScanReader;

client::Image<uint8_t> AsMask(const client::Image<float>& image) {
  client::Image<uint8_t> mask{image.shape, std::vector<uint8_t>(image.pixels.size())};
  std::ranges::transform(image.pixels, mask.pixels.begin(), [](float value) { return value != 0; });
  return mask;
}

bool IsFile(const std::string& name) {
  std::error_code error;
  return std::filesystem::is_regular_file(name, error);
}

// The same for the same frames, by whatever name their file was given.
std::set<std::string> Sources(const ScanReader& scan) {
  std::set<std::string> sources;
  if (scan.images() != nullptr) {
    for (const std::string& file : scan.files()) sources.insert(RealPath(file));
    return sources;
  }
  for (const auto& [file, dataset] : scan.locations()) sources.insert(RealPath(file) + dataset);
  return sources;
}

bool HasImageKeys(const ScanReader& stack) {
  for (uint64_t frame = 0; frame < stack.total_frames(); ++frame) {
    if (stack.ImageKey(frame) != 0) return true;
  }
  return false;
}

// A file that is added to a folder changes the folder's time, and no other.
void AddFiles(const ScanReader& stack, bool with_folders, std::vector<std::string>& files) {
  std::set<std::string> folders;
  for (const std::string& file : stack.files()) {
    files.push_back(file);
    if (with_folders) folders.insert(std::filesystem::absolute(file).parent_path());
  }
  files.insert(files.end(), folders.begin(), folders.end());
}

}  // namespace

ImageInputs::Reader ImageInputs::OpenStack(const Location& location, formats::FrameRange frames,
                                           std::optional<Correction> kind) const {
  formats::ScanRequest request{
      .locations = {location}, .frames = frames, .shape = frames_, .any_image_key = true};
  if (const Content* content = options_.ContentOf(location.file)) return content->scan(request);
  Reader stack = formats::OpenScanFor(request, {.correction = kind});
  if (stack.ok() || options_.scan.channel.empty()) return stack;
  // A stack has the scan's channels, or none.
  request.channel = options_.scan.channel;
  Reader channel = formats::OpenScanFor(request, {.correction = kind});
  return channel.ok() ? std::move(channel) : std::move(stack);
}

absl::Status ImageInputs::CheckSize(const char* role, const std::string& name,
                                    client::Shape shape) const {
  return frames_ ? CheckShape(role, name, shape, *frames_)
                 : limit_.Check(shape.rows, shape.columns);
}

absl::StatusOr<client::Image<float>> ImageInputs::PickImage(const char* role,
                                                            const std::string& name,
                                                            const absl::Status& failure) {
  const Location location = Location::Parse(name);
  if (absl::IsOutOfRange(failure) || formats::IsHdf5(location.file)) return failure;
  POWDERD_ASSIGN_OR_RETURN(const auto named, formats::SlicedLocation::Of(location));
  const Reader opened = OpenStack(named.whole, named.frames, std::nullopt);
  if (!opened.ok()) return named.slice.empty() ? failure : opened.status();
  ScanReader& stack = **opened;
  if (stack.frames() > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(limit_.subject, " is a stack of ", stack.frames(),
                     " images, and only darks and flats are averaged; name one, as in '",
                     named.whole.file, "::[0]'"));
  }
  if (named.slice.empty() || stack.images() == nullptr) return failure;
  POWDERD_RETURN_IF_ERROR(CheckSize(role, name, stack.shape()));
  AddFiles(stack, /*with_folders=*/false, read_.files);
  const formats::StoredFrame frame = stack.Read(0);
  if (frame.status != client::FrameStatus::kGood) return absl::DataLossError(frame.problem);
  const PixelRule all_valid({.no_dummy = true}, stack.pixel_type(), stack.shape(), {});
  POWDERD_ASSIGN_OR_RETURN(Pixels pixels, all_valid.Decode({.encoding = frame.encoding,
                                                            .block_bytes = frame.block_bytes},
                                                           frame.chunk.bytes));
  return client::Image<float>{stack.shape(), std::move(pixels)};
}

absl::Status ImageInputs::ReadMask(const std::string& name) {
  limit_.subject = "mask " + name;
  const Content* content = options_.ContentOf(name);
  absl::StatusOr<client::Image<uint8_t>> mask =
      content ? AsMask(content->image)
              : formats::ReadMask(Location::Parse(name), limit_, &read_.files);
  if (!mask.ok()) {
    POWDERD_ASSIGN_OR_RETURN(const auto picked, PickImage("mask", name, mask.status()));
    mask = AsMask(picked);
  }
  read_.masks.emplace_back(name, *std::move(mask));
  return absl::OkStatus();
}

absl::Status ImageInputs::ReadAbsorption() {
  const std::string& name = options_.absorption;
  limit_.subject = "absorption " + name;
  const Content* content = options_.ContentOf(name);
  absl::StatusOr<client::Image<float>> image =
      content ? content->image : formats::ReadImage(Location::Parse(name), limit_, &read_.files);
  if (!image.ok()) image = PickImage("absorption", name, image.status());
  POWDERD_ASSIGN_OR_RETURN(read_.absorption, std::move(image));
  return absl::OkStatus();
}

absl::Status ImageInputs::ReadDark() {
  POWDERD_ASSIGN_OR_RETURN(Measured measured, ReadCorrection(Correction::kDark, options_.dark));
  const Exposures& times = measured.exposures;
  if (times.differ() && !options_.dark_scale) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the darks in ", options_.dark, " were exposed for ", times.ToString(),
        "; name those of one time, with a pattern or a slice as in FILE::DATASET[:10], or give "
        "--dark-scale 1 to average them all"));
  }
  if (times.known()) read_.dark_exposure = times.longest;
  client::Image<float>& dark = read_.dark.emplace(std::move(measured.flat.image));
  if (const std::optional<double> scale = options_.dark_scale) {
    InvalidateMarkers(dark.pixels);
    for (float& value : dark.pixels) value = static_cast<float>(value * *scale);
  }
  return absl::OkStatus();
}

absl::Status ImageInputs::ReadFlat() {
  POWDERD_ASSIGN_OR_RETURN(Measured measured, ReadCorrection(Correction::kFlat, options_.flat));
  read_.flat = std::move(measured.flat);
  return absl::OkStatus();
}

absl::StatusOr<ImageInputs::Measured> ImageInputs::ReadCorrection(Correction kind,
                                                                  const std::string& name) {
  limit_.subject = absl::StrCat(NameOf(kind), " ", name);
  if (const Content* content = options_.ContentOf(name)) {
    if (!content->scan) {
      Measured measured{.flat = {.image = content->image}};
      // An array that is only registered is taken as pyFAI takes it.
      if (kind == Correction::kDark && !options_.scan.locations.empty()) {
        InvalidateNegativeMarkers(options_, measured.flat.image);
      }
      return measured;
    }
    POWDERD_ASSIGN_OR_RETURN(const auto stack, OpenStack({.file = name}, {}, kind));
    AddFiles(*stack, /*with_folders=*/false, read_.files);
    return Average(kind, name, *stack, /*by_key=*/false);
  }
  POWDERD_ASSIGN_OR_RETURN(const auto named, formats::SlicedLocation::Of(Location::Parse(name)));
  const bool hdf5 = formats::IsHdf5(named.whole.file);
  formats::CorrectionDataset found{.location = named.whole,
                                   .stack = !IsFile(named.whole.file),
                                   .guessed = named.whole.dataset.empty()};
  if (hdf5) {
    POWDERD_ASSIGN_OR_RETURN(found, formats::FindCorrection(named.whole, kind, frames_));
  }
  const bool whole = named.slice.empty();
  const bool may_be_one = whole && !found.stack;
  absl::StatusOr<formats::Flat> one;
  if (may_be_one) {
    one = formats::ReadFlat(found.location, limit_, &read_.files);
    if (!one.ok() && (hdf5 || absl::IsOutOfRange(one.status()))) return one.status();
  }
  const Reader opened = OpenStack(found.location, named.frames, kind);
  if (opened.ok() && whole && found.guessed && !HasImageKeys(**opened)) {
    POWDERD_RETURN_IF_ERROR(RefuseOwnFrames(kind, name, **opened));
  }
  if (one.ok()) {
    Measured measured{.flat = *std::move(one)};
    if (kind != Correction::kDark) return measured;
    InvalidateNegativeMarkers(options_, measured.flat.image);
    if (opened.ok()) measured.exposures.Add(ReadExposure(**opened)[0]);
    return measured;
  }
  if (may_be_one && (!opened.ok() || (*opened)->total_frames() == 1)) return one.status();
  if (absl::IsFailedPrecondition(opened.status())) return Annotate(opened.status(), NameOf(kind));
  POWDERD_RETURN_IF_ERROR(opened.status());
  AddFiles(**opened, !IsFile(named.whole.file), read_.files);
  return Average(kind, name, **opened, /*by_key=*/whole);
}

absl::StatusOr<ImageInputs::Measured> ImageInputs::Average(Correction kind, const std::string& name,
                                                           ScanReader& stack, bool by_key) {
  POWDERD_RETURN_IF_ERROR(CheckSize(NameOf(kind), name, stack.shape()));
  by_key = by_key && HasImageKeys(stack);
  const formats::FrameValues seconds = ReadExposure(stack);
  Measured measured;
  std::vector<uint64_t> places;
  for (uint64_t place = 0; place < stack.frames(); ++place) {
    if (by_key && stack.ImageKey(stack.selection()[place]) != static_cast<uint8_t>(kind)) continue;
    places.push_back(place);
    measured.exposures.Add(seconds[place]);
  }
  if (places.empty()) {
    return absl::NotFoundError(
        absl::StrCat("the image_key of ", name, " marks no frame as a ", NameOf(kind)));
  }
  absl::StatusOr<StackMean> mean = AverageStack(options_, read_.poni, stack, places, read_.files);
  POWDERD_RETURN_IF_ERROR(Annotate(mean.status(), limit_.subject));
  if (mean->frames == 0) {
    return absl::DataLossError(absl::StrCat(limit_.subject, " has no good frame: ", mean->problem));
  }
  const std::string source = stack.locations().size() == 1 && !stack.location().dataset.empty()
                                 ? stack.location().ToString()
                                 : name;
  for (std::string remark : stack.remarks()) {
    if (!formats::IsTelling(remark)) continue;
    read_.remarks.push_back(remark.insert(remark.find(' '), absl::StrCat(" ", NameOf(kind), ":")));
  }
  read_.remarks.push_back(absl::StrCat(
      "note: the ", NameOf(kind), " is the mean of ", mean->frames,
      mean->frames == 1 ? " frame of " : " frames of ", source, "; pixels with no valid value: ",
      std::ranges::count_if(mean->image.pixels, [](float value) { return std::isnan(value); })));
  if (const uint64_t all = places.size() + stack.tail_frames(); mean->frames < all) {
    read_.remarks.push_back(absl::StrCat("warning: the ", limit_.subject, " lacks ",
                                         all - mean->frames, " of its ", all, " frames",
                                         mean->problem.empty() ? "" : ": ", mean->problem));
  }
  measured.flat = {std::move(mean->image), formats::Multiplies(stack.location())};
  return measured;
}

absl::Status ImageInputs::RefuseOwnFrames(Correction kind, const std::string& name,
                                          const ScanReader& stack) const {
  const std::vector<Location>& named = options_.scan.locations;
  if (named.empty() || options_.ContentOf(named.front().file) != nullptr) return absl::OkStatus();
  // Opening the scan again takes time, which a single image in a file of its own does not need.
  const auto is_its_file = [own = RealPath(stack.location().file)](const Location& location) {
    return RealPath(location.file) == own;
  };
  if (stack.total_frames() == 1 &&
      (stack.images() != nullptr || std::ranges::none_of(named, is_its_file))) {
    return absl::OkStatus();
  }
  const Reader scan = OpenScan(options_, {});
  if (!scan.ok()) return absl::OkStatus();
  const std::set<std::string> own = Sources(**scan);
  const std::set<std::string> given = Sources(stack);
  const auto is_given = [&given](const std::string& source) { return given.contains(source); };
  // The folder of a scan may hold its darks too.
  const bool same = stack.images() != nullptr ? std::ranges::all_of(own, is_given)
                                              : std::ranges::any_of(own, is_given);
  if (!same) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "--", NameOf(kind), " ", name, " would take the scan's own frames; name the ", NameOf(kind),
      "s as FILE::DATASET, or those among the frames with a slice, as in '",
      Location{Location::Parse(name).file, stack.location().dataset + "[:3]"}.ToString(), "'"));
}

}  // namespace powderd::job
