#include "client/cli/command.h"

#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "client/io/printable.h"

namespace powderd::cli {
namespace {

constexpr char kUsageMark[] = "powderd/usage";

}  // namespace

absl::Status UsageError(const std::string& message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kUsageMark, absl::Cord());
  return status;
}

void Say(absl::string_view message) { std::cerr << "powder: " + io::Printable(message) + '\n'; }

ExitCode Fail(const absl::Status& status) {
  Say(status.message());
  std::cerr << io::LinesOf(status);
  return status.GetPayload(kUsageMark) ? kExitUsage : kExitFailure;
}

std::string RefuseLeadingZero(const std::string& number) {
  const size_t first = number.find_first_not_of(" \t+-");
  const bool padded =
      first != std::string::npos && number[first] == '0' && absl::ascii_isdigit(number[first + 1]);
  return padded ? "write " + number + " without leading zeros" : "";
}

}  // namespace powderd::cli
