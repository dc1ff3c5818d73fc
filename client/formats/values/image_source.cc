#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <set>
#include <thread>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/formats/values/sidecars.h"
#include "client/formats/values/text_values.h"
#include "client/formats/values/value_list.h"
#include "client/formats/values/value_source.h"
#include "kernels/base/mutex.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr char kHeader[] = "header";
constexpr char kSidecar[] = "sidecar";
constexpr uint64_t kFramesToSample = 4;
constexpr size_t kMostNames = 10'000;
constexpr uint64_t kSidecarsForAThread = 256;
constexpr uint64_t kMostThreads = 16;

// From a sidecar of QXRD, which adds up exposures, or from a .pdi file.
double Standard(const std::string& field, std::span<const HeaderEntry> sidecar) {
  const auto number = [sidecar](const char* name, double otherwise) {
    const auto entry = std::ranges::find(sidecar, name, &HeaderEntry::name);
    double value = 0;
    return entry != sidecar.end() && absl::SimpleAtod(entry->text, &value) ? value : otherwise;
  };
  if (field == kTimeField) return number("timeStamp", number("epoch", NAN));
  return number("exposureTime", NAN) * number("summedExposures", 1);
}

bool IsKnown(double value) { return !std::isnan(value); }

struct Sidecars {
  std::set<std::string> read;
  std::map<std::string, std::string> damaged;  // With the cause.
};

class Images final : public ValueSource {
 public:
  Images(const ScanReader& scan, std::vector<std::string>& files)
      : scan_(scan), images_(*scan.images()), files_(files) {}

  std::vector<Offer> Offers(bool thorough) override {
    FrameSelection frames = scan_.selection();
    if (!thorough) frames.count = std::min(frames.count, kFramesToSample);
    std::vector<Offer> offers = {{.names = {kFileField},
                                  .origin = "the file's name",
                                  .rank = Offer::kFile,
                                  .unasked = true}};
    for (const char* name : {kTimeField, kExposureField}) {
      Offer offer{.names = {name}, .origin = kHeader, .key = name, .rank = Offer::kStandard};
      if (std::ranges::none_of(OfHeaders(name, scan_.selection()), IsKnown)) {
        offer.origin = kSidecar;
        if (std::ranges::none_of(OfSidecars(name, frames), IsKnown)) continue;
      }
      offer.unasked = true;
      offers.push_back(std::move(offer));
    }
    for (const char* origin : {kHeader, kSidecar}) {
      for (const std::string& name : NamesIn(origin, frames)) {
        Offer& offer = offers.emplace_back(Offer{.origin = origin, .key = name});
        for (const char* list : {"counter/", "motor/"}) {
          if (name.starts_with(list)) offer.names.push_back(name.substr(name.find('/') + 1));
        }
        if (name.starts_with("motor/")) offer.role = Offer::kMotor;
        offer.names.insert(offer.names.end(), {name, absl::StrCat(origin, ":", name)});
      }
    }
    return offers;
  }

  ValueAnswers Read(std::span<const ValueRequest> requests, const FrameSelection& frames) override {
    ValueAnswers answers(requests.size());
    // Those of one origin and slice are read together.
    std::map<std::pair<std::string, std::string>, std::vector<size_t>> passes;
    for (size_t i = 0; i < requests.size(); ++i) {
      const Offer& offer = requests[i].offer;
      passes[{offer.rank == Offer::kList ? offer.origin : "", requests[i].slice.text()}].push_back(
          i);
    }
    for (const auto& [pass, members] : passes) {
      const absl::StatusOr<FrameSelection> shifted = Shift(requests[members[0]], frames);
      std::vector<std::string> keys;
      for (const size_t i : members) keys.push_back(requests[i].offer.key);
      ValueAnswers read(members.size(), shifted.ok() ? absl::UnknownError("") : shifted.status());
      if (shifted.ok() && !pass.first.empty()) read = ReadEntries(pass.first, keys, *shifted);
      for (size_t k = 0; k < members.size(); ++k) {
        if (shifted.ok() && pass.first.empty())
          read[k] = ReadStandard(requests[members[k]].offer, *shifted);
        if (read[k].ok() && shifted->count < frames.count) {
          read[k]->field.constant = std::exchange(read[k]->values, {})[0];
        }
        answers[members[k]] = std::move(read[k]);
      }
    }
    return answers;
  }

