// The one list of options. The flags, Python's keywords, docs/options.md, a result's record in
// `reduction/input` and the check of --resume all follow from it.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "client/job/option_fields.h"
#include "client/job/options.h"

namespace powderd::job {

// A command takes whole groups. Those up to kAnalysis decide the numbers, and are recorded.
enum class Group : uint8_t {
  kScan,
  kValues,
  kSeveral,
  kGeometry,
  kPixels,
  kResults,
  kSpots,
  kAnalysis,
  kOutput,
  kDaemon,
  kAccess
};

const char* HeadingOf(Group group);

struct Option {
  std::string name;  // Python's keyword.
  Field field;
  const char* help = "";
  const char* needs = nullptr;  // The names of other options.
  const char* excludes = nullptr;
  bool recorded = true;  // False if the result has it in another form, such as what it came to.
  Group group = Group::kScan;

  // "--radial-range"; "--no-solid-angle" for a switch that is on by default; "scan" for the scan.
  std::string Flag() const;
  // Parses the words that follow the flag, or "true" or "false" for a switch. Fails with a
  // UsageError. `options` is the table's.
  absl::Status Set(Words words, Options& options) const;
};

// Its fields point into `options`, whose values are the defaults that it shows.
std::vector<Option> OptionTable(Options& options);

// Refuses an option that is given without one that it needs, or with one that it excludes.
absl::Status CheckCombination(const Options& options);

std::vector<std::pair<std::string, formats::Value>> Record(Options options);

}  // namespace powderd::job
