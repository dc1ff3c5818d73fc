#include "client/cli/progress.h"

#include <unistd.h>

#include <iostream>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/cli/command.h"

namespace powderd::cli {
namespace {

constexpr uint64_t kMaxReasons = 10;
constexpr std::chrono::milliseconds kDrawingInterval(100);
constexpr char kEraseLine[] = "\r\033[K";

}  // namespace

Progress::Progress(uint64_t total_frames, const io::FrameCounts& resumed)
    : total_frames_(total_frames),
      resumed_frames_(resumed.total()),
      terminal_(isatty(STDERR_FILENO) != 0),
      counts_(resumed) {}

double Progress::seconds() const {
  return std::chrono::duration<double>(Clock::now() - start_).count();
}

void Progress::Say(const std::string& message) {
  const std::lock_guard lock(mutex_);
  EraseLine();
  cli::Say(message);
}

void Progress::Add(const client::Results& results) {
  const std::lock_guard lock(mutex_);
  for (const client::Row& row : results.rows) counts_.good += row.good_frames;
  for (const client::FrameError& error : results.errors) {
    counts_.Add(error.status);
    if (++reasons_ > kMaxReasons + 1) continue;
    EraseLine();
    cli::Say(reasons_ <= kMaxReasons ? error.message
                                     : "more frames fail; the result file marks each");
  }
  if (!terminal_ || Clock::now() < next_drawing_) return;
  next_drawing_ = Clock::now() + kDrawingInterval;
  drawn_ = true;
  const uint64_t done = counts_.total();
  std::cerr << absl::StrFormat("%s%d of %d frames (%.0f %%), %.0f frames/s", kEraseLine, done,
                               total_frames_, 100.0 * done / total_frames_,
                               (done - resumed_frames_) / seconds());
}

void Progress::EraseLine() {
  if (std::exchange(drawn_, false)) std::cerr << kEraseLine;
}

}  // namespace powderd::cli
