// What the names of image files say about how they belong together. Lists are in natural order.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace powderd::formats {

// Without ".gz" or ".bz2".
std::string Unpacked(const std::string& path);

// Adds `text` and the first few of `files`, if there are any.
void RemarkOn(const std::vector<std::string>& files, const std::string& text,
              std::vector<std::string>& remarks);

// Drops the packed copies of an image, and a link such as latest.tif. Refuses an image in two
// formats, of which either could be the processed one.
absl::Status DropRepeats(std::vector<std::string>& files, std::vector<std::string>& remarks);

// Says so if names differ in more than their numbers.
void NoteSeries(const std::string& folder, const std::vector<std::string>& files,
                std::vector<std::string>& remarks);

// Of gaps in the numbering, and of an image that is there twice.
void WarnOfOrder(const std::vector<std::string>& files, std::vector<std::string>& remarks);

}  // namespace powderd::formats
