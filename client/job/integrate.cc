#include "client/job/integrate.h"

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/scan/scan_names.h"
#include "client/job/background.h"
#include "client/job/grouping.h"
#include "client/job/node_news.h"
#include "client/job/reductions.h"
#include "client/job/regions.h"
#include "client/job/row_values.h"
#include "client/job/scan_source.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

using Clock = std::chrono::steady_clock;

std::string DescribeDevices(const client::ServerInfo& info) {
  return absl::StrJoin(info.devices, ", ", [](std::string* text, const client::DeviceInfo& device) {
    absl::StrAppend(text, device.name, " (", device.description, ")");
  });
}

struct Opened {
  Inputs inputs;
  std::unique_ptr<Background> background{};  // Null without one.
};

absl::StatusOr<Opened> OpenFiles(const Options& options,
                                 std::span<const client::Geometry> registered,
                                 FrameSource& source) {
  POWDERD_ASSIGN_OR_RETURN(Inputs inputs, source.Open(options, registered));
  Opened opened{std::move(inputs)};
  if (options.background.locations.empty()) return opened;
  Options chosen = options;
  POWDERD_ASSIGN_OR_RETURN(chosen.background, BackgroundRequest(options));
  auto background = Background::Open(chosen, registered, opened.inputs);
  if (!background.ok()) return formats::WithRemarks(background.status(), opened.inputs.remarks);
  opened.background = *std::move(background);
  return opened;
}

absl::StatusOr<Opened> Open(const Options& options, std::span<const client::Geometry> registered,
                            FrameSource& source, ResultSink& sink, const Observer& observer) {
  absl::StatusOr<Opened> opened = OpenFiles(options, registered, source);
  POWDERD_RETURN_IF_ERROR(AsInputError(opened.status()));
  POWDERD_RETURN_IF_ERROR(sink.Check(std::exchange(opened->inputs.files, {})));
  for (const std::string& remark : opened->inputs.remarks) observer.say(remark);
  return opened;
}

absl::StatusOr<Outcome> Run(const client::Client& client, const client::ServerInfo& info,
                            const Job& job, const Opened& opened, FrameSource& source,
                            ResultSink& sink, const Observer& observer) {
  const PixelRule& rule = opened.inputs.rule;
  formats::ResultDescription description = job.Describe(rule);
  description.daemon_version = info.version;
  source.Describe(job.options, description);
  PeakFinder find_peaks;
  if (!description.regions.empty()) {
    POWDERD_ASSIGN_OR_RETURN(find_peaks, PlanRegions(client, job, observer.say, source.ones()));
  }
  if (opened.background) {
    POWDERD_RETURN_IF_ERROR(opened.background->Measure(client, job, observer.say, description));
  }
  Tally tally{.total = description.frames};
  POWDERD_ASSIGN_OR_RETURN(tally.resumed, sink.Open(description));
  tally.done = tally.resumed;
  const uint64_t first = tally.resumed.total();
  if (first > 0) {
    observer.say(
        absl::StrCat("note: an earlier run did ", first, " of the ", tally.total, " frames"));
  }

  const auto clock = [&tally, start = Clock::now()] {
    tally.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  };
  const auto finish = [&](client::Results rows) {
    if (opened.background) opened.background->Subtract(rows);
    formats::RowBatch batch{.results = std::move(rows)};
    batch.metadata = RowValues(source.kept(), description, batch.results);
    if (find_peaks) batch.peaks = find_peaks(batch.results);
    return sink.Append(std::move(batch));
  };
  std::optional<Grouper> grouper;
  if (description.groups)
    grouper.emplace(job.RowOptions(), description, first, source.pools_frames());
  const auto store = [&](client::Results results) {
    for (const client::Row& row : results.rows) tally.done.good += row.good_frames;
    for (const client::FrameError& error : results.errors) tally.done.Add(error.status);
    tally.done.cut.Add(results);
    clock();
    if (observer.on_rows) observer.on_rows(results, tally);
    if (!grouper) return finish(std::move(results));
    for (client::Results& row : grouper->Add(results))
      POWDERD_RETURN_IF_ERROR(finish(std::move(row)));
    return absl::OkStatus();
  };
  NodeNews news(observer.say);
  // No error comes soon that would say it all.
  if (job.options.connection.wait_to_open) news.Release();
  if (description.growing || first < tally.total) {
    client::NodeHandler on_node;
    if (!job.options.server.empty()) on_node = std::bind_front(&NodeNews::Add, &news);
    Feeder feeder(client, store, on_node, [&news] { news.Release(); });
    POWDERD_RETURN_IF_ERROR(source.Send(job, rule, first, feeder));
    POWDERD_RETURN_IF_ERROR(feeder.Finish());
  }
  POWDERD_RETURN_IF_ERROR(sink.Commit());
  clock();
  for (const std::string& cut : CutWarnings(tally.done.cut)) observer.say("warning: " + cut);
  tally.done.missing += source.lost_frames();
  const size_t nodes = news.most_in_use();
  return Outcome{tally, nodes > 1 ? absl::StrCat(nodes, " nodes") : DescribeDevices(info)};
}

}  // namespace

absl::StatusOr<Outcome> Integrate(const Options& options,
                                  absl::FunctionRef<absl::StatusOr<client::Client>()> connect,
                                  FrameSource& source, ResultSink& sink, const Observer& observer) {
  std::optional<client::Client> client;
  std::vector<client::Geometry> registered;
  if (!options.stream.geometries.empty()) {
    POWDERD_ASSIGN_OR_RETURN(client, connect());
    for (const std::string& name : options.stream.geometries) {
      POWDERD_ASSIGN_OR_RETURN(registered.emplace_back(), client->GetGeometry(name));
    }
  }
  POWDERD_ASSIGN_OR_RETURN(const Opened opened, Open(options, registered, source, sink, observer));
  if (!client) {
    POWDERD_ASSIGN_OR_RETURN(client, connect());
  }
  POWDERD_ASSIGN_OR_RETURN(
      const std::vector<client::Geometry> geometries,
      source.MakeGeometries(*client, options, opened.inputs.geometry, observer.say));
  POWDERD_ASSIGN_OR_RETURN(const client::ServerInfo info, client->GetServerInfo());
  return Run(*client, info, {options, opened.inputs.geometry, geometries}, opened, source, sink,
             observer);
}

absl::StatusOr<Outcome> Integrate(const Options& options, const client::Client& client,
                                  const client::ServerInfo& info,
                                  const std::vector<client::Geometry>& geometries,
                                  FrameSource& source, ResultSink& sink, const Observer& observer) {
  POWDERD_RETURN_IF_ERROR(CheckReductions(options));
  POWDERD_RETURN_IF_ERROR(CheckReductions(options, geometries));
  POWDERD_ASSIGN_OR_RETURN(const Opened opened, Open(options, geometries, source, sink, observer));
  return Run(client, info, {options, opened.inputs.geometry, geometries}, opened, source, sink,
             observer);
}

}  // namespace powderd::job
