// What earlier runs have left where a text result is to go.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "client/formats/result/output_files.h"
#include "client/formats/result/text_names.h"

namespace powderd::formats {

// Neither has folders, nor the job's inputs. Both may have names that the run itself gives.
struct EarlierFiles {
  // The numbered files and the table that only a run with this output can have written. They would
  // pass for files of this run.
  std::set<std::string> stale{};
  // Of a scan of images: files that may be the results of other images, or anyone's.
  std::set<std::string> others{};
};

absl::StatusOr<EarlierFiles> FindEarlierFiles(const TextNames& names, const InputFiles& inputs);

}  // namespace powderd::formats
