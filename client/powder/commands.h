// The subcommands of `powder`. Each function adds one with its flags.
#pragma once

#include <functional>
#include <span>

#include "absl/status/statusor.h"
#include "client/job/report.h"

namespace CLI {
class App;
}  // namespace CLI

namespace powderd::cli {

struct Command {
  CLI::App* parser = nullptr;
  std::function<absl::StatusOr<job::ExitCode>()> run;  // Called if the user chose it.
};

inline absl::StatusOr<job::ExitCode> OkOr(const absl::Status& status) {
  if (!status.ok()) return status;
  return job::kExitOk;
}

Command AddIntegrateCommand(CLI::App& app);
Command AddInspectCommand(CLI::App& app);
Command AddExportCommand(CLI::App& app);
Command AddBridgeCommand(CLI::App& app);
Command AddStatusCommand(CLI::App& app);
Command AddSimulateCommand(CLI::App& app);
Command AddBenchCommand(CLI::App& app);

// Those of the Python package, with their help. It parses their flags itself.
inline constexpr std::pair<const char*, const char*> kPythonCommands[] = {
    {"plot", "Draw a result file"},
    {"watch", "Show the live pattern of a stream"},
    {"verify", "Compare a few frames of a scan with pyFAI"},
    {"register", "Register any geometry that pyFAI knows"},
};

// Becomes `python -m powderd` with these arguments, or returns why it cannot.
absl::Status RunPython(std::span<char* const> arguments);

}  // namespace powderd::cli
