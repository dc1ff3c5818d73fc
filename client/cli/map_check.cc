#include "client/cli/map_check.h"

#include "absl/strings/str_cat.h"
#include "client/cli/command.h"

namespace powderd::cli {

absl::Status CheckMap(const IntegrateOptions& options, const io::ScanReader& scan) {
  const uint32_t merge = options.stream.merge;
  const uint64_t rows = io::ResultDescription{.frames = scan.frames(), .merge = merge}.rows();
  if (!options.map || options.map->rows * options.map->columns == rows) return absl::OkStatus();
  return UsageError(
      absl::StrCat("--map ", options.map->rows, " ", options.map->columns, " has ",
                   options.map->rows * options.map->columns, " points, but the scan has ", rows,
                   merge > 1 ? " groups of frames" : " frames", "; --frames selects a part of it"));
}

}  // namespace powderd::cli
