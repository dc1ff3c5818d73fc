// The geometry of each series: the user's files as they were when it was armed, and the detector's
// mask.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/bridge/arrival.h"
#include "client/bridge/link.h"
#include "client/bridge/metrics.h"

namespace powderd::bridge {

struct Calibrated {
  std::shared_ptr<const Geometries> geometries;
  job::GeometryInputs inputs;
  bool has_stream_mask = false;
  std::vector<std::string> doubts;  // What was left out, or stands in for what was meant.
};

// Makes the PONI of its --position, if --poni is a goniometer file. It comes before
// job::Complete().
absl::Status PlaceArm(job::Options& options);

// For one thread. The arguments must outlive it.
class Calibration {
 public:
  Calibration(const job::Options& options, Link& link, Metrics& metrics)
      : options_(options), link_(link), metrics_(metrics) {}

  // Finds what is wrong with the files and the unit, whatever the frames' shape.
  absl::Status Check();

  // If the files cannot be used, those that last could stand in. A mask that does not fit is left
  // out, since a live series cannot be integrated again.
  absl::StatusOr<Calibrated> For(client::Shape frames, const ArrivedStart& start);

 private:
  enum class Masks : uint8_t { kAll, kThoseThatFit };

  absl::StatusOr<Calibrated> Build(const job::GeometryFiles& given, client::Shape frames,
                                   const dectris::Start& start, Masks masks);

  const job::Options& options_;
  Link& link_;
  Metrics& metrics_;
  std::string first_poni_;  // The text whose worker settings are in the options.
  std::shared_ptr<const job::GeometryFiles> last_good_;
};

}  // namespace powderd::bridge
