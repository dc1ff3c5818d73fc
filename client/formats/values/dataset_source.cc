#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/formats/hdf5/small_values.h"
#include "client/formats/image/image_header.h"
#include "client/formats/units.h"
#include "client/formats/values/entry_survey.h"
#include "client/formats/values/value_list.h"
#include "client/formats/values/value_source.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr std::string_view kEpicsSeconds = "NDArrayEpicsTSSec";
constexpr double kLatestTime = 1e11;

// Beside kTimeUnits.
constexpr Unit kClockUnits[] = {{"", 1},        {"msec", 1e-3}, {"min", 60},
                                {"minute", 60}, {"h", 3600},    {"hour", 3600}};

absl::Status ToSeconds(const std::string& name, FrameValues& read) {
  MetadataField& field = read.field;
  const double factor =
      FactorOf(field.units, kTimeUnits).value_or(FactorOf(field.units, kClockUnits).value_or(0));
  if (factor == 0) {
    return absl::InvalidArgumentError(absl::StrCat(name, " is in ", field.units, ", not a time"));
  }
  std::vector<double> numbers;
  for (const std::string& text : std::exchange(field.texts, {})) {
    double number = 0;
    numbers.push_back(absl::SimpleAtod(text, &number) ? number : ParseDate(text).value_or(NAN));
  }
  for (double& value : field.constant ? std::span(&*field.constant, 1) : std::span(read.values)) {
    if (!numbers.empty() && !std::isnan(value)) value = numbers[static_cast<size_t>(value)];
    value = factor < 1 ? value / std::round(1 / factor) : value * factor;  // Rounded only once.
    if (value > kLatestTime) return absl::InvalidArgumentError(name + " is not in seconds");
  }
  field.units = "s";
  return absl::OkStatus();
}

// Selected frames that follow each other in one location.
struct Segment {
  size_t location = 0;
  uint64_t place = 0;  // Of the first.
  FrameSelection frames{};
};

// Frames that are in no file belong to none, unless there is only one.
std::vector<Segment> SegmentsOf(const ScanReader& scan, const FrameSelection& frames) {
  if (scan.locations().size() == 1) return {{.frames = frames}};
  std::vector<Segment> segments;
  for (uint64_t place = 0; place < frames.count; ++place) {
    const std::optional<FrameOrigin> origin = scan.Origin(frames[place]);
    if (!origin) continue;
    if (segments.empty() || segments.back().location != origin->location) {
      segments.push_back({origin->location, place, {.start = frames[place], .step = frames.step}});
    }
    segments.back().frames.count = place - segments.back().place + 1;
  }
  return segments;
}

// Puts the values of several segments together. It stays constant for as long as it can.
class Joiner {
 public:
  Joiner(uint64_t count, int64_t* allowance) : count_(count), allowance_(allowance) {}

  bool failed() const { return !status_.ok(); }

  void Add(const Segment& segment, const std::string& name, absl::StatusOr<FrameValues> part) {
    if (absl::IsNotFound(part.status())) {
      absent_.Update(part.status());
    } else if (!part.ok()) {
      status_ = part.status();
    } else if (!all_ && segment.frames.count == count_) {
      all_ = *std::move(part);
      end_ = count_;
    } else {
      status_ = Join(segment, name, *part);
    }
  }

  absl::StatusOr<FrameValues> Finish() && {
    if (all_ && end_ < count_) status_.Update(Expand(*all_));
    POWDERD_RETURN_IF_ERROR(status_);
    if (all_) return *std::move(all_);
    return absent_.ok() ? absl::NotFoundError("no selected frame is in a file") : absent_;
  }

 private:
  absl::Status Expand(FrameValues& all) const {
    if (!all.field.constant) return absl::OkStatus();
    if (allowance_ != nullptr) *allowance_ -= count_ * sizeof(double);
    if (allowance_ != nullptr && *allowance_ < 0) {
      return absl::ResourceExhaustedError("it is too costly");
    }
    all.values.assign(end_, *std::exchange(all.field.constant, std::nullopt));
    all.values.resize(count_, NAN);
    return absl::OkStatus();
  }

