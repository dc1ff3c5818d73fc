// The geometries whose sums make one pattern. Those of a moving detector are registered when they
// are needed and deleted afterwards, so that any number of them fits.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/job/job.h"
#include "kernels/base/mutex.h"
#include "powderd/client.h"

namespace powderd::job {

// Where a panel stands, and in what beam.
struct Placement {
  std::string lines{};  // They are added to its PONI.
  std::optional<double> wavelength{};
  double scale = 1;  // Multiplies its normalization.

  client::PoniSource Of(client::PoniSource source) const;
};

// A detector or a module, which has a frame for each point of the scan.
struct Panel {
  static constexpr uint32_t kNowhere = UINT32_MAX;

  std::string label{};  // Starts each message about it.
  // One for each geometry of the result, with `part` set.
  std::vector<client::PoniSource> sources{};
  client::PixelMaps maps{};
  std::vector<Placement> placements{Placement()};
  // By place in the scan's selection: one of `placements`, or kNowhere. Empty for the first.
  std::vector<uint32_t> placed{};
  std::function<std::string(uint64_t place)> why_nowhere{};
  client::StreamOptions stream{};  // As for rows of its own, but with no geometries.
  // Sends the frames at these places, in this order. It is called on several threads at once.
  std::function<absl::Status(std::vector<uint64_t>, client::Stream&)> send{};

  uint32_t PlacementAt(uint64_t place) const { return placed.empty() ? 0 : placed[place]; }
};

// The geometry of a job, and before it that of --with-pattern.
std::vector<client::PoniSource> PartSources(const Options& options,
                                            const client::PoniSource& source);
// Whether a range of `source` is left to the pixels.
bool NeedsSpans(const client::PoniSource& source);

// Thread-safe.
class PartGeometries {
 public:
  // A panel, and one of its placements.
  using Part = std::pair<size_t, uint32_t>;

  // `options` must outlive it.
  PartGeometries(client::Client client, const Options& options, std::vector<Panel> panels);
  ~PartGeometries();

  const std::vector<Panel>& panels() const { return panels_; }

  // The geometries of all parts together, which no daemon has. It says the daemon's warnings. With
  // regions, `ones` gets the sums of IntegrateOnes().
  absl::StatusOr<std::vector<client::Geometry>> Survey(const Job& job, const Say& say,
                                                       client::Patterns& ones);

  // Has `open` make a stream with the part's geometries, for `use`. Then deletes them, unless they
  // are wanted `again` and there is room.
  using Opener = absl::FunctionRef<absl::StatusOr<client::Stream>(std::vector<std::string>)>;
  absl::Status Use(Part part, bool again, Opener open,
                   absl::FunctionRef<absl::Status(client::Stream&)> use);

  // Runs tasks side by side, as many as memory allows, until one fails.
  absl::Status ForEach(size_t count, absl::FunctionRef<absl::Status(size_t)> task) const;

 private:
  struct Held {
    std::vector<std::string> names{};
    uint64_t bytes = 0;
  };
  struct Surveyed {
    std::vector<client::Registration> registrations{};
    client::Patterns ones{};
  };

  absl::StatusOr<std::vector<client::Registration>> Register(Part part) const;
  absl::StatusOr<Surveyed> SurveyOne(const Job& job, Part part);
  Held HeldOf(Part part, std::span<const client::Registration> registrations) const;
  std::optional<Held> Take(Part part);
  void Release(Part part, Held held, bool again);
  // Tries again while the daemon is away, as a stream would.
  absl::Status Patiently(absl::FunctionRef<absl::Status()> call) const;

  const client::Client client_;
  const Options& options_;
  const std::vector<Panel> panels_;
  Mutex mutex_;
  std::map<Part, Held> held_ ABSL_GUARDED_BY(mutex_);
  uint64_t held_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace powderd::job
