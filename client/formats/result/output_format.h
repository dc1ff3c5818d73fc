// The formats of results, which the ending of a name chooses.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace powderd::formats {

// All but NeXus make a file of each pattern, and count as text.
enum class OutputFormat : uint8_t { kNexus, kXy, kXye, kQye, kDat, kChi, kFxye, kCsv, kCanSas };

enum class Errors : uint8_t { kNone, kOptional, kRequired };

// What becomes of a measured bin that the format's readers would take amiss.
enum class Bins : uint8_t {
  kAll,
  // GSAS-II reads no further than an intensity that is not positive, and weighs by 1 / sigma^2.
  kPositive,
  // A bin without a count is a measurement, but no exact one: it gets the sigma of one count.
  kNeverExact,
};

enum class Header : uint8_t { kNone, kComments, kCommentsIfAsked, kFit2d, kGsas, kHeadings };

struct TextFormat {
  OutputFormat format;
  std::string_view ending;
  std::string_view unit;  // What other programs assume. Empty if they disagree.
  bool any_unit;          // The file names its unit, so the user may choose another.
  Errors errors;
  Bins bins;
  Header header;
};

// Null for NeXus.
const TextFormat* FindTextFormat(const std::string& path);

// By the name's ending, in any letter case. Whatever is not text is NeXus.
OutputFormat FormatOf(const std::string& path);

// Fails, listing the known endings, if the name has another. It need not have one.
absl::Status CheckEnding(const std::string& path);

// Fails, naming endings that do, unless the name's format can have a column for each sector.
absl::Status CheckTakesSectors(const std::string& path);

// The only unit of a file in this format. Empty if the file may have any.
std::string UnitOf(OutputFormat format);

// Fails, naming an ending that fits, if the name's format is for another unit.
absl::Status CheckUnit(const std::string& path, const std::string& unit);

// The unit for a text file whose user has `chosen` one, or none. Fails if the choice does not fit
// the format, or if no default is safe.
absl::StatusOr<std::string> TextUnit(const std::string& path, const std::string& chosen);

}  // namespace powderd::formats
