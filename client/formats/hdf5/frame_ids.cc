#include "client/formats/hdf5/frame_ids.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "client/formats/hdf5/small_values.h"

namespace powderd::formats {
namespace {

constexpr uint64_t kMaxIds = uint64_t{1} << 27;
// A longer gap, if it is also longer than the scan, is a jump of the counter.
constexpr int64_t kMaxDroppedInARow = 100;
// Threads swap frames that are close to each other.
constexpr int64_t kMaxLateness = 64;
// A first id that is further ahead is left over from the acquisition before.
constexpr int64_t kMaxFirstLateness = 4;
// A usual step of more than this many of the smallest is a limit on the rate of saving.
constexpr int64_t kMaxUsualStep = 4;

// From one id to the next higher one of the same count.
struct Step {
  uint64_t before;
  int64_t from;
  int64_t size;
};

std::vector<Step> FindSteps(const std::vector<int64_t>& ids) {
  std::vector<Step> steps;
  for (size_t at = 0; at < ids.size();) {
    size_t place = at;
    std::set<int64_t> count = {ids[at++]};
    const bool unwritten = place > 0 && ids[place] == 0;
    for (; !unwritten && at < ids.size(); ++at) {
      const bool restarts = ids[at] == 0 || ids[at] < *count.rbegin() - kMaxLateness ||
                            ids[at] < *count.begin() - (count.size() > 1 ? 0 : kMaxFirstLateness);
      if (restarts || !count.insert(ids[at]).second) break;
    }
    for (auto low = count.begin(), high = std::next(low); high != count.end(); low = high++) {
      steps.push_back({.before = ++place, .from = *low, .size = *high - *low});
    }
  }
  return steps;
}

}  // namespace

std::vector<int64_t> ReadFrameIds(const Object& dataset, const Location& found, uint64_t frames,
                                  FileSet* files) {
  std::vector<int64_t> ids;
  for (const double id :
       ReadNearby(dataset, found,
                  {"NDAttributes/NDArrayUniqueId", "instrument/NDAttributes/NDArrayUniqueId",
                   "instrument/detector/NDAttributes/NDArrayUniqueId", "defaults/NDArrayUniqueId",
                   "NDArrayUniqueId", "sequence_number", "instrument/detector/sequence_number"},
                  files, kMaxIds)) {
    if (!std::isfinite(id) || std::abs(id) > 0x1p53) return {};
    ids.push_back(static_cast<int64_t>(id));
  }
  while (!ids.empty() && ids.back() == 0) ids.pop_back();
  // More ids count the frames of other datasets too.
  if (ids.size() > frames) ids.clear();
  return ids;
}

std::vector<DroppedFrames> FindDroppedFrames(const std::vector<int64_t>& ids) {
  std::vector<Step> steps = FindSteps(ids);
  if (steps.empty()) return {};
  std::vector<int64_t> sorted = ids;
  std::ranges::sort(sorted);
  // Unless the counter came by twice, an id that is anywhere in the file was only late.
  const bool distinct = std::ranges::adjacent_find(sorted) == sorted.end();
  const int64_t stride = std::ranges::min(steps, {}, &Step::size).size;
  const int64_t longest = std::max<int64_t>(kMaxDroppedInARow, std::ssize(ids));
  std::erase_if(steps, [&](const Step& step) { return step.size / stride - 1 > longest; });
  std::vector<DroppedFrames> dropped;
  size_t long_steps = 0;
  for (const Step& step : steps) {
    if (step.size % stride != 0) return {};
    if (step.size == stride) continue;
    long_steps += step.size > kMaxUsualStep * stride ? 1 : 0;
    int64_t count = step.size / stride - 1;
    if (distinct) {
      count -= std::ranges::lower_bound(sorted, step.from + step.size) -
               std::ranges::upper_bound(sorted, step.from);
    }
    if (count > 0) dropped.push_back({step.before, static_cast<uint64_t>(count)});
  }
  if (2 * long_steps > steps.size()) dropped.clear();
  return dropped;
}

std::vector<uint64_t> FindDroppedBetween(const std::vector<std::vector<int64_t>>& files,
                                         bool one_acquisition) {
  std::vector<uint64_t> dropped(files.size());
  std::vector<int64_t> all;
  std::vector<uint64_t> starts;
  bool runs_on = one_acquisition;
  for (const std::vector<int64_t>& ids : files) {
    if (ids.empty()) return dropped;
    runs_on = runs_on || (!all.empty() && ids.front() == all.back() + 1);
    starts.push_back(all.size());
    all.insert(all.end(), ids.begin(), ids.end());
  }
  if (!runs_on) return dropped;
  for (const DroppedFrames& gap : FindDroppedFrames(all)) {
    const auto start = std::ranges::lower_bound(starts, gap.before);
    if (start != starts.end() && *start == gap.before) dropped[start - starts.begin()] = gap.count;
  }
  return dropped;
}

}  // namespace powderd::formats
