// An integration or a viewer that runs in the background.
#include <malloc.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/job/blank_rows.h"
#include "client/job/integrate.h"
#include "client/job/several_source.h"
#include "client/python/native/bindings.h"
#include "client/python/native/client.h"
#include "client/python/native/feed.h"
#include "client/python/native/inbox.h"

namespace powderd::python {
namespace {

using Seconds = std::chrono::duration<double>;

// Work that is stuck on a file system is left behind.
constexpr Seconds kCancelPatience(2);
// After fewer, the memory is better kept for the next call.
constexpr uint64_t kFramesWorthTrimming = 16;

struct State {
  Inbox inbox;
  std::stop_source stop;
  std::atomic<uint64_t> done = 0;
  std::atomic<uint64_t> total = 0;  // 0 if it is not known.
};

class Job {
 public:
  using Body = std::function<absl::Status(const Link&, State&, const std::stop_token&)>;

  Job(const Client& client, Body body) {
    const std::shared_ptr<State>& state = state_.get();
    const std::shared_ptr<const Link> link = client.link();
    auto work = [link, state, body = std::move(body)](const std::stop_token& stop) {
      const std::stop_callback close(stop, [&state] { state->inbox.Close(); });
      return body(*link, *state, stop);
    };
    state->stop = Spawn(std::move(work), link->closed.get_token(),
                        [state](const absl::Status& outcome) { state->inbox.End(outcome); });
  }

  // Waits for `bytes` of rows. Nothing at the end, where a failure is raised.
  std::optional<std::vector<Inbox::Event>> Take(double seconds, size_t bytes) {
    Inbox& inbox = state_->inbox;
    if (!inbox.AwaitNews({}, bytes)) WithoutGil([&] { inbox.AwaitNews(Seconds(seconds), bytes); });
    ReleaseHeld();
    const std::optional<absl::Status> outcome = inbox.outcome();
    if (!outcome) return inbox.Take();
    Check(*outcome);
    return std::nullopt;
  }

  std::pair<uint64_t, uint64_t> Progress() const { return {state_->done, state_->total}; }

  void Close() {
    if (state_.inherited()) return;
    State& state = *state_.get();
    WithoutGil([&state] {
      state.stop.request_stop();
      state.inbox.AwaitEnd(kCancelPatience);
      state.inbox.Take();
    });
    ReleaseHeld();
    // glibc keeps freed messages in an arena for each thread.
    if (state.done >= kFramesWorthTrimming) WithoutGil([] { malloc_trim(0); });
  }

 private:
  Local<State> state_{std::make_shared<State>()};
};

void AdoptLink(const Client& client, job::Options& options) {
  options.server = client.link()->server;
  options.connection.wait_to_open = true;
}

job::Observer ObserverOf(State& state) {
  return {.say = std::bind_front(&Inbox::Say, &state.inbox),
          .on_rows = [&state](const client::Results& /*results*/, const job::Tally& tally) {
            state.total = tally.total;
            state.done = tally.done.total();
          }};
}

Job Stream(const Client& client, job::Options options, std::vector<client::Geometry> geometries,
           const FeedHandle& handle) {
  AdoptLink(client, options);
  return {client,
          [options = std::move(options), geometries = std::move(geometries),
           feed = handle.feed.get()](const Link& link, State& state, const std::stop_token& stop) {
            const std::stop_callback close(stop, [&feed] { feed->Close(); });
            const absl::Status status =
                job::Integrate(options, link.connection->client.WithStop(stop), link.info,
                               geometries, *feed, state.inbox, ObserverOf(state))
                    .status();
            feed->Close();
            // A feed that is closed looks like one that has ended.
            return status.ok() && stop.stop_requested() ? absl::CancelledError("") : status;
          }};
}

// Rows for the caller, with the warning that a file's get.
class MemorySink final : public job::ResultSink {
 public:
  MemorySink(const job::Options& options, const job::Say& say, job::ResultSink& inbox)
      : blank_rows_(options, say), inbox_(inbox) {}

  absl::StatusOr<formats::FrameCounts> Open(formats::ResultDescription description) override {
    blank_rows_.Open(description);
    return inbox_.Open(std::move(description));
  }
  absl::Status Append(formats::RowBatch batch) override {
    blank_rows_.Check(batch.results);
    return inbox_.Append(std::move(batch));
  }
  absl::Status Commit() override { return inbox_.Commit(); }

 private:
  job::BlankRows blank_rows_;
  job::ResultSink& inbox_;
};

Job Integrate(const Client& client, job::Options options) {
  AdoptLink(client, options);
  return {client,
          [options = std::move(options)](const Link& link, State& state,
                                         const std::stop_token& stop) -> absl::Status {
            const std::unique_ptr<job::FrameSource> scan = job::SourceOfFiles(options);
            const job::Observer observer = ObserverOf(state);
            job::FileSink file(options, observer.say);
            MemorySink memory(options, observer.say, state.inbox);
            job::ResultSink& sink =
                options.output.empty() ? static_cast<job::ResultSink&>(memory) : file;
            const auto connect = [&] { return absl::StatusOr<client::Client>(link.Reach(stop)); };
            POWDERD_ASSIGN_OR_RETURN(const job::Outcome outcome,
                                     job::Integrate(options, connect, *scan, sink, observer));
            if (const formats::FrameCounts& all = outcome.frames.done; all.good < all.total()) {
              observer.say(absl::StrCat("warning: of ", all.total(), " frames, ", all.failed,
                                        " failed and ", all.missing, " are missing"));
            }
            return absl::OkStatus();
          }};
}

Job Watch(const Client& client, const std::string& name, double rate, const std::string& owner) {
  return {client, [name, rate, owner](const Link& link, State& state, const std::stop_token& stop) {
            return link.connection->client.WithStop(stop).Watch(
                {.stream = name, .rate = rate, .owner = owner},
                std::bind_front(&Inbox::Replace, &state.inbox));
          }};
}

}  // namespace

void BindJob(nb::module_& module) {
  nb::class_<Job>(module, "Job")
      .def_static("stream", Stream)
      .def_static("integrate", Integrate)
      .def_static("watch", Watch)
      .def("take", &Job::Take)
      .def("progress", &Job::Progress)
      .def("close", &Job::Close);
}

}  // namespace powderd::python
