#include "client/formats/scan/correction_choice.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/formats/hdf5/data_series.h"
#include "client/formats/hdf5/dataset_search.h"
#include "client/formats/scan/scan_choice.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

bool Mentions(const std::string& path, std::initializer_list<const char*> words) {
  const std::string lower = absl::AsciiStrToLower(path);
  return std::ranges::any_of(words,
                             [&](const char* word) { return absl::StrContains(lower, word); });
}

bool IsOneImage(const Dimensions& dimensions) {
  return dimensions.size() == 2 || (dimensions.size() == 3 && dimensions[0] == 1);
}

bool HasImages(const Dimensions& dimensions) { return dimensions.size() >= 2; }

// Whether a file's only single image may be meant, even if the file has frames beside it.
bool MayBeMeant(const Found& image, Correction kind, std::optional<client::Shape> shape) {
  constexpr uint64_t kLargestMatrix = 36;
  const std::string& path = image.location.dataset;
  const Dimensions own = FrameShape(DimensionsOf(image.object.id()));
  return (shape ? own == Dimensions{shape->rows, shape->columns} : Volume(own) > kLargestMatrix) &&
         !IsDataLinkName(LastName(path)) &&
         (!IsAuxiliary(path) || IsNamedFor(kind, path) || Mentions(path, {"background", "gain"}));
}

absl::StatusOr<Found> Find(const Location& location, Correction kind,
                           std::optional<client::Shape> shape) {
  bool any_named = false;
  const auto is_other = [&](const std::string& path, const Dimensions& /*dimensions*/) {
    // A master has the detector's own flat beside the frames that were measured.
    const bool named = IsNamedFor(kind, path) && LastName(path) != "flatfield";
    any_named = any_named || named;
    return !named;
  };
  const std::string noun = NameOf(kind);
  absl::StatusOr<Found> named = FindDataset(
      location, {.noun = noun, .score = HasImages, .is_other = is_other, .frames = true}, nullptr);
  if (named.ok()) return named;
  absl::StatusOr<Found> image = FindDataset(location, {.noun = noun, .score = IsOneImage}, nullptr);
  if (image.ok() && MayBeMeant(*image, kind, shape)) return image;
  if (any_named) return image.ok() ? std::move(image) : std::move(named);
  if (absl::StatusOr<Found> frames = FindScan(location, shape, nullptr); frames.ok()) return frames;
  if (image.ok()) return image;
  return FindDataset(location, {.noun = noun, .score = HasImages, .frames = true}, nullptr);
}

}  // namespace

bool IsNamedFor(Correction kind, const std::string& path) {
  return IsAuxiliary(path) && !Mentions(LastName(path), {"mask", "err", "sigma", "std", "varia"}) &&
         (kind == Correction::kDark ? Mentions(path, {"dark", "pedestal"})
                                    : Mentions(path, {"flat", "white", "bright"}));
}

absl::StatusOr<CorrectionDataset> FindCorrection(const Location& location, Correction kind,
                                                 std::optional<client::Shape> shape) {
  const Hdf5Lock lock;
  POWDERD_ASSIGN_OR_RETURN(const Found found, Find(location, kind, shape));
  const bool series = found.object.is_group();
  const Dimensions dimensions = series ? Dimensions() : DimensionsOf(found.object.id());
  const absl::StatusOr<Object> given = OpenObject(location);
  const bool exact = given.ok() && !location.dataset.empty() &&
                     ObjectIdentity::Of(*given) == ObjectIdentity::Of(found.object);
  return CorrectionDataset{.location = found.location,
                           .stack = series || (HasImages(dimensions) && !IsOneImage(dimensions)),
                           .guessed = !exact && !IsNamedFor(kind, found.location.dataset)};
}

}  // namespace powderd::formats
