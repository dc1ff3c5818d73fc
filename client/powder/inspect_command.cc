#include <CLI/CLI.hpp>
#include <cstdio>
#include <memory>

#include "client/job/inspection.h"
#include "client/powder/option_flags.h"
#include "kernels/base/status_macros.h"

namespace powderd::cli {

Command AddInspectCommand(CLI::App& app) {
  const auto options = std::make_shared<job::Options>();
  CLI::App& parser =
      *app.add_subcommand("inspect", "List a scan's frames and values, and its invalid pixels");
  AddOptions(parser, *options, {job::Group::kScan, job::Group::kPixels},
             {"table", "poni", "mask", "orientation"});
  parser.get_option("scan")->required();
  const auto run = [options]() -> absl::StatusOr<job::ExitCode> {
    POWDERD_RETURN_IF_ERROR(job::CheckCombination(*options));
    POWDERD_ASSIGN_OR_RETURN(const job::Inspection inspection, job::Inspect(*options));
    std::fputs(job::Format(inspection).c_str(), stdout);
    return job::kExitOk;
  };
  return {&parser, run};
}

}  // namespace powderd::cli
