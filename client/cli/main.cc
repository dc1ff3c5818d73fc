// `powder`, the command-line client.
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <string>
#include <vector>

#include "client/bench/commands.h"
#include "client/bridge/command.h"
#include "client/cli/command.h"
#include "client/cli/integrate_command.h"
#include "client/cli/interrupt.h"
#include "client/cli/status_command.h"
#include "client/io/printable.h"
#include "kernels/base/address_space.h"
#include "kernels/base/version.h"

#if __has_include("absl/log/initialize.h")
#include "absl/log/initialize.h"
#endif

namespace powderd::cli {
namespace {

// Until Abseil's log is initialized, it prints all of gRPC's remarks. After that it prints errors.
void QuietenLibraries() {
#if __has_include("absl/log/initialize.h")
  if (std::getenv("GRPC_VERBOSITY") == nullptr && std::getenv("GRPC_TRACE") == nullptr) {
    absl::InitializeLog();
  }
#endif
}

ExitCode Run(int argc, char** argv) {
  CLI::App app("Turns detector frames into powder patterns.", "powder");
  app.set_version_flag("--version", std::string("powder ") + Version());
  app.require_subcommand(1);
  // A wildcard puts anyone's file names among the arguments.
  app.failure_message([](const CLI::App* /*app*/, const CLI::Error& error) {
    return io::Printable(error.what()) + "\nRun with --help for more information.\n";
  });
  const std::vector<Command> commands = {
      AddIntegrateCommand(app),       bridge::AddBridgeCommand(app), AddStatusCommand(app),
      bench::AddSimulateCommand(app), bench::AddBenchCommand(app),
  };
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitOk : kExitUsage;
  }
  for (const Command& command : commands) {
    if (command.parser->parsed()) return command.run();
  }
  return kExitUsage;
}

}  // namespace
}  // namespace powderd::cli

int main(int argc, char** argv) {
  try {
    // A closed pipe or a file-size limit is then a failed write, after which files are tidied up.
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    // Or glibc returns gRPC's buffers to the kernel after each message, and faults them in again.
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
    powderd::SaveAddressSpaceIfShort();
    powderd::cli::QuietenLibraries();
    powderd::cli::WatchForInterrupts();
    return powderd::cli::Run(argc, argv);
  } catch (const std::exception& error) {
    return powderd::cli::Fail(absl::InternalError(error.what()));
  }
}