  absl::Status Join(const Segment& segment, const std::string& name, const FrameValues& part) {
    if (!all_) all_ = {.field = {.units = part.field.units, .constant = NAN}};
    MetadataField& field = all_->field;
    if (part.field.units != field.units) {
      return absl::InvalidArgumentError(absl::StrCat(name, " is in '", field.units,
                                                     "' in one file, and in '", part.field.units,
                                                     "' in another"));
    }
    std::vector<double> texts;
    for (const std::string& text : part.field.texts) texts.push_back(texts_.Of(text, field));
    const auto value = [&](uint64_t k) {
      if (std::isnan(part[k])) return part[k];
      has_numbers_ = has_numbers_ || texts.empty();
      return texts.empty() ? part[k] : texts[static_cast<size_t>(part[k])];
    };
    if (part.field.constant && segment.place == end_ && (end_ == 0 || field.constant == value(0))) {
      field.constant = value(0);
    } else {
      // A list's own memory has been allowed for.
      if (!part.field.constant) allowance_ = nullptr;
      POWDERD_RETURN_IF_ERROR(Expand(*all_));
      for (uint64_t k = 0; k < segment.frames.count; ++k)
        all_->values[segment.place + k] = value(k);
    }
    end_ = segment.place + segment.frames.count;
    if (!has_numbers_ || field.texts.empty()) return absl::OkStatus();
    return absl::InvalidArgumentError(name + " is text in one file, and a number in another");
  }

  uint64_t count_;
  int64_t* allowance_;
  std::optional<FrameValues> all_;
  uint64_t end_ = 0;
  TextPlaces texts_;
  bool has_numbers_ = false;
  absl::Status status_;
  absl::Status absent_;
};

class Datasets final : public ValueSource {
 public:
  Datasets(const ScanReader& scan, std::vector<std::string>& files)
      : scan_(scan),
        files_(files),
        scopes_(Scope::OfLocations(scan)),
        segments_(SegmentsOf(scan, scan.selection())),
        first_(segments_.empty() ? 0 : segments_[0].location) {
    std::map<std::string, std::string> datasets;
    for (const Location& location : scan.locations()) {
      const auto known = datasets.try_emplace(location.file, location.dataset).first;
      shares_files_ = shares_files_ || known->second != location.dataset;
    }
    is_one_file_ = datasets.size() == 1;
  }

  std::vector<Offer> Offers(bool /*thorough*/) override {
    std::vector<Offer> offers;
    const Hdf5Lock lock;
    if (const auto around = Surroundings::Of(scan_.locations()[first_]); around.ok()) {
      is_complete_ = around->Survey(scopes_[first_], scan_.shape(), offers);
    }
    offers.push_back({.names = {kFileField},
                      .origin = "the file's name",
                      .rank = Offer::kFile,
                      .unasked = true});
    return offers;
  }

  std::optional<Offer> AtPath(const std::string& path, bool surely) override {
    Offer offer{.names = {ShortName(path), path}, .origin = path, .key = path};
    if (surely) return offer;
    const Hdf5Lock lock;
    const auto around = Surroundings::Of(scan_.locations()[first_]);
    const absl::StatusOr<Object> found =
        around.ok() ? around->Open(offer, nullptr) : around.status();
    return found.ok() && found->is_dataset() ? std::optional(offer) : std::nullopt;
  }

  ValueAnswers Read(std::span<const ValueRequest> requests, const FrameSelection& frames) override {
    std::vector<Joiner> joiners;
    for (const ValueRequest& request : requests)
      joiners.emplace_back(frames.count, request.allowance);
    FileSet opened;
    const bool all = frames.ToString() == scan_.selection().ToString();
    for (const Segment& segment : all ? segments_ : SegmentsOf(scan_, frames)) {
      const Hdf5Lock lock;
      std::optional<absl::StatusOr<Surroundings>> around;
      for (size_t i = 0; i < requests.size(); ++i) {
        if (joiners[i].failed()) continue;
        const Location& location = scan_.locations()[segment.location];
        absl::StatusOr<FrameValues> part =
            FrameValues{.field = {.texts = {LastName(location.file)}, .constant = 0}};
        if (requests[i].offer.rank != Offer::kFile) {
          if (!around) around = Surroundings::Of(location);
          part = around->ok() ? ReadIn(**around, requests[i], segment, opened) : around->status();
        }
        joiners[i].Add(segment, requests[i].offer.origin, std::move(part));
      }
    }
    files_.insert(files_.end(), opened.begin(), opened.end());
    ValueAnswers answers;
    for (Joiner& joiner : joiners) answers.push_back(std::move(joiner).Finish());
    return answers;
  }

