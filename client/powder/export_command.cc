#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/formats/result/result_writer.h"
#include "client/formats/result/stored_result.h"
#include "client/job/interrupt.h"
#include "client/job/terminal.h"
#include "client/powder/commands.h"
#include "kernels/base/status_macros.h"

namespace powderd::cli {
namespace {

struct ExportFlags {
  std::string result;
  std::string entry;
  std::string frames = ":";
  formats::Output output{.resumable = false};
};

absl::Status AsUsage(const absl::Status& status) {
  return status.ok() ? status : job::UsageError(status.message());
}

absl::Status Check(const formats::Output& output) {
  POWDERD_RETURN_IF_ERROR(formats::CheckEnding(output.path));
  if (formats::FormatOf(output.path) != formats::OutputFormat::kNexus) return absl::OkStatus();
  return absl::InvalidArgumentError(
      output.path + " would be a NeXus result again; name an ending that --help lists");
}

// Returns how many rows are good.
absl::StatusOr<uint64_t> Copy(formats::StoredResult& result, formats::ResultWriter& writer) {
  const job::OnInterrupt tidy([&writer] { writer.Suspend(); });
  uint64_t good = 0;
  while (true) {
    POWDERD_ASSIGN_OR_RETURN(formats::RowBatch batch, result.Next());
    if (batch.results.rows.empty()) break;
    good +=
        std::ranges::count(batch.results.rows, client::FrameStatus::kGood, &client::Row::status);
    POWDERD_RETURN_IF_ERROR(writer.Append(std::move(batch)));
  }
  POWDERD_RETURN_IF_ERROR(writer.Commit());
  return good;
}

absl::StatusOr<job::ExitCode> Export(ExportFlags& flags) {
  formats::Output& output = flags.output;
  POWDERD_RETURN_IF_ERROR(AsUsage(Check(output)));
  const absl::StatusOr<formats::FrameRange> frames = formats::FrameRange::Parse(flags.frames);
  POWDERD_RETURN_IF_ERROR(AsUsage(Annotate(frames.status(), "--frames")));
  POWDERD_ASSIGN_OR_RETURN(const auto stored,
                           formats::StoredResult::Open(flags.result, flags.entry, *frames));
  formats::StoredResult& result = *stored;
  const formats::ResultDescription& description = result.description();
  // The unit that a result has by default is nobody's choice.
  const formats::TextFormat& format = *formats::FindTextFormat(output.path);
  const std::string& own = description.geometries[0].radial.unit;
  if (!output.unit.empty() || !format.any_unit || own == client::PoniSource().unit) {
    const absl::StatusOr<std::string> unit = formats::TextUnit(output.path, output.unit);
    POWDERD_RETURN_IF_ERROR(AsUsage(unit.status()));
    output.unit = *unit;
  }
  output.inputs = result.inputs();
  POWDERD_ASSIGN_OR_RETURN(const std::unique_ptr<formats::ResultWriter> writer,
                           formats::ResultWriter::Open(output, description));
  POWDERD_ASSIGN_OR_RETURN(const uint64_t good, Copy(result, *writer));

  if (format.errors == formats::Errors::kOptional &&
      std::ranges::count(description.outputs, client::Quantity::kSigma) == 0) {
    Note("there is no sigma, since ", flags.result, " was integrated without --error-model");
  }
  if (!writer->warning().empty()) Warn(writer->warning());
  const uint64_t rows = description.rows();
  Print(stdout, "Exported ", good < rows ? absl::StrCat(good, " of ") : "", rows,
        rows == 1 ? " row: " : " rows: ", writer->name());
  return good == rows ? job::kExitOk : job::kExitFramesFailed;
}

}  // namespace

Command AddExportCommand(CLI::App& app) {
  const auto flags = std::make_shared<ExportFlags>();
  CLI::App& parser =
      *app.add_subcommand("export", "Write a NeXus result as text or NXcanSAS files");
  parser.add_option("result", flags->result, "A finished result")->type_name("FILE")->required();
  parser
      .add_option("-o,--output", flags->output.path,
                  "NAME.xy, .xye, .qye, .dat, .chi, .fxye, .csv or .cansas.h5 makes a file of each "
                  "pattern")
      ->option_text("FILE")
      ->required();
  parser.add_option("--frames", flags->frames, "Only the rows that start at these frames")
      ->option_text("START:STOP:STEP");
  parser.add_option("--entry", flags->entry, "One of several results. Default: the first 1-D one")
      ->option_text("NAME");
  parser.add_option("--unit", flags->output.unit, "Radial unit of .dat and .csv, by pyFAI's name")
      ->option_text("UNIT");
  parser.add_flag("--force", flags->output.overwrite, "Replace the files if they exist");
  parser.footer("Exit codes: 0 all good, 1 failure, 2 usage, 3 some rows had failed.");
  return {&parser, [flags] { return Export(*flags); }};
}

}  // namespace powderd::cli