  std::vector<std::string> remarks() const override {
    std::vector<std::string> all;
    if (!sidecars_.damaged.empty()) {
      all.push_back(
          absl::StrCat("warning: a sidecar cannot be read, so its values are NaN", Damage()));
    }
    for (const auto& [name, warning] : odd_) all.push_back(warning);
    return all;
  }

  absl::Status failure() const override {
    if (sidecars_.damaged.empty() || !sidecars_.read.empty()) return absl::OkStatus();
    return absl::InvalidArgumentError("no sidecar can be read" + Damage());
  }

 private:
  std::string Damage() const {
    const size_t count = sidecars_.damaged.size();
    return absl::StrCat(count > 1 ? absl::StrCat(" (the first of ", count, ")") : "", ": ",
                        sidecars_.damaged.begin()->second);
  }

  // The frames whose values the request's slice gives to `frames`. One value is that of all.
  absl::StatusOr<FrameSelection> Shift(const ValueRequest& request, FrameSelection frames) const {
    const std::string& name = request.offer.names[0];
    const absl::StatusOr<Slice::View> view = request.slice.Of({scan_.total_frames()});
    POWDERD_RETURN_IF_ERROR(Annotate(view.status(), name));
    const FrameSelection& taken = view->axes[0];
    if (view->shape.empty()) return taken;
    if (frames[frames.count - 1] >= taken.count) {
      return absl::InvalidArgumentError(absl::StrCat(
          name, request.slice.text(), " has ", taken.count, " values for ", scan_.total_frames(),
          " frames; if they are those of the first frames, give --frames :", taken.count));
    }
    return FrameSelection{taken[frames.start], taken.step * frames.step, frames.count};
  }

  void Visit(const std::string& origin, const FrameSelection& frames, ImageFiles::Visitor visit) {
    if (origin == kHeader) {
      images_.VisitHeaders(frames, visit);
      return;
    }
    const uint64_t count = std::min(1 + frames.count / kSidecarsForAThread, kMostThreads);
    std::vector<Sidecars> parts(count);
    {
      std::vector<std::jthread> threads;
      for (uint64_t i = 0; i < count; ++i) {
        const uint64_t first = frames.count * i / count;
        const FrameSelection part{frames[first], frames.step,
                                  frames.count * (i + 1) / count - first};
        threads.emplace_back([&, i, part] { parts[i] = VisitSidecars(part, visit); });
      }
    }
    for (Sidecars& part : parts) {
      // Each is listed once, when it is first met.
      for (const std::string& path : part.read) {
        if (sidecars_.read.insert(path).second) files_.push_back(path);
      }
      for (const auto& damaged : part.damaged) {
        if (sidecars_.damaged.insert(damaged).second) files_.push_back(damaged.first);
      }
    }
  }

  Sidecars VisitSidecars(const FrameSelection& frames, ImageFiles::Visitor visit) const {
    Sidecars met;
    std::vector<HeaderEntry> entries;
    for (uint64_t place = 0, last = UINT64_MAX; place < frames.count; ++place) {
      const size_t file = images_.Source(frames[place]).first;
      if (std::exchange(last, file) != file) {
        entries.clear();
        for (std::string& path : SidecarsOf(scan_.files()[file])) {
          const absl::StatusOr<std::vector<HeaderEntry>> more = ReadSidecar(path);
          if (more.ok()) {
            entries.insert(entries.end(), more->begin(), more->end());
            met.read.insert(std::move(path));
          } else {
            met.damaged.emplace(std::move(path), more.status().message());
          }
        }
      }
      visit(frames[place], entries);
    }
    return met;
  }

