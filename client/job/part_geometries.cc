#include "client/job/part_geometries.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cmath>
#include <set>
#include <thread>

#include "absl/strings/str_cat.h"
#include "client/job/axes.h"
#include "client/job/regions.h"
#include "client/job/reworded.h"
#include "kernels/base/parallel.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/units.h"

namespace powderd::job {
namespace {

using Part = PartGeometries::Part;

// Of geometries that wait to be used again, in the daemon and in the client's copy of the upload.
constexpr uint64_t kMostHeldBytes = uint64_t{256} << 20;
constexpr size_t kMostHeld = 256;
// A small geometry does not keep all cores busy, and each takes several calls.
constexpr size_t kMostAtOnce = 4;
constexpr uint64_t kPixelsAtOnce = 4 << 20;
constexpr size_t kLongSurvey = 16 * kMostAtOnce;
constexpr int kMostTries = 5;
constexpr std::chrono::milliseconds kPause(200);
constexpr double kSameWavelength = 2e-3;

template <typename T>
uint64_t BytesOf(const std::optional<client::Image<T>>& image) {
  return image ? image->pixels.size() * sizeof(T) : 0;
}

// The first of each panel, and then the others in ever finer steps, which soon cover all bins.
std::vector<Part> SurveyOrder(const std::vector<Panel>& panels) {
  std::vector<Part> order;
  for (size_t panel = 0; panel < panels.size(); ++panel) {
    for (uint32_t i = 0; i < panels[panel].placements.size(); ++i) order.emplace_back(panel, i);
  }
  std::ranges::stable_sort(order, std::greater<>(), [&panels](const Part& part) {
    const bool is_last = part.second > 0 && part.second + 1 == panels[part.first].placements.size();
    return is_last ? 31 : std::countr_zero(part.second);
  });
  return order;
}

void Join(const client::Geometry& part, bool new_panel, client::Geometry& whole) {
  if (part.unreached.empty()) whole.unreached.clear();
  for (size_t bin = 0; bin < whole.unreached.size(); ++bin) {
    if (!part.unreached[bin]) whole.unreached[bin] = false;
  }
  if (std::ranges::count(whole.unreached, true) == 0) whole.unreached.clear();
  if (!new_panel) return;
  absl::StrAppend(&whole.name, " + ", part.name);
  whole.masked_pixels += part.masked_pixels;
  client::Provenance& all = whole.provenance;
  absl::StrAppend(&all.detector, " + ", part.provenance.detector);
  if (!(std::abs(part.provenance.wavelength.value_or(0) / all.wavelength.value_or(1) - 1) <=
        kSameWavelength)) {
    all.wavelength.reset();
  }
}

void AddOnes(const client::Patterns& part, client::Patterns& all) {
  std::vector<client::ResultArray> sums;
  for (const client::ResultArray& array : part.arrays) {
    std::vector<double> values(array.float64().begin(), array.float64().end());
    if (const client::ResultArray* before = all.Find(array.quantity())) {
      std::ranges::transform(values, before->float64(), values.begin(), std::plus<>());
    }
    sums.emplace_back(array.quantity(), std::move(values));
  }
  all.arrays = std::move(sums);
}

// Adds what only all placements together tell.
absl::Status Conclude(const std::vector<Panel>& panels, client::Geometry& whole) {
  size_t moved = 0;
  for (const Panel& panel : panels) {
    moved += panel.placements.size() - 1;
    for (const Placement& placement : panel.placements) {
      if (placement.wavelength != panel.placements[0].wavelength) whole.provenance.wavelength = {};
    }
  }
  if (moved > 0) absl::StrAppend(&whole.name, " + ", moved, " more");
  if (std::ranges::count(whole.unreached, true) < static_cast<int64_t>(whole.bins())) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "no unmasked pixel of any detector or position lies in the ranges; are they in " +
      whole.radial.unit + "?");
}

}  // namespace

client::PoniSource Placement::Of(client::PoniSource source) const {
  if (!lines.empty()) absl::StrAppend(&source.text, "\n", lines);
  if (wavelength) source.wavelength = wavelength;
  return source;
}

