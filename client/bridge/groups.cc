#include "client/bridge/groups.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace powderd::bridge {
namespace {

using client::FrameStatus;
using client::internal::Merger;

client::Results OneRow(const client::Results& all, size_t row, const std::vector<size_t>& bins) {
  client::Results one{.rows = {all.rows[row]}, .errors = {}, .patterns = {}};
  if (const client::Row& frame = all.rows[row]; frame.status != FrameStatus::kGood) {
    one.errors.push_back({.frame_id = frame.frame_id, .status = frame.status, .message = ""});
    return one;
  }
  for (size_t g = 0; g < bins.size(); ++g) {
    client::Patterns& patterns = one.patterns.emplace_back();
    patterns.invalid_pixels = {all.patterns[g].invalid_pixels[row]};
    for (const client::ResultArray& array : all.patterns[g].arrays) {
      const auto values = array.float64().subspan(row * bins[g], bins[g]);
      patterns.arrays.emplace_back(array.quantity(), std::vector(values.begin(), values.end()));
    }
  }
  return one;
}

RowBatch Finished(client::Results group, uint64_t first, const formats::FrameTimes& times) {
  group.rows.front().frame_id = first;
  std::ranges::sort(group.errors, {}, &client::FrameError::frame_id);
  return {.results = std::move(group), .times = {times}};
}

}  // namespace

Groups::Groups(const client::StreamOptions& options,
               const std::vector<client::Geometry>& geometries, uint64_t most_bytes)
    : options_(options), geometries_(geometries) {
  size_t bytes = 1024;
  for (const client::Geometry& geometry : geometries) {
    bytes += bins_.emplace_back(geometry.bins()) * sizeof(double) *
             Merger::SingleFrames(options).outputs.size();
  }
  most_open_ = std::clamp<size_t>(most_bytes / bytes, 2, 1024);
}

bool Groups::Takes(uint64_t frame) const { return frame >= closed_below_; }

void Groups::Add(const RowBatch& frames, size_t row, std::vector<RowBatch>& closed) {
  const client::Row& frame = frames.results.rows[row];
  const uint64_t first = frame.frame_id - frame.frame_id % options_.merge;
  auto entry = open_.find(first);
  if (entry == open_.end()) entry = open_.emplace(first, Group{{options_, geometries_}}).first;
  Group& group = entry->second;
  group.frames.push_back(frame.frame_id);
  const formats::FrameTimes& times = frames.times[row];
  group.times.start = std::fmin(group.times.start, times.start);
  group.times.stop = std::fmax(group.times.stop, times.stop);
  if (frame.status == FrameStatus::kGood) {
    double& sum = group.times.exposure;
    sum = std::isnan(sum) ? times.exposure : sum + times.exposure;
  }
  client::Results whole = group.merger.Add(OneRow(frames.results, row, bins_));
  if (!whole.rows.empty()) {
    closed.push_back(Finished(std::move(whole), first, group.times));
    open_.erase(entry);
  } else if (open_.size() > most_open_) {
    closed.push_back(CloseFirst(std::numeric_limits<uint64_t>::max()));
  }
}

RowBatch Groups::CloseFirst(uint64_t end) {
  auto entry = open_.extract(open_.begin());
  Group& group = entry.mapped();
  closed_below_ = entry.key() + options_.merge;
  client::Results results = group.merger.Flush();
  std::ranges::sort(group.frames);
  for (uint64_t id = entry.key(); id < std::min(closed_below_, end); ++id) {
    if (std::ranges::binary_search(group.frames, id)) continue;
    results.errors.push_back({.frame_id = id, .status = FrameStatus::kMissing, .message = ""});
  }
  return Finished(std::move(results), entry.key(), group.times);
}

void Groups::Flush(uint64_t end, std::vector<RowBatch>& closed) {
  while (!open_.empty()) closed.push_back(CloseFirst(end));
}

}  // namespace powderd::bridge
