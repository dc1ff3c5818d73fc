// What earlier runs have left where a text result is to go.
#pragma once

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "client/formats/result/output_files.h"
#include "client/formats/result/text_names.h"

namespace powderd::formats {

// Neither has folders, nor the job's inputs. Both may have names that the run itself gives.
struct EarlierFiles {
  // The numbered files and the table that a run with this output has written, by their names and
  // their starts. They would pass for files of this run.
  std::set<std::string> stale{};
  // Of a scan of images: files that may be the results of other images, or anyone's.
  std::set<std::string> others{};
};

absl::StatusOr<EarlierFiles> FindEarlierFiles(const TextNames& names, const InputFiles& inputs);

// The table that an earlier run has written. Both are empty if there is none.
struct EarlierTable {
  std::string headings{};  // Without the line break.
  std::string lines{};
};
EarlierTable ReadEarlierTable(const TextNames& names);

// The lines that stay true beside this run, which removes the files `stale`: those of the result
// files that it leaves, and those of other images that had failed.
absl::StatusOr<std::string> LastingLines(const EarlierTable& table, const TextNames& names,
                                         const ResultDescription& description,
                                         const std::set<std::string>& stale);

}  // namespace powderd::formats