std::vector<client::PoniSource> PartSources(const Options& options,
                                            const client::PoniSource& source) {
  std::vector<client::PoniSource> sources = SourcesFor(options, source);
  for (client::PoniSource& each : sources) each.part.emplace();
  return sources;
}

bool NeedsSpans(const client::PoniSource& source) {
  const auto is_given = [](const std::optional<client::Range>& range) {
    return range && std::isfinite(range->high - range->low);
  };
  const absl::StatusOr<AxisUnit> unit = FindUnit(source.unit);
  const bool has_azimuth_axis = source.azimuth_bins || !unit.ok() || unit->periodic();
  return (source.edges.empty() && !is_given(source.radial_range)) ||
         (has_azimuth_axis && !is_given(source.azimuth_range));
}

PartGeometries::PartGeometries(client::Client client, const Options& options,
                               std::vector<Panel> panels)
    : client_(std::move(client)), options_(options), panels_(std::move(panels)) {}

PartGeometries::~PartGeometries() {
  for (const auto& [part, held] : held_) {
    if (panels_[part.first].placements.size() == 1) continue;
    for (const std::string& name : held.names) {
      if (!client_.DeleteGeometry(name).ok()) return;
    }
  }
}

absl::Status PartGeometries::Patiently(absl::FunctionRef<absl::Status()> call) const {
  std::chrono::milliseconds left(0);
  if (!options_.server.empty()) left = options_.connection.outage_timeout;
  for (;; left -= kPause) {
    absl::Status status = call();
    if (!absl::IsUnavailable(status) || left < kPause) return status;
    std::this_thread::sleep_for(kPause);
  }
}

absl::StatusOr<std::vector<client::Registration>> PartGeometries::Register(Part part) const {
  const Panel& panel = panels_[part.first];
  std::vector<client::Registration> all;
  for (const client::PoniSource& source : panel.sources) {
    const absl::Status status = Patiently([&]() -> absl::Status {
      POWDERD_ASSIGN_OR_RETURN(
          client::Registration one,
          client_.Register(panel.placements[part.second].Of(source), panel.maps));
      all.push_back(std::move(one));
      return absl::OkStatus();
    });
    if (!status.ok()) return Reworded(status, absl::StrCat(panel.label, status.message()));
  }
  return all;
}

PartGeometries::Held PartGeometries::HeldOf(
    Part part, std::span<const client::Registration> registrations) const {
  const Panel& panel = panels_[part.first];
  const client::PixelMaps& maps = panel.maps;
  Held held;
  for (const client::Registration& each : registrations) {
    held.names.push_back(each.geometry.name);
    held.bytes += each.geometry.resident_bytes + BytesOf(maps.mask) + BytesOf(maps.dark) +
                  BytesOf(maps.flat) + BytesOf(maps.absorption) + BytesOf(maps.corners);
  }
  if (panel.placements.size() == 1) held.bytes = 0;  // It stays, as that of any other job.
  return held;
}

std::optional<PartGeometries::Held> PartGeometries::Take(Part part) {
  const Lock lock(mutex_);
  auto found = held_.extract(part);
  if (found.empty()) return std::nullopt;
  held_bytes_ -= found.mapped().bytes;
  return std::move(found.mapped());
}

// Those that are held stay, which serves a sweep that is repeated better than dropping the oldest.
void PartGeometries::Release(Part part, Held held, bool again) {
  Lock lock(mutex_);
  const bool fits = held_bytes_ + held.bytes <= kMostHeldBytes && held_.size() < kMostHeld;
  if (panels_[part.first].placements.size() == 1 || (again && fits)) {
    held_bytes_ += held.bytes;
    held_[part] = std::move(held);
    return;
  }
  lock.unlock();
  // One that is left over is evicted in time.
  for (const std::string& name : held.names) client_.DeleteGeometry(name).IgnoreError();
}

