// The values that the options name, looked up in a scan's files: monitors and metadata.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/formats/frame_values.h"
#include "client/formats/scan/scan_reader.h"
#include "client/job/options.h"

namespace powderd::job {

// The product of the monitors by frame number, up to the last that is selected, and NaN for those
// that are not. Empty without any. Adds to the `files` read.
absl::StatusOr<std::vector<double>> ReadMonitor(const Options& options,
                                                const formats::ScanReader& scan,
                                                std::vector<std::string>& files);

// By place in the scan's selection. Each of `words` is as for --keep, and must give numbers.
absl::StatusOr<std::vector<formats::FrameValues>> ReadNumbers(const Options& options,
                                                              const formats::ScanReader& scan,
                                                              const std::vector<std::string>& words,
                                                              std::vector<std::string>& files);

// `values` without the names that the options define.
absl::StatusOr<std::vector<std::string>> ExpandNames(const Options& options,
                                                     const formats::ScanReader& scan,
                                                     const std::vector<std::string>& values);

struct Metadata {
  // By place in the scan's selection. No two have one name.
  std::vector<formats::FrameValues> kept{};
  // These are places in `kept`.
  std::vector<size_t> group_by{};
  std::vector<size_t> map_motors{};  // Those that --map names.
  std::vector<size_t> motors{};  // Those that the scan's files call motors or axes, and that move.
  std::vector<std::string> remarks{};  // For Say.
};

// What --keep, --group-by and --map name, and what is kept unasked.
absl::StatusOr<Metadata> ReadMetadata(const Options& options, const formats::ScanReader& scan,
                                      std::vector<std::string>& files);

// In seconds, by place in the selection. Unless the files say, it is a constant NaN.
formats::FrameValues ReadExposure(const formats::ScanReader& scan);

// Takes a name, a path, FILE::DATASET, a file or a content's name, without braces or slice.
using OperandRewriter = absl::FunctionRef<absl::StatusOr<std::string>(const std::string& operand)>;

// `value` with what `rewrite` makes of each operand that is no number.
absl::StatusOr<std::string> RewriteValue(const Options& options, const std::string& value,
                                         OperandRewriter rewrite);

// The monitors and tables, for `reduction/input`.
void RecordValues(const Options& options,
                  std::vector<std::pair<std::string, formats::Value>>& settings);

}  // namespace powderd::job
