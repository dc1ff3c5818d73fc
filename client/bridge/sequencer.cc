#include "client/bridge/sequencer.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <variant>

namespace powderd::bridge {
namespace {

// A frame this close to the others is believed at once.
constexpr uint64_t kNear = 1000;
// Past a longer gap the frames go to a new file, as they do when a file is full.
constexpr uint64_t kLongestGap = 1'000'000;
constexpr uint64_t kMostRows = 1'000'000'000;
constexpr uint64_t kHighestNumber = uint64_t{1} << 62;
// Frames that never came at the end get rows if they are at most this many, or half of the series.
// More mean a series that was armed for as long as it takes, and then stopped.
constexpr uint64_t kShortTail = 10'000;

constexpr char kStartUnseen[] =
    "its start message was not seen, so the detector's mask and saturation value are not known";

template <typename Message>
Arrived<Message> As(Arrival arrival) {
  return {std::get<Message>(std::move(arrival.message)),
          std::move(arrival.parts),
          arrival.dropped,
          std::move(arrival.files),
          arrival.route,
          arrival.fingerprint};
}

bool Near(const dectris::Frame& a, const dectris::Frame& b) {
  const auto [low, high] = std::minmax(a.number, b.number);
  return a.series == b.series && low != high && high - low <= kNear;
}

}  // namespace

void Sequencer::Take(Arrival arrival) {
  if (const auto* end = std::get_if<dectris::End>(&arrival.message)) {
    held_up_ = held_up_ || arrival.route.held_up;
    TakeEnd(end->series);
  } else if (std::holds_alternative<dectris::Start>(arrival.message)) {
    TakeStart(As<dectris::Start>(std::move(arrival)));
  } else {
    TakeFrame(As<dectris::Frame>(std::move(arrival)));
  }
  if (open_ && ended_ && Whole()) Close();
}

void Sequencer::Quiet() {
  if (open_ && (ended_ || (Announced() > 0 && Whole()))) Close();
}

void Sequencer::Finish() {
  if (held_ && held_last_ && !IsCurrent(held_->message.series)) {
    Follow(*std::exchange(held_, std::nullopt));
  }
  Close();
  Settle();
}

void Sequencer::Forget() {
  Finish();
  start_.reset();
  previous_.reset();
}

void Sequencer::TakeStart(ArrivedStart start) {
  held_up_ = held_up_ || start.route.held_up;  // The detector may have dropped the last one's end.
  if (held_ && held_->message.series != start.message.series) Finish();
  Close();
  Begin(std::move(start), 0, /*joined=*/false);
  Settle();
}

void Sequencer::TakeFrame(ArrivedFrame arrived) {
  const dectris::Frame& frame = arrived.message;
  if (frame.number > kHighestNumber) return listener_.Ignore(frame, "its number is absurd");
  if (frame.series.unique.empty() && start_ && arrived.route.connection != connection_) {
    return TakeFirstOfConnection(std::move(arrived));
  }
  if (IsCurrent(frame.series)) {
    if (Repeats(arrived)) return listener_.Ignore(frame, "it has come before");
    if (Has(seen_, frame.number)) {
      Forget();
    } else if (Fits(frame)) {
      return Accept(std::move(arrived));
    }
  } else if (open_ && frame.series == previous_ && !Has(seen_of_previous_, frame.number)) {
    return listener_.Ignore(frame, "the next series has begun");
  }
  if (!open_ || (ended_ && !IsCurrent(frame.series))) return Follow(std::move(arrived));
  if (held_ && held_last_ && Near(held_->message, frame)) {
    Follow(*std::exchange(held_, std::nullopt));
    return TakeFrame(std::move(arrived));
  }
  Settle();
  held_ = std::move(arrived);
  held_last_ = true;
}

void Sequencer::TakeFirstOfConnection(ArrivedFrame arrived) {
  const dectris::Frame& frame = arrived.message;
  connection_ = arrived.route.connection;
  // If it could be the same run, as after a fault of the network, it keeps what its start said.
  if (!open_ || ended_ || !IsCurrent(frame.series) || frame.number < end_) {
    Forget();
  } else if (received_ > 0) {
    Finish();
    start_->message.problems.emplace_back(
        "the detector connected anew, and may have restarted: this file may be of another run than "
        "its start message, whose mask and saturation value it uses");
  }
  TakeFrame(std::move(arrived));
}

void Sequencer::TakeEnd(const dectris::SeriesId& series) {
  if (!IsCurrent(series) && held_ && held_->message.series == series) {
    Follow(*std::exchange(held_, std::nullopt));
  }
  if (IsCurrent(series)) ended_ = true;
}

void Sequencer::Begin(ArrivedStart start, uint64_t first, bool joined) {
  if (start_ && !IsCurrent(start.message.series)) {
    previous_ = start_->message.series;
    seen_of_previous_ = std::move(seen_);
  }
  connection_ = start.route.connection;
  held_up_ = start.route.held_up;
  start_ = std::move(start);
  open_ = true;
  joined_ = joined;
  ended_ = false;
  first_ = end_ = first;
  received_ = 0;
  seen_.clear();
  listener_.Begin(*start_, first);
}

void Sequencer::Follow(ArrivedFrame arrived) {
  const dectris::Frame& frame = arrived.message;
  if (!InReach(frame)) {
    Close();
    ArrivedStart start{.message = {.series = frame.series, .problems = {kStartUnseen}}};
    if (IsCurrent(frame.series)) start = *start_;
    start.route = arrived.route;
    if (start.message.frames <= frame.number) start.message.frames.reset();
    const uint64_t first = frame.number <= kLongestGap ? 0 : frame.number - kNear;
    Begin(std::move(start), first - first % merge_, /*joined=*/true);
  }
  Accept(std::move(arrived));
}

void Sequencer::Accept(ArrivedFrame frame) {
  const uint64_t number = frame.message.number;
  auto next = seen_.upper_bound(number);
  const auto run = next != seen_.begin() && std::prev(next)->second == number
                       ? std::prev(next)
                       : seen_.emplace_hint(next, number, 0);
  run->second = number + 1;
  if (next != seen_.end() && next->first == run->second) {
    run->second = next->second;
    seen_.erase(next);
  }
  end_ = std::max(end_, number + 1);
  ++received_;
  latest_[number % latest_.size()] = {number, frame.fingerprint};
  held_up_ = held_up_ || frame.route.held_up;
  held_last_ = false;
  listener_.Add(std::move(frame));
}

void Sequencer::Close() {
  if (!open_) return;
  if (held_ && IsCurrent(held_->message.series)) Settle();
  open_ = false;
  const uint64_t rows = end_ - first_;
  const uint64_t tail = std::max(Announced(), end_) - end_;
  const bool keep_tail = tail <= std::clamp(rows, kShortTail, kLongestGap);
  listener_.End({.rows = rows + (keep_tail ? tail : 0),
                 .missing = rows + tail - received_,
                 .joined_midway = joined_,
                 .never_ended = !ended_ && !(Announced() > 0 && Whole()),
                 .held_up = held_up_});
}

void Sequencer::Settle() {
  if (!held_) return;
  ArrivedFrame held = *std::exchange(held_, std::nullopt);
  if (Fits(held.message) && !Has(seen_, held.message.number)) return Accept(std::move(held));
  listener_.Ignore(held.message, IsCurrent(held.message.series)
                                     ? "its number is far from the others"
                                     : "it came in the middle of another series");
}

bool Sequencer::IsCurrent(const dectris::SeriesId& series) const {
  return start_ && start_->message.series == series;
}

bool Sequencer::InReach(const dectris::Frame& frame) const {
  return open_ && IsCurrent(frame.series) && frame.number >= first_ &&
         frame.number <= end_ + kLongestGap && frame.number - first_ < kMostRows;
}

bool Sequencer::Fits(const dectris::Frame& frame) const {
  return InReach(frame) && frame.number < std::max(end_ + kNear, Announced());
}

bool Sequencer::Has(const Runs& runs, uint64_t number) {
  const auto next = runs.upper_bound(number);
  return next != runs.begin() && number < std::prev(next)->second;
}

bool Sequencer::Repeats(const ArrivedFrame& arrived) const {
  const uint64_t number = arrived.message.number;
  return Has(seen_, number) &&
         latest_[number % latest_.size()] == std::pair(number, arrived.fingerprint);
}

}  // namespace powderd::bridge
