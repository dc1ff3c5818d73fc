#include "client/job/grouping.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/formats/location.h"

namespace powderd::job {
namespace {

constexpr uint64_t kOpenGroupBytes = uint64_t{512} << 20;
constexpr uint64_t kFewestFramesToDoubt = 4;

// For each frame, a number that sorts as its value does.
std::vector<double> SortKeys(const formats::FrameValues& kept, uint64_t frames) {
  const std::vector<std::string>& texts = kept.field.texts;
  std::vector<size_t> order(texts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, formats::NaturallyBefore,
                    [&texts](size_t i) -> const std::string& { return texts[i]; });
  std::vector<double> ranks(texts.size());
  for (size_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = static_cast<double>(rank);

  std::vector<double> keys(frames, INFINITY);
  for (uint64_t place = 0; place < frames; ++place) {
    const double value = kept[place];
    if (std::isfinite(value))
      keys[place] = texts.empty() ? value : ranks[static_cast<size_t>(value)];
  }
  return keys;
}

}  // namespace

formats::Grouping GroupFrames(const Metadata& metadata, const formats::FrameSelection& selection,
                              std::vector<std::string>& remarks) {
  std::vector<std::vector<double>> keys;
  for (const size_t field : metadata.group_by) {
    const formats::FrameValues& kept = metadata.kept[field];
    keys.push_back(SortKeys(kept, selection.count));
    if (const auto lacking = std::ranges::count(keys.back(), INFINITY); lacking > 0) {
      remarks.push_back(absl::StrCat("warning: ", kept.field.name, " is not known for ", lacking,
                                     " of the frames, which are grouped apart from the others"));
    }
  }
  const auto before = [&keys](uint64_t a, uint64_t b) {
    for (const std::vector<double>& key : keys) {
      if (key[a] != key[b]) return key[a] < key[b];
    }
    return false;
  };
  std::vector<uint64_t> places(selection.count);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, before);

  std::vector<uint64_t> ids;
  std::vector<uint64_t> starts;
  for (uint64_t k = 0; k < places.size(); ++k) {
    if (k == 0 || before(places[k - 1], places[k])) starts.push_back(k);
    ids.push_back(selection[places[k]]);
  }
  if (ids.size() >= kFewestFramesToDoubt && 2 * starts.size() > ids.size()) {
    remarks.push_back(absl::StrCat(
        "warning: the ", ids.size(), " frames make ", starts.size(),
        " groups, since only equal values are merged; round a reading that jitters, as in "
        "--group-by 'rint(x / 0.1) * 0.1'"));
  }
  return {std::move(ids), std::move(starts)};
}

std::vector<uint64_t> SendingOrder(const formats::Grouping& groups,
                                   const formats::FrameSelection& selection, uint64_t first,
                                   const std::vector<client::Geometry>& geometries) {
  uint64_t group_bytes = 0;
  for (const client::Geometry& geometry : geometries) {
    group_bytes += sizeof(double) * client::kOutputNames.size() * (geometry.bins() + 64);
  }
  const uint64_t rows_in_pass = std::max<uint64_t>(kOpenGroupBytes / group_bytes, 1);
  std::vector<uint64_t> places;
  for (uint64_t row = groups.RowsFor(first); row < groups.rows(); row += rows_in_pass) {
    const auto done = std::ssize(places);
    const uint64_t end = groups.Start(std::min(row + rows_in_pass, groups.rows()));
    for (uint64_t k = groups.Start(row); k < end; ++k) {
      places.push_back((groups.ids()[k] - selection.start) / selection.step);
    }
    std::sort(places.begin() + done, places.end());
  }
  return places;
}

Grouper::Grouper(client::StreamOptions options, const formats::ResultDescription& description,
                 uint64_t first, bool pooled)
    : options_(std::move(options)),
      description_(description),
      pooled_(pooled),
      rows_(description.frames),
      next_(description.RowsFor(first)) {
  for (uint64_t row = 0; row < description.rows(); ++row) {
    for (uint64_t k = description.Start(row); k < description.Start(row + 1); ++k) {
      rows_[description.PlaceOf(description.FrameId(k))] = row;
    }
  }
}

std::vector<client::Results> Grouper::Add(const client::Results& frames) {
  auto error = frames.errors.begin();
  for (size_t i = 0; i < frames.rows.size(); ++i) {
    const client::Row& frame = frames.rows[i];
    const uint64_t row = rows_[description_.PlaceOf(frame.frame_id)];
    auto found = open_.find(row);
    if (found == open_.end()) {
      found = open_.emplace(row, Group{{options_, description_.geometries, pooled_}}).first;
    }
    const bool good = frame.status == client::FrameStatus::kGood;
    found->second.merger.AddFrame(frames, i, good ? nullptr : &*error++);
    ++found->second.frames;
  }
  std::vector<client::Results> complete;
  while (!open_.empty() && open_.begin()->first == next_ &&
         open_.begin()->second.frames ==
             description_.Start(next_ + 1) - description_.Start(next_)) {
    complete.push_back(open_.extract(next_++).mapped().merger.Flush());
  }
  return complete;
}

}  // namespace powderd::job
