#include "client/job/part_sums.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cpp/stream/merger.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

using client::internal::Merger;
using Clock = std::chrono::steady_clock;

// A batch grows until it takes this long, beside which the start of its streams does not count.
constexpr std::chrono::seconds kLongEnough(1);
constexpr size_t kFirstBatch = 16;
constexpr size_t kMostBatchBytes = size_t{64} << 20;

// The sums of some points. Threads may add to different points at once.
class Batch {
 public:
  Batch(const Job& job, const std::vector<client::Quantity>& quantities,
        std::span<const uint64_t> places, const formats::FrameSelection& selection)
      : geometries_(job.geometries), quantities_(quantities), problems_(places.size()) {
    for (const uint64_t place : places) rows_.push_back({.frame_id = selection[place]});
    for (const client::Geometry& geometry : geometries_) {
      Sums& sums = sums_.emplace_back(Sums{.invalid_pixels = std::vector<uint64_t>(rows_.size())});
      for (const client::Quantity quantity : quantities) {
        sums.values[static_cast<size_t>(quantity)].resize(rows_.size() * geometry.bins());
      }
    }
  }

  bool has_failed(size_t point) const { return rows_[point].status != client::FrameStatus::kGood; }

  void Fail(size_t point, client::FrameStatus status, std::string problem) {
    rows_[point] = {.frame_id = rows_[point].frame_id, .status = status};
    problems_[point] = std::move(problem);
  }

  // `frames` are a panel's, for the first of `points`.
  void Add(const client::Results& frames, std::span<const size_t> points, const std::string& label,
           double scale) {
    for (const client::FrameError& error : frames.errors) {
      Fail(points[error.row], error.status, label + error.message);
    }
    for (size_t row = 0; row < frames.rows.size(); ++row) {
      if (!has_failed(points[row])) AddFrame(frames, row, points[row], scale);
    }
  }

  client::Results Finish() && {
    client::Results results{.rows = std::move(rows_), .errors = {}, .patterns = {}};
    for (size_t i = 0; i < results.rows.size(); ++i) {
      const client::Row& row = results.rows[i];
      if (row.status == client::FrameStatus::kGood) continue;
      results.errors.push_back({i, row.frame_id, row.status, std::move(problems_[i])});
    }
    for (Sums& sums : sums_) {
      client::Patterns& patterns = results.patterns.emplace_back();
      patterns.invalid_pixels = std::move(sums.invalid_pixels);
      for (const client::Quantity quantity : quantities_) {
        patterns.arrays.emplace_back(quantity,
                                     std::move(sums.values[static_cast<size_t>(quantity)]));
      }
    }
    return results;
  }

 private:
  struct Sums {
    client::internal::SumArrays values{};
    std::vector<uint64_t> invalid_pixels{};
  };

  void AddFrame(const client::Results& frames, size_t row, size_t point, double scale) {
    // The point's monitor is that of the first panel.
    if (std::exchange(rows_[point].good_frames, 1) == 0) {
      rows_[point].monitor = frames.rows[row].monitor;
    }
    for (size_t g = 0; g < sums_.size(); ++g) {
      sums_[g].invalid_pixels[point] += frames.patterns[g].invalid_pixels[row];
      client::internal::AddSums({.patterns = frames.patterns[g],
                                 .row = row,
                                 .bins = geometries_[g].bins(),
                                 .scale = scale},
                                sums_[g].values, point);
    }
  }

  const std::vector<client::Geometry>& geometries_;
  const std::vector<client::Quantity>& quantities_;
  std::vector<client::Row> rows_;
  std::vector<std::string> problems_;
  std::vector<Sums> sums_;  // By geometry.
};

class Sender {
 public:
  Sender(PartGeometries& parts, const Job& job, const Points& points, Feeder& feeder)
      : parts_(parts),
        job_(job),
        points_(points),
        feeder_(feeder),
        rows_(job.RowOptions()),
        quantities_(Merger::SingleFrames(rows_, /*pooled=*/true).outputs),
        merger_(rows_, job.geometries, points.pooled) {
    for (const Panel& panel : parts.panels()) {
      std::vector<size_t>& last = last_uses_.emplace_back(panel.placements.size());
      for (size_t i = 0; i < points.places.size(); ++i) {
        const uint32_t placement = panel.PlacementAt(points.places[i]);
        if (placement != Panel::kNowhere) last[placement] = i;
      }
    }
  }

