// `powder`, the command-line client.
#include <malloc.h>
#include <sched.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "client/job/interrupt.h"
#include "client/job/terminal.h"
#include "client/powder/commands.h"
#include "kernels/base/address_space.h"
#include "kernels/base/version.h"

#if __has_include("absl/log/initialize.h")
#include "absl/log/initialize.h"
#endif

namespace powderd::cli {
namespace {

// muparser brings OpenMP, which as it loads ties the process to one core if OMP_PROC_BIND is set,
// as it is on many clusters. The cores are noted before any library starts, and given back in
// main().
cpu_set_t cores_at_start;
void NoteCores() { sched_getaffinity(0, sizeof(cores_at_start), &cores_at_start); }
[[gnu::used, gnu::section(".preinit_array")]] constexpr void (*kNoteCores)() = NoteCores;

// Until Abseil's log is initialized, it prints all of gRPC's remarks. After that it prints errors.
void QuietenLibraries() {
#if __has_include("absl/log/initialize.h")
  if (std::getenv("GRPC_VERBOSITY") == nullptr && std::getenv("GRPC_TRACE") == nullptr) {
    absl::InitializeLog();
  }
#endif
}

job::ExitCode Fail(const absl::Status& status) {
  SayOnStderr(std::string(status.message()));
  std::cerr << formats::LinesOf(status);
  return job::IsUsageError(status) ? job::kExitUsage : job::kExitFailure;
}

void SetUpProcess() {
  // A closed pipe or a file-size limit is then a failed write, after which files are tidied up.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Or glibc returns gRPC's buffers to the kernel after each message, and faults them in again.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  SaveAddressSpaceIfShort();
  QuietenLibraries();
  job::WatchForInterrupts();
}

absl::StatusOr<job::ExitCode> Run(int argc, char** argv) {
  sched_setaffinity(0, sizeof(cores_at_start), &cores_at_start);
  for (const auto& [name, help] : kPythonCommands) {
    if (argc > 1 && std::string_view(argv[1]) == name) return RunPython({argv + 1, argv + argc});
  }
  SetUpProcess();
  CLI::App app("Turns detector frames into powder patterns.", "powder");
  app.set_version_flag("--version", std::string("powder ") + Version());
  app.require_subcommand(1);
  // A wildcard puts anyone's file names among the arguments.
  app.failure_message([](const CLI::App* /*app*/, const CLI::Error& error) {
    return formats::Printable(error.what()) + "\nRun with --help for more information.\n";
  });
  const std::vector<Command> commands = {
      AddIntegrateCommand(app), AddInspectCommand(app), AddExportCommand(app),
      AddBridgeCommand(app),    AddStatusCommand(app),  AddSimulateCommand(app),
      AddBenchCommand(app),
  };
  for (const auto& [name, help] : kPythonCommands) app.add_subcommand(name, help);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? job::kExitOk : job::kExitUsage;
  }
  for (const Command& command : commands) {
    if (command.parser->parsed()) return command.run();
  }
  return job::kExitUsage;
}

}  // namespace
}  // namespace powderd::cli

int main(int argc, char** argv) {
  try {
    const absl::StatusOr<powderd::job::ExitCode> code = powderd::cli::Run(argc, argv);
    return code.ok() ? *code : powderd::cli::Fail(code.status());
  } catch (const std::exception& error) {
    return powderd::cli::Fail(absl::InternalError(error.what()));
  }
}