  std::vector<std::string> remarks() const override {
    if (is_complete_) return {};
    return {
        "note: the scan's entry is too large to look at all of it; name by its path any value "
        "that is not found"};
  }

 private:
  absl::StatusOr<FrameValues> ReadIn(const Surroundings& around, const ValueRequest& request,
                                     const Segment& segment, FileSet& opened) const {
    const Offer& offer = request.offer;
    POWDERD_ASSIGN_OR_RETURN(const Object dataset, around.Open(offer, &opened));
    // One list cannot be that of each of several entries.
    const bool shared = shares_files_ && offer.key.starts_with('/');
    if (shared && !is_one_file_) {
      return absl::InvalidArgumentError(
          offer.key + " is one list for several scans of a file; give its path in their entries");
    }
    if (shared && !whole_) whole_ = Scope::Whole(scan_);
    const std::string& name = offer.level ? offer.names[0] : offer.key;
    POWDERD_ASSIGN_OR_RETURN(
        FrameValues read,
        ReadList(dataset, name, request, shared ? *whole_ : scopes_[segment.location],
                 segment.frames, opened));
    if (offer.rank != Offer::kStandard) return read;
    POWDERD_RETURN_IF_ERROR(ToSeconds(offer.origin, read));
    if (offer.key.ends_with(kFrameTime))
      return TimesOfBurst(around, offer, read[0], segment.frames);
    if (!offer.key.ends_with(kEpicsSeconds)) return read;
    ValueRequest rest = request;
    rest.offer.key.insert(offer.key.size() - 3, "n");
    rest.offer.rank = Offer::kList;
    POWDERD_ASSIGN_OR_RETURN(const FrameValues nanoseconds, ReadIn(around, rest, segment, opened));
    FrameValues time{.field = {.units = "s"}};
    for (uint64_t k = 0; k < segment.frames.count; ++k) {
      time.values.push_back(kEpicsEpoch + read[k] + nanoseconds[k] / 1e9);
    }
    return time;
  }

  // They count from when the detector was armed, or from 0 if the file does not say.
  absl::StatusOr<FrameValues> TimesOfBurst(const Surroundings& around, Offer offer, double step,
                                           const FrameSelection& frames) const {
    offer.key.erase(offer.key.rfind(kFrameTime));
    POWDERD_ASSIGN_OR_RETURN(const Object detector, around.Open(offer, nullptr));
    if (!IsOneBurst(detector)) return absl::NotFoundError("the detector was triggered repeatedly");
    const double start = ParseDate(ReadText(detector, "detectorSpecific/data_collection_date"))
                             .value_or(scan_.locations().size() == 1 ? 0 : NAN);
    FrameValues time{.field = {.units = "s"}};
    for (uint64_t k = 0; k < frames.count; ++k) {
      const std::optional<FrameOrigin> origin = scan_.Origin(frames[k]);
      time.values.push_back(origin ? start + step * static_cast<double>(origin->image) : NAN);
    }
    return time;
  }

  const ScanReader& scan_;
  std::vector<std::string>& files_;
  const std::vector<Scope> scopes_;  // By location.
  mutable std::optional<Scope> whole_;
  const std::vector<Segment> segments_;
  const size_t first_;  // The location that is surveyed.
  bool shares_files_ = false;
  bool is_one_file_ = false;
  bool is_complete_ = true;
};

}  // namespace

std::unique_ptr<ValueSource> DatasetSource(const ScanReader& scan,
                                           std::vector<std::string>& files) {
  return std::make_unique<Datasets>(scan, files);
}

}  // namespace powderd::formats
