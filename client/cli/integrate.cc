#include "client/cli/integrate.h"

#include <filesystem>
#include <functional>
#include <iostream>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/integrate_inputs.h"
#include "client/cli/integration.h"
#include "client/cli/interrupt.h"
#include "client/cli/map_check.h"
#include "client/cli/node_news.h"
#include "client/cli/progress.h"
#include "client/cli/send_scan.h"
#include "client/cli/settings.h"
#include "client/io/job_record.h"
#include "client/io/printable.h"
#include "client/io/result_writer.h"
#include "kernels/base/status_macros.h"

namespace powderd::cli {
namespace {

struct Outcome {
  io::FrameCounts frames{};
  io::FrameCounts resumed{};  // Those of them that an earlier run did.
  double seconds = 0;
  std::string devices{};
  std::string output{};
  std::string warning{};
};

// Owns the writer, and leaves an unfinished result fit for --resume, also after Ctrl-C.
class ResumableOutput {
 public:
  ResumableOutput() = default;
  ResumableOutput(const ResumableOutput&) = delete;
  ResumableOutput& operator=(const ResumableOutput&) = delete;
  ~ResumableOutput() { Suspend(""); }

  absl::StatusOr<io::ResultWriter*> Open(const io::Output& output,
                                         io::ResultDescription description) {
    const std::lock_guard lock(mutex_);
    if (suspended_) return absl::CancelledError("interrupted");
    POWDERD_ASSIGN_OR_RETURN(writer_, io::ResultWriter::Open(output, std::move(description)));
    return writer_.get();
  }

 private:
  void Suspend(const char* lead) {
    const std::lock_guard lock(mutex_);
    if (std::exchange(suspended_, true) || !writer_) return;
    if (const std::string unfinished = writer_->Suspend(); !unfinished.empty()) {
      std::cerr << lead;
      Say("note: what is done is kept in " + unfinished +
          "; the same command with --resume finishes it");
    }
  }

