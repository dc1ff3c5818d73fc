#include "server/engine/dispatcher.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "kernels/base/numa.h"

namespace powderd::server {
namespace {

// A CPU that has had no batch for this long gives up the buffers that its slots have grown. A GPU
// keeps them: pinning memory again would hold up the next frames.
constexpr std::chrono::milliseconds kRest{400};

size_t DivideUp(size_t a, size_t b) { return (a + b - 1) / b; }

// The most that a queue gets of a job in one turn. The parts are equal and come to a whole number
// of rounds, so that even a single job is shared evenly; but none is cut below a quarter of a
// batch, since each wakes a worker.
Load TurnLimit(const Job& job, size_t queues, Load limit) {
  const size_t frames = job.frames.size();
  const size_t parts = queues * DivideUp(frames, queues * limit.frames);
  limit.frames = std::max(DivideUp(frames, parts), limit.frames / 4);
  return limit;
}

}  // namespace

// Workers to wake once the lock is released. That takes a system call, which all would wait for.
class Dispatcher::Wakeups {
 public:
  Wakeups() = default;
  Wakeups(const Wakeups&) = delete;
  Wakeups& operator=(const Wakeups&) = delete;
  ~Wakeups() { Send(); }

  // Needs the lock.
  void Add(Station& station) {
    if (station.idle_workers == 0 || station.waking) return;
    stations_.push_back(&station);
    station.waking = true;
  }

  void Send() {
    for (Station* station : stations_) station->wake.notify_one();
    stations_.clear();
  }

 private:
  absl::InlinedVector<Station*, 16> stations_;
};

Dispatcher::Dispatcher(const std::vector<Device*>& devices, const DispatchTimes& times)
    : times_(times) {
  for (size_t i = 0; i < devices.size(); ++i) stations_.emplace_back(i, *devices[i]);
}

Dispatcher::~Dispatcher() { Stop(); }

void Dispatcher::Start(std::vector<BatchRunner> runners,
                       std::function<void(size_t device)> on_stall) {
  runners_ = std::move(runners);
  stall_watch_ = std::make_unique<StallWatch>(
      runners_.size(), times_.stall_timeout,
      [this, on_stall = std::move(on_stall)](size_t i) { on_stall(runners_[i].device()); });
  for (size_t i = 0; i < runners_.size(); ++i) workers_.emplace_back(&Dispatcher::Work, this, i);
}

void Dispatcher::Stop() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
    for (Station& station : stations_) station.wake.notify_all();
  }
  for (std::thread& worker : workers_) worker.join();
  workers_.clear();
  stall_watch_.reset();
}

void Dispatcher::ExpectLive() {
  const Clock::time_point until = Clock::now() + times_.live_memory;
  const Lock lock(mutex_);
  for (Station& station : stations_) station.queue.ExpectLive(until);
}

void Dispatcher::Submit(std::shared_ptr<Job> job) {
  const StreamPlan* stream = job->plan.get();
  Piece piece = Piece::Whole(std::move(job));
  const Clock::time_point now = Clock::now();
  Wakeups wakeups;
  const Lock lock(mutex_);
  if (stream->label.priority == Priority::kLive) {
    for (Station& station : stations_) station.queue.ExpectLive(now + times_.live_memory);
  }
  const bool had_backlog = HasBacklog();
  std::list<StreamBacklog>& backlogs = backlogs_[stream->label.priority];
  if (const auto backlog = std::ranges::find(backlogs, stream, &StreamBacklog::stream);
      backlog != backlogs.end()) {
    backlog->pieces.push_back(std::move(piece));
  } else {
    backlogs.push_back({stream, {std::move(piece)}});
  }
  Deal(now, wakeups);
  if (!had_backlog && HasBacklog()) {
    // Idle workers must now watch for a stall of the queue that they wait for.
    for (Station& station : stations_) wakeups.Add(station);
  }
}

void Dispatcher::Drop(const StreamPlan* stream) {
  // Destroyed after the lock is released: they may hold the last reference to a geometry.
  std::list<StreamBacklog> dropped_backlog;
  std::vector<Piece> dropped_pieces;
  Wakeups wakeups;
  const Lock lock(mutex_);
  std::list<StreamBacklog>& backlogs = backlogs_[stream->label.priority];
  if (const auto backlog = std::ranges::find(backlogs, stream, &StreamBacklog::stream);
      backlog != backlogs.end()) {
    dropped_backlog.splice(dropped_backlog.end(), backlogs, backlog);
  }
  for (Station& station : stations_) station.queue.Drop(stream, dropped_pieces);
  Deal(Clock::now(), wakeups);
}