absl::StatusOr<PartGeometries::Surveyed> PartGeometries::SurveyOne(const Job& job, Part part) {
  Surveyed found;
  POWDERD_ASSIGN_OR_RETURN(found.registrations, Register(part));
  const client::Geometry& first = found.registrations[0].geometry;
  absl::StatusOr<client::Patterns> ones = client::Patterns();
  if (!options_.regions.empty() && !first.azimuthal) ones = IntegrateOnes(client_, job, first);
  Release(part, HeldOf(part, found.registrations), /*again=*/true);
  POWDERD_ASSIGN_OR_RETURN(found.ones, std::move(ones));
  return found;
}

absl::StatusOr<std::vector<client::Geometry>> PartGeometries::Survey(const Job& job, const Say& say,
                                                                     client::Patterns& ones) {
  const std::vector<Part> order = SurveyOrder(panels_);
  std::vector<client::Geometry> whole;
  std::set<std::string> said;
  const auto add = [&](Part part, const Surveyed& found) {
    for (size_t g = 0; g < found.registrations.size(); ++g) {
      const client::Registration& own = found.registrations[g];
      if (g < whole.size()) Join(own.geometry, part.second == 0, whole[g]);
      if (g == whole.size()) whole.push_back(own.geometry);
      for (const std::string& warning : own.warnings) {
        const std::string line = absl::StrCat("warning: ", panels_[part.first].label, warning);
        if (part.second == 0 && said.insert(line).second) say(line);
      }
    }
    AddOnes(found.ones, ones);
  };
  const auto has_gaps = [](const client::Geometry& each) { return !each.unreached.empty(); };
  for (size_t next = 0;
       next < order.size() && (next < panels_.size() || std::ranges::any_of(whole, has_gaps));) {
    if (next == kLongSurvey) {
      say(absl::StrCat("note: some bins may be out of reach, so each of the ", order.size(),
                       " geometries is built once to find them, and again for its frames"));
    }
    std::vector<Surveyed> wave(std::min(kMostAtOnce, order.size() - next));
    POWDERD_RETURN_IF_ERROR(ForEach(wave.size(), [&](size_t i) -> absl::Status {
      POWDERD_ASSIGN_OR_RETURN(wave[i], SurveyOne(job, order[next + i]));
      return absl::OkStatus();
    }));
    for (const Surveyed& found : wave) add(order[next++], found);
  }
  for (client::Geometry& each : whole) POWDERD_RETURN_IF_ERROR(Conclude(panels_, each));
  return whole;
}

absl::Status PartGeometries::Use(Part part, bool again, Opener open,
                                 absl::FunctionRef<absl::Status(client::Stream&)> use) {
  std::optional<Held> held = Take(part);
  for (int tries = 1;; ++tries, held.reset()) {
    if (!held) {
      POWDERD_ASSIGN_OR_RETURN(const auto registrations, Register(part));
      held = HeldOf(part, registrations);
    }
    absl::StatusOr<client::Stream> stream;
    Patiently([&] { return (stream = open(held->names)).status(); }).IgnoreError();
    // Another part may have built the very same geometry, and deleted it.
    if (absl::IsNotFound(stream.status()) && tries < kMostTries) continue;
    absl::Status status = stream.ok() ? use(*stream) : stream.status();
    Release(part, *std::move(held), again);
    return status;
  }
}

absl::Status PartGeometries::ForEach(size_t count,
                                     absl::FunctionRef<absl::Status(size_t)> task) const {
  uint64_t pixels = 1;
  for (const Panel& panel : panels_) {
    pixels = std::max(pixels, panel.sources[0].shape.value_or(client::Shape()).pixels());
  }
  std::vector<absl::Status> statuses(
      std::min<uint64_t>(count, std::clamp<uint64_t>(kPixelsAtOnce / pixels, 1, kMostAtOnce)));
  std::atomic<size_t> next = 0;
  ParallelFor(statuses.size(), [&](size_t thread) {
    for (size_t i = next++; i < count; i = next++) {
      statuses[thread] = task(i);
      if (!statuses[thread].ok()) next = count;
    }
  });
  absl::Status all;
  for (const absl::Status& status : statuses) all.Update(status);
  return all;
}

}  // namespace powderd::job
