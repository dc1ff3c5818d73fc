// What the names of image files say about how they belong together. Lists are in natural order.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace powderd::formats {

// "run_*_*.tif" for "a/run_2_17.tif.gz".
std::string SeriesOf(const std::string& path);

// Those that follow a gap in the numbering.
std::vector<std::string> AfterGaps(const std::vector<std::string>& files);

// Adds `text` and the first few of `files`, if there are any.
void RemarkOn(const std::vector<std::string>& files, const std::string& text,
              std::vector<std::string>& remarks);

// Drops the packed copies of an image, and a link such as latest.tif. Refuses an image in two
// formats, of which either could be the processed one.
absl::Status DropRepeats(std::vector<std::string>& files, std::vector<std::string>& remarks);

// Each series among them, with its number of files.
std::vector<std::string> ListSeries(const std::vector<std::string>& files);

// Of gaps in the numbering, and of an image that is there twice.
void WarnOfOrder(const std::vector<std::string>& files, std::vector<std::string>& remarks);

// Puts the `absent` names among the `files`, and takes back the warning of their gaps.
void AddAbsent(const std::vector<std::string>& absent, std::vector<std::string>& files,
               std::vector<std::string>& remarks);

}  // namespace powderd::formats
