// Sorts a detector's messages into series, whatever their order. No I/O and no clock.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "client/bridge/arrival.h"

namespace powderd::bridge {

struct SeriesEnd {
  uint64_t rows = 0;     // The file has this many frames, from its first on.
  uint64_t missing = 0;  // Also those that were announced and get no row.
  bool joined_midway = false;
  bool never_ended = false;
  bool held_up = false;  // As in Route, for any of its messages.
};

// Gets Begin(), Add() for each frame, and End(), for one series after another.
class SeriesListener {
 public:
  virtual ~SeriesListener() = default;

  // A start that was not seen has only the series' id. `first_frame` is that of the file.
  virtual void Begin(const ArrivedStart& start, uint64_t first_frame) = 0;
  // Each number comes once at most, and has a place in the file.
  virtual void Add(ArrivedFrame frame) = 0;
  virtual void End(const SeriesEnd& end) = 0;
  virtual void Ignore(const dectris::Frame& frame, const char* reason) = 0;
};

// A frame far from the others, or of another series, may be damage or may be how the stream goes on
// after a break. It is held until the next frame tells which.
//
// A detector that restarts counts its series from the start again, and in version 1 nothing else
// names them. So a run also ends at a new connection, and at a frame that differs from an earlier
// one of its number.
//
// Not thread-safe.
class Sequencer {
 public:
  // A file's first frame is a multiple of `merge`.
  Sequencer(SeriesListener& listener, uint32_t merge) : listener_(listener), merge_(merge) {}

  void Take(Arrival arrival);
  // Nothing has come for a while: ends a series that only stragglers or its end could follow.
  void Quiet();
  // Nothing more will come.
  void Finish();

 private:
  // From the first number to after the last.
  using Runs = std::map<uint64_t, uint64_t>;

  void TakeStart(ArrivedStart start);
  void TakeFrame(ArrivedFrame arrived);
  void TakeEnd(const dectris::SeriesId& series);
  // Ends the run, whose series' id then means nothing.
  void Forget();
  void TakeFirstOfConnection(ArrivedFrame arrived);
  void Begin(ArrivedStart start, uint64_t first, bool joined);
  // Goes on from this frame, in a new file if need be.
  void Follow(ArrivedFrame arrived);
  void Accept(ArrivedFrame frame);
  void Close();
  // Accepts the held frame if it fits by now, and else ignores it.
  void Settle();

  bool IsCurrent(const dectris::SeriesId& series) const;
  bool InReach(const dectris::Frame& frame) const;
  bool Fits(const dectris::Frame& frame) const;
  static bool Has(const Runs& runs, uint64_t number);
  bool Repeats(const ArrivedFrame& arrived) const;
  uint64_t Announced() const { return start_->message.frames.value_or(0); }
  bool Whole() const { return received_ == end_ - first_ && end_ >= Announced(); }

  SeriesListener& listener_;
  const uint32_t merge_;

  // Of the open series, or else of the last.
  std::optional<ArrivedStart> start_;
  bool open_ = false;
  bool joined_ = false;
  bool ended_ = false;
  uint64_t first_ = 0;
  uint64_t end_ = 0;  // After the highest number.
  uint64_t received_ = 0;
  Runs seen_;
  // The numbers and fingerprints of the latest frames, by the end of their number.
  std::vector<std::pair<uint64_t, size_t>> latest_{size_t{1} << 12};
  uint64_t connection_ = 0;
  bool held_up_ = false;

  std::optional<dectris::SeriesId> previous_;
  Runs seen_of_previous_;
  std::optional<ArrivedFrame> held_;
  bool held_last_ = false;  // No frame has been accepted since.
};

}  // namespace powderd::bridge
