// Takes the backlog through one series after another.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "client/bridge/backlog.h"
#include "client/bridge/sequencer.h"
#include "client/bridge/series.h"

namespace powderd::bridge {

// For one thread.
class Integrator final : public SeriesListener {
 public:
  explicit Integrator(const Context& context) : context_(context) {}

  // Until the backlog is drained or the options' series are done, and their files are written.
  void Run(Backlog& backlog);
  // Whether the options' series are.
  bool done() const { return context_.options.series > 0 && finished_ >= context_.options.series; }

  void Begin(const ArrivedStart& start, uint64_t first_frame) override;
  void Add(ArrivedFrame frame) override;
  void End(const SeriesEnd& end) override;
  void Ignore(const dectris::Frame& frame, const char* reason) override;

 private:
  void Sort(Backlog& backlog, Sequencer& sequencer);

  const Context context_;
  std::unique_ptr<Series> series_;
  std::optional<uint64_t> last_number_;  // Of a series.
  bool held_up_ = false;                 // In that series.
  uint64_t finished_ = 0;
  uint64_t trimmed_after_ = 0;
  int64_t ignored_ = 0;
};

}  // namespace powderd::bridge