size_t Dispatcher::WaitingPieces(size_t device) const {
  const Lock lock(mutex_);
  return stations_[device].queue.waiting_pieces();
}

size_t Dispatcher::BacklogFrames() const {
  const Lock lock(mutex_);
  size_t frames = 0;
  for (const Priority priority : kPriorities) {
    for (const StreamBacklog& backlog : backlogs_[priority]) {
      for (const Piece& piece : backlog.pieces) frames += piece.load.frames;
    }
  }
  return frames;
}

bool Dispatcher::HasBacklog() const {
  return !backlogs_[Priority::kLive].empty() || !backlogs_[Priority::kBulk].empty();
}

Dispatcher::Station* Dispatcher::NextStation(Priority priority, Clock::time_point now) {
  const auto stalled = [&](const Station& station) {
    return station.queue.Stalled(now, times_.stall_patience);
  };
  const bool all_stalled = std::ranges::all_of(stations_, stalled);
  Station* next = nullptr;
  for (Station& station : stations_) {
    const uint64_t dealt = station.dealt_frames[priority];
    if (next != nullptr && next->dealt_frames[priority] <= dealt) continue;
    if (station.queue.Full(priority) || (!all_stalled && stalled(station))) continue;
    const auto comes_first = [&](const Station& other) {
      return other.dealt_frames[priority] < dealt && !stalled(other) &&
             other.queue.Equals(station.queue);
    };
    if (std::ranges::none_of(stations_, comes_first)) next = &station;
  }
  return next;
}

bool Dispatcher::DealOne(Priority priority, Clock::time_point now, Wakeups& wakeups) {
  std::list<StreamBacklog>& backlogs = backlogs_[priority];
  Station* station = backlogs.empty() ? nullptr : NextStation(priority, now);
  if (station == nullptr) return false;
  std::deque<Piece>& pieces = backlogs.front().pieces;
  Piece piece = pieces.front().CutFront(
      {}, TurnLimit(*pieces.front().job, stations_.size(), station->queue.batch_limit()));
  if (pieces.front().load.frames == 0) pieces.pop_front();
  if (pieces.empty()) {
    backlogs.pop_front();
  } else {
    backlogs.splice(backlogs.end(), backlogs, backlogs.begin());
  }
  // A queue that was passed over gets nothing to make up for it later.
  uint64_t& dealt = station->dealt_frames[priority];
  for (Station& other : stations_) {
    other.dealt_frames[priority] = std::max(other.dealt_frames[priority], dealt);
  }
  dealt += piece.load.frames;
  station->queue.Push(std::move(piece), now);
  if (station->queue.CanTake(now)) wakeups.Add(*station);
  return true;
}

void Dispatcher::Deal(Clock::time_point now, Wakeups& wakeups) {
  for (const Priority priority : kPriorities) {
    while (DealOne(priority, now, wakeups)) {
    }
  }
}

void Dispatcher::Work(size_t worker) {
  BatchRunner& runner = runners_[worker];
  std::vector<Piece> batch;
  bool slot_has_grown = false;
  Wakeups wakeups;
  Lock lock(mutex_);
  Station& station = stations_[runner.device()];
  const DeviceTraits& traits = station.device.traits();
  // With fewer cores than workers, they would lose more by waiting than they gain.
  if (traits.numa_node) RunOnNode(*traits.numa_node, /*least_cores=*/traits.slots);
  const bool is_cpu = traits.name == "cpu";
  while (!stopping_) {
    const Clock::time_point now = Clock::now();
    Deal(now, wakeups);
    if (!station.queue.CanTake(now)) {
      wakeups.Send();
      ++station.idle_workers;
      bool has_rested = false;
      if (HasBacklog()) {
        station.wake.wait_for(lock, times_.stall_patience / 2);
      } else if (const uint64_t batches = station.batches; slot_has_grown) {
        has_rested = station.wake.wait_for(lock, kRest) == std::cv_status::timeout &&
                     station.batches == batches;
      } else {
        station.wake.wait(lock);
      }
      --station.idle_workers;
      station.waking = false;
      if (has_rested) {
        slot_has_grown = false;
        lock.unlock();
        runner.RenewSlot(station.device);
        lock.lock();
      }
      continue;
    }
    const DeviceQueue::Taken taken = station.queue.Take(station.idle_workers, now, batch);
    if (station.queue.CanTake(now)) wakeups.Add(station);
    ++station.batches;
    slot_has_grown = is_cpu;
    lock.unlock();
    wakeups.Send();
    stall_watch_->Mark(worker);
    runner.Run(batch);
    batch.clear();
    stall_watch_->Mark(worker);
    lock.lock();
    station.queue.Finish(taken, Clock::now());
  }
}

}  // namespace powderd::server