  std::mutex mutex_;
  bool suspended_ = false;
  std::unique_ptr<io::ResultWriter> writer_;
  // On a terminal, the line of progress and the echo of Ctrl-C come before the note.
  const OnInterrupt on_interrupt_{[this] { Suspend("\n"); }};
};

io::ResultDescription Describe(const IntegrateOptions& options, const IntegrateInputs& inputs,
                               const std::vector<client::Geometry>& geometries,
                               const client::StreamOptions& stream) {
  const io::ScanReader& scan = *inputs.scan;
  io::ResultDescription description = DescribeResult(options, geometries, stream);
  description.frames = scan.frames();
  description.first_frame = scan.selection().start;
  description.frame_step = scan.selection().step;
  description.instrument_name = scan.metadata().instrument_name;
  description.source_name = scan.metadata().source_name;
  description.source_type = scan.metadata().source_type;
  description.source_probe = scan.metadata().source_probe;
  description.settings = Settings(options, inputs);
  std::vector<std::string> files;
  std::set<std::string> listed;
  for (const std::string& file : scan.files()) {
    const std::string path = io::AbsolutePath(file);
    if (!listed.insert(path).second) continue;
    files.push_back(path);
    description.stamps.emplace_back("the file " + path, io::FileStamp(path));
  }
  description.settings.emplace_back("scan_files", std::move(files));
  // The geometry's name vouches for the content of the other files.
  if (!inputs.monitor.empty()) {
    description.stamps.emplace_back("the checksum of the monitor", io::Checksum(inputs.monitor));
  }
  return description;
}

// That of a registered geometry is known only now. The writer refuses what is no single pattern.
absl::Status CheckUnit(const std::string& output, const std::vector<client::Geometry>& geometries) {
  if (geometries.size() > 1 || geometries[0].azimuthal) return absl::OkStatus();
  const absl::Status status = io::CheckUnit(output, geometries[0].radial.unit);
  return status.ok() ? status : UsageError(std::string(status.message()));
}

std::string DescribeDevices(const client::ServerInfo& info) {
  return absl::StrJoin(info.devices, ", ", [](std::string* text, const client::DeviceInfo& device) {
    absl::StrAppend(text, device.name, " (", device.description, ")");
  });
}

absl::StatusOr<Outcome> IntegrateInto(const io::Output& output, const client::Client& client,
                                      const IntegrateOptions& options,
                                      const IntegrateInputs& inputs) {
  io::ScanReader& scan = *inputs.scan;
  POWDERD_ASSIGN_OR_RETURN(const client::ServerInfo info, client.GetServerInfo());
  POWDERD_ASSIGN_OR_RETURN(const std::vector<client::Geometry> geometries,
                           GeometriesFor(client, options, inputs.geometry));
  client::StreamOptions stream_options = StreamOptionsFor(options, geometries, inputs.geometry);
  if (inputs.pixels->why_decoded().empty()) {
    inputs.rule.ApplyTo(stream_options);
  } else {
    inputs.rule.ApplyToDecoded(stream_options);
  }
  if (stream_options.name.empty()) {
    // A name in the API must be UTF-8, which that of a file need not be.
    stream_options.name =
        absl::CHexEscape(std::filesystem::path(scan.location().file).filename().string());
  }
  io::ResultDescription description = Describe(options, inputs, geometries, stream_options);
  description.daemon_version = info.version;
  POWDERD_RETURN_IF_ERROR(CheckUnit(output.path, geometries));
  ResumableOutput resumable;
  POWDERD_ASSIGN_OR_RETURN(io::ResultWriter* const writer,
                           resumable.Open(output, std::move(description)));
  const io::FrameCounts resumed = writer->resumed();
  if (resumed.total() > 0) {
    Say(absl::StrCat("note: an earlier run did ", resumed.total(), " of the ", scan.frames(),
                     " frames"));
  }

  Progress progress(scan.frames(), resumed);
  const auto store = [&](client::Results results) {
    progress.Add(results);
    return writer->Append(std::move(results));
  };
  NodeNews news(progress);
  if (!options.server.empty()) stream_options.on_node = std::bind_front(&NodeNews::Add, &news);
  if (resumed.total() < scan.frames()) {
    POWDERD_ASSIGN_OR_RETURN(client::Stream stream, client.OpenStream(stream_options, store));
    news.Release();
    POWDERD_RETURN_IF_ERROR(SendScan(inputs, resumed.total(), stream));
    POWDERD_RETURN_IF_ERROR(stream.Finish());
  }
  POWDERD_RETURN_IF_ERROR(writer->Commit());
  io::FrameCounts frames = progress.counts();
  frames.missing += scan.tail_frames();
  return Outcome{.frames = frames,
                 .resumed = resumed,
                 .seconds = progress.seconds(),
                 .devices = news.most_in_use() > 1 ? absl::StrCat(news.most_in_use(), " nodes")
                                                   : DescribeDevices(info),
                 .output = writer->name(),
                 .warning = writer->warning()};
}

absl::StatusOr<Outcome> Run(const IntegrateOptions& options) {
  // A private daemon is started only once the files are known to be good.
  std::optional<Connection> connection;
  std::vector<client::Geometry> registered;
  for (const std::string& name : options.stream.geometries) {
    if (!connection) {
      POWDERD_ASSIGN_OR_RETURN(connection, Connect(options));
    }
    POWDERD_ASSIGN_OR_RETURN(registered.emplace_back(), connection->client.GetGeometry(name));
  }
  POWDERD_ASSIGN_OR_RETURN(const IntegrateInputs inputs, ReadInputs(options, registered));
  POWDERD_RETURN_IF_ERROR(CheckMap(options, *inputs.scan));
  const io::Output output{.path = options.output,
                          .overwrite = options.force,
                          .resume = options.resume,
                          .inputs = inputs.files};
  POWDERD_RETURN_IF_ERROR(io::CheckOutput(output));
  for (const std::string& remark : inputs.remarks) Say(remark);
  if (!connection) {
    POWDERD_ASSIGN_OR_RETURN(connection, Connect(options));
  }
  return IntegrateInto(output, connection->client, options, inputs);
}

}  // namespace

ExitCode Integrate(const IntegrateOptions& options) {
  const absl::StatusOr<Outcome> outcome = Run(options);
  if (!outcome.ok()) return Fail(outcome.status());
  if (!outcome->warning.empty()) Say("warning: " + outcome->warning);
  const io::FrameCounts& frames = outcome->frames;
  std::string count = absl::StrCat(frames.total(), frames.total() == 1 ? " frame" : " frames");
  if (frames.good < frames.total()) {
    count = absl::StrFormat("%d of %s (%d failed, %d missing)", frames.good, count, frames.failed,
                            frames.missing);
  }
  const double rate = (frames.good - outcome->resumed.good) / outcome->seconds;
  std::cout << absl::StrFormat("Integrated %s in %.2f s, %.0f frames/s, on %s: %s\n", count,
                               outcome->seconds, rate, io::Printable(outcome->devices),
                               io::Printable(outcome->output));
  return frames.good == frames.total() ? kExitOk : kExitFramesFailed;
}

}  // namespace powderd::cli
