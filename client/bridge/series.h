// One series, from its start to its file and its report.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/bridge/arrival.h"
#include "client/bridge/calibration.h"
#include "client/bridge/ledger.h"
#include "client/bridge/memory_plan.h"
#include "client/bridge/options.h"
#include "client/bridge/recorder.h"
#include "client/bridge/sequencer.h"
#include "client/job/report.h"

namespace powderd::bridge {

// The worst of some exit codes. Thread-safe.
class WorstCode {
 public:
  void Add(job::ExitCode code) {
    if (code != job::kExitOk) (code == job::kExitFailure ? failure_ : frames_failed_) = true;
  }
  job::ExitCode get() const {
    return failure_ ? job::kExitFailure : frames_failed_ ? job::kExitFramesFailed : job::kExitOk;
  }

 private:
  std::atomic<bool> failure_ = false;
  std::atomic<bool> frames_failed_ = false;
};

struct Outcome {
  WorstCode all;      // Of the series.
  WorstCode of_stop;  // Of the frames that still waited when the bridge had to stop.
};

// What outlives every series.
struct Context {
  const BridgeOptions& options;
  const MemoryPlan& memory;
  Metrics& metrics;
  Link& link;
  Calibration& calibration;
  Archive& archive;
  Outcome& outcome;
};

// Its calls wait for the daemon and the disk. For one thread.
class Series {
 public:
  // Gets the geometry and the stream ready, if the start says enough, while the detector waits for
  // its trigger.
  Series(const Context& context, ArrivedStart start, uint64_t first_frame);

  void Add(ArrivedFrame arrived);

  // No frame has come for a while, so the first ones wait for no more.
  void Quiet() { Settle(); }
  // Finishes the file and prints the report, later if the disk has no room now.
  void End(const SeriesEnd& end);

 private:
  // The first shape that has a geometry is that of the series.
  absl::Status UseShape(client::Shape shape);
  // A dark of another exposure time is subtracted all the same, since none would be worse.
  void CheckDark(double exposure);
  job::PixelRule RuleFor(client::PixelType type) const;
  // Judges the frames that are held, opens the file, and passes them on.
  void Settle();
  void Pass(ArrivedFrame arrived);
  void UseRule(const job::PixelRule& rule);
  client::StreamOptions StreamOptions(const job::PixelRule& rule) const;
  job::Job Job() const;
  void OpenFile(const job::PixelRule& rule);
  void Doubt(std::string doubt);

  const Context context_;
  const ArrivedStart start_;
  const uint64_t first_frame_;
  Calibrated calibrated_;  // It has no geometries until a shape is known.
  std::vector<std::string> doubts_;
  std::vector<std::pair<client::Shape, absl::Status>> refused_;
  std::vector<ArrivedFrame> held_;               // The first good frames, until they are judged.
  std::vector<job::Pixels> telling_;             // Those of them that are not blank, decoded.
  std::optional<job::PixelRule> rule_;           // What they gave.
  std::optional<client::PixelType> pixel_type_;  // Of the open stream.
  bool has_file_ = false;
  bool doubts_dark_ = false;
  std::string date_;
  Recorder recorder_;
  StreamSaver saver_;
  Ledger ledger_;
};

}  // namespace powderd::bridge
