// What the subcommands of `powder` share.
#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace CLI {
class App;
}  // namespace CLI

namespace powderd::cli {

enum ExitCode : int {
  kExitOk = 0,
  kExitFailure = 1,
  kExitUsage = 2,
  kExitFramesFailed = 3,  // The job is done, but some frames failed or are missing.
};

// A subcommand. A function `Command AddXCommand(CLI::App& app)` adds it with its flags, and main()
// calls `run` if the user chose it.
struct Command {
  CLI::App* parser = nullptr;
  std::function<ExitCode()> run;
};

// Wrong usage that shows only after the flags are parsed.
absl::Status UsageError(const std::string& message);

// Prints "powder: " and the message to stderr, as one line that is io::Printable. So a message may
// quote any text.
void Say(absl::string_view message);

// Says the error. Returns kExitUsage for a UsageError, and otherwise kExitFailure.
ExitCode Fail(const absl::Status& status);

// A check for CLI11, which would read 0100 as 64. Returns what is wrong, or nothing.
std::string RefuseLeadingZero(const std::string& number);

}  // namespace powderd::cli