  std::vector<std::string> NamesIn(const std::string& origin, const FrameSelection& frames) {
    struct {
      Mutex mutex;
      std::set<std::string> names ABSL_GUARDED_BY(mutex);
    } found;
    Visit(origin, frames, [&found](uint64_t /*frame*/, std::span<const HeaderEntry> entries) {
      const Lock lock(found.mutex);
      for (const HeaderEntry& entry : entries) {
        if (found.names.size() < kMostNames) found.names.insert(entry.name);
      }
    });
    const Lock lock(found.mutex);
    return {found.names.begin(), found.names.end()};
  }

  ValueAnswers ReadEntries(const std::string& origin, const std::vector<std::string>& keys,
                           const FrameSelection& frames) {
    std::map<std::string, size_t> columns;
    std::deque<TextValues> gathered;
    for (const std::string& key : keys) {
      if (columns.try_emplace(key, gathered.size()).second)
        gathered.emplace_back(key, frames.count);
    }
    Visit(origin, frames, [&](uint64_t frame, std::span<const HeaderEntry> entries) {
      std::vector<bool> added(gathered.size());
      for (const HeaderEntry& entry : entries) {
        const auto column = columns.find(entry.name);
        if (column == columns.end() || added[column->second]) continue;
        added[column->second] = true;
        gathered[column->second].Add((frame - frames.start) / frames.step, entry.text);
      }
    });
    ValueAnswers answers(keys.size());
    for (size_t i = 0; i < keys.size(); ++i) {
      const size_t first = std::ranges::find(keys, keys[i]) - keys.begin();
      std::vector<uint64_t> odd;
      answers[i] = first < i ? answers[first] : std::move(gathered[columns[keys[i]]]).Finish(&odd);
      if (!odd.empty()) {
        odd_[keys[i]] = absl::StrCat("warning: ", keys[i], " is no number for ", odd.size(),
                                     " of the frames, and so NaN, first in the ", origin, " of ",
                                     scan_.files()[images_.Source(frames[odd[0]]).first]);
      }
      if (!answers[i].ok() || !answers[i]->field.constant) continue;
      answers[i]->values.assign(frames.count, *std::exchange(answers[i]->field.constant, {}));
    }
    return answers;
  }

  std::vector<double> OfHeaders(const std::string& field, const FrameSelection& frames) const {
    std::vector<double> values(frames.count);
    for (uint64_t place = 0; place < frames.count; ++place) {
      values[place] =
          field == kTimeField ? images_.Time(frames[place]) : images_.Exposure(frames[place]);
    }
    return values;
  }

  std::vector<double> OfSidecars(const std::string& field, const FrameSelection& frames) {
    std::vector<double> values(frames.count, NAN);
    Visit(kSidecar, frames, [&](uint64_t frame, std::span<const HeaderEntry> entries) {
      values[(frame - frames.start) / frames.step] = Standard(field, entries);
    });
    return values;
  }

  FrameValues ReadStandard(const Offer& offer, const FrameSelection& frames) {
    if (offer.rank == Offer::kStandard) {
      return {
          {.units = "s"},
          offer.origin == kHeader ? OfHeaders(offer.key, frames) : OfSidecars(offer.key, frames)};
    }
    FrameValues read;
    TextPlaces places;
    for (uint64_t place = 0; place < frames.count; ++place) {
      const std::string& file = scan_.files()[images_.Source(frames[place]).first];
      read.values.push_back(places.Of(LastName(file), read.field));
    }
    return read;
  }

  const ScanReader& scan_;
  const ImageFiles& images_;
  std::vector<std::string>& files_;
  Sidecars sidecars_;
  std::map<std::string, std::string> odd_;  // Warnings, by the name of the value.
};

}  // namespace

std::unique_ptr<ValueSource> ImageSource(const ScanReader& scan, std::vector<std::string>& files) {
  return std::make_unique<Images>(scan, files);
}

}  // namespace powderd::formats