  absl::Status Run() {
    size_t point_bytes = sizeof(client::Row) + sizeof(std::string);
    for (const client::Geometry& geometry : job_.geometries) {
      point_bytes += geometry.bins() * quantities_.size() * sizeof(double);
    }
    const size_t most = std::max<size_t>(kMostBatchBytes / point_bytes, 1);
    std::future<absl::Status> handed;  // One batch is stored while the next is summed.
    for (size_t first = 0, size = kFirstBatch; first < points_.places.size();) {
      const size_t count = std::min({size, most, points_.places.size() - first});
      const Clock::time_point start = Clock::now();
      POWDERD_ASSIGN_OR_RETURN(client::Results sums, Sum(first, count));
      if (Clock::now() - start < kLongEnough) size = 2 * count;
      first += count;
      if (handed.valid()) POWDERD_RETURN_IF_ERROR(handed.get());
      handed = std::async(std::launch::async, [this, sums = std::move(sums)]() mutable {
        return feeder_.Hand(points_.grouped ? std::move(sums) : merger_.Add(sums));
      });
    }
    if (handed.valid()) POWDERD_RETURN_IF_ERROR(handed.get());
    return feeder_.Hand(merger_.Flush());
  }

 private:
  absl::StatusOr<client::Results> Sum(size_t first, size_t count) {
    const std::span<const uint64_t> places = points_.places.subspan(first, count);
    Batch batch(job_, quantities_, places, points_.selection);
    for (size_t index = 0; index < parts_.panels().size(); ++index) {
      const Panel& panel = parts_.panels()[index];
      std::map<uint32_t, std::vector<size_t>> by_placement;
      for (size_t point = 0; point < count; ++point) {
        const uint32_t placement = panel.PlacementAt(places[point]);
        if (batch.has_failed(point)) continue;
        if (placement != Panel::kNowhere) {
          by_placement[placement].push_back(point);
          continue;
        }
        batch.Fail(point, client::FrameStatus::kBadMonitor,
                   absl::StrCat(panel.label, "frame ", points_.selection[places[point]], ": ",
                                panel.why_nowhere(places[point])));
      }
      const std::vector<std::pair<uint32_t, std::vector<size_t>>> runs(by_placement.begin(),
                                                                       by_placement.end());
      POWDERD_RETURN_IF_ERROR(parts_.ForEach(runs.size(), [&](size_t i) {
        const auto& [placement, points] = runs[i];
        const bool again = last_uses_[index][placement] >= first + count;
        return AddPart({index, placement}, again, places, points, batch);
      }));
    }
    return std::move(batch).Finish();
  }

  // `points` are among the batch's `places`.
  absl::Status AddPart(PartGeometries::Part part, bool again, std::span<const uint64_t> places,
                       std::span<const size_t> points, Batch& batch) {
    const Panel& panel = parts_.panels()[part.first];
    std::vector<uint64_t> own;
    for (const size_t point : points) own.push_back(places[point]);
    const auto add = [&](const client::Results& frames) {
      batch.Add(frames, points, panel.label, panel.placements[part.second].scale);
      points = points.subspan(frames.rows.size());
      return absl::OkStatus();
    };
    const auto open = [&](std::vector<std::string> names) {
      client::StreamOptions options = Merger::SingleFrames(panel.stream);
      options.geometries = std::move(names);
      options.outputs = quantities_;
      return feeder_.OpenApart(std::move(options), add);
    };
    return parts_.Use(part, again, open, [&](client::Stream& stream) {
      const absl::Status sent = panel.send(std::move(own), stream);
      return sent.ok() ? stream.Finish() : sent;
    });
  }

  PartGeometries& parts_;
  const Job& job_;
  const Points& points_;
  Feeder& feeder_;
  const client::StreamOptions rows_;
  const std::vector<client::Quantity> quantities_;
  Merger merger_;
  std::vector<std::vector<size_t>> last_uses_;  // By panel and placement, in the order of sending.
};

}  // namespace

absl::Status SendParts(PartGeometries& parts, const Job& job, const Points& points,
                       Feeder& feeder) {
  return Sender(parts, job, points, feeder).Run();
}

}  // namespace powderd::job
