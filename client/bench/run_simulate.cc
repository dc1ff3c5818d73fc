#include "client/bench/run_simulate.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/bench/simulator.h"
#include "client/formats/dectris/player.h"
#include "client/formats/image/image_reader.h"
#include "client/formats/location.h"
#include "client/formats/printable.h"
#include "client/formats/result/output_files.h"
#include "client/formats/scan/scan_writer.h"
#include "client/job/interrupt.h"
#include "kernels/base/parallel.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/poni.h"

namespace powderd::bench {
namespace {

struct Output {
  std::string path;
  // Writes the file at a temporary path, and returns a few words about its content.
  std::function<absl::StatusOr<std::string>(const std::string&)> write;
};

absl::StatusOr<std::string> WritePoni(const std::string& path) {
  std::ofstream file(path);
  file << StandardPoni();
  file.close();
  if (!file) return formats::FileError("writing failed");
  return "the geometry";
}

absl::StatusOr<std::string> WriteFrames(const std::string& path, const Simulator& simulator,
                                        const StandardScan& scan, const SimulateOptions& options) {
  const uint64_t distinct = std::min(options.distinct, options.frames);
  // Frames that are not needed again are made a few at a time.
  const uint64_t step = distinct < options.frames ? distinct : uint64_t{8} * UsableCores();
  std::vector<client::SharedBytes> held;
  uint64_t bytes = 0;
  const auto chunk = [&](uint64_t frame) {
    if (frame < distinct && frame % step == 0) {
      held = simulator.Frames(scan, options.seed, frame, std::min(step, distinct - frame));
    }
    bytes += held[frame % step].bytes.size();
    return held[frame % step];
  };
  const client::Shape shape = simulator.mask().shape;
  POWDERD_RETURN_IF_ERROR(
      formats::WriteScan(path, {options.frames, shape, scan.pixel_type}, chunk));
  return absl::StrFormat(
      "%d frame%s of %s, %.0f kB each%s", options.frames, options.frames == 1 ? "" : "s",
      shape.ToString(), static_cast<double>(bytes) / 1e3 / static_cast<double>(options.frames),
      distinct < options.frames ? absl::StrCat(" (", distinct, " distinct, repeated)") : "");
}

std::vector<Output> Outputs(const Simulator& simulator, const SimulateOptions& options) {
  const std::filesystem::path folder = options.folder;
  std::vector<Output> outputs;
  // The scans share these two, so that one scan can be added to a folder that has another.
  const std::string poni = folder / "calib.poni";
  if (formats::ReadPoni(poni).value_or("") != StandardPoni()) outputs.push_back({poni, WritePoni});
  const std::string mask = folder / "mask.h5";
  const auto old_mask =
      formats::ReadMask({.file = mask}, {.pixels = simulator.mask().shape.pixels()});
  if (!old_mask.ok() || old_mask->shape != simulator.mask().shape ||
      old_mask->pixels != simulator.mask().pixels) {
    outputs.push_back({mask, [&](const std::string& path) -> absl::StatusOr<std::string> {
                         POWDERD_RETURN_IF_ERROR(formats::WriteMask(path, simulator.mask()));
                         return "the module gaps";
                       }});
  }
  if (!options.stream.empty()) return outputs;
  for (const StandardScan& scan : SelectScans(options.scans, options.spots)) {
    outputs.push_back({folder / absl::StrCat(scan.name, ".h5"), [&, scan](const std::string& path) {
                         return WriteFrames(path, simulator, scan, options);
                       }});
  }
  return outputs;
}

absl::Status WriteFiles(const Simulator& simulator, const SimulateOptions& options) {
  std::error_code error;
  std::filesystem::create_directories(options.folder, error);
  if (error) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot create the folder '", options.folder, "': ", error.message()));
  }
  const std::vector<Output> outputs = Outputs(simulator, options);

  // A file that is in the way stops the command before it has written anything.
  std::vector<std::unique_ptr<formats::PendingFile>> files;
  for (const Output& output : outputs) {
    POWDERD_ASSIGN_OR_RETURN(files.emplace_back(),
                             formats::PendingFile::Create(output.path, options.force));
  }
  const job::OnInterrupt cleanup([&files] {
    for (const auto& file : files) file->Discard();
  });
  for (size_t i = 0; i < outputs.size(); ++i) {
    const absl::StatusOr<std::string> summary = outputs[i].write(files[i]->temporary_path());
    POWDERD_RETURN_IF_ERROR(Annotate(summary.status(), "cannot write " + outputs[i].path));
    POWDERD_RETURN_IF_ERROR(files[i]->Commit());
    absl::PrintF("Wrote %s: %s\n", formats::Printable(outputs[i].path), *summary);
  }
  return absl::OkStatus();
}

absl::Status PlayDetector(const Simulator& simulator, const SimulateOptions& options) {
  constexpr double kPixelSize = 75e-6;
  const StandardScan scan =
      SelectScans({options.scans.empty() ? "sparse_gaps" : options.scans.front()}, options.spots)
          .front();
  std::vector<std::string> warnings;
  POWDERD_ASSIGN_OR_RETURN(const Poni poni, ParsePoni(StandardPoni(), warnings));
  return dectris::Play(
      {.description = "Dectris EIGER2 CdTe 4M",
       .gaps = simulator.mask(),
       .pixel_type = scan.pixel_type,
       .pixel_size = kPixelSize,
       .wavelength = *poni.wavelength,
       .distance = poni.distance,
       .beam_x = poni.poni2 / kPixelSize,
       .beam_y = poni.poni1 / kPixelSize,
       .frame_seconds = 1 / options.rate,
       .frames = options.frames,
       .chunks =
           simulator.Frames(scan, options.seed, 0, std::min(options.distinct, options.frames))},
      {.endpoint = options.stream, .version = options.stream_version, .series = options.series});
}

}  // namespace

absl::Status RunSimulate(const SimulateOptions& options) {
  POWDERD_ASSIGN_OR_RETURN(const Simulator simulator, Simulator::Create());
  if (!options.folder.empty()) POWDERD_RETURN_IF_ERROR(WriteFiles(simulator, options));
  return options.stream.empty() ? absl::OkStatus() : PlayDetector(simulator, options);
}

}  // namespace powderd::bench
