#include "client/formats/result/output_format.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace powderd::formats {
namespace {

using enum OutputFormat;

constexpr const char* kNexusEndings[] = {".h5", ".hdf5", ".hdf", ".nxs", ".nx", ".nx5", ".nexus"};

constexpr TextFormat kTextFormats[] = {
    {kXy, ".xy", "2th_deg", false, Errors::kNone, Bins::kAll, Header::kNone},
    {kXye, ".xye", "2th_deg", false, Errors::kRequired, Bins::kPositive, Header::kCommentsIfAsked},
    {kQye, ".qye", "q_A^-1", false, Errors::kRequired, Bins::kPositive, Header::kComments},
    {kDat, ".dat", "", true, Errors::kOptional, Bins::kNeverExact, Header::kComments},
    {kChi, ".chi", "2th_deg", false, Errors::kNone, Bins::kPositive, Header::kFit2d},
    {kFxye, ".fxye", "2th_deg", false, Errors::kRequired, Bins::kAll, Header::kGsas},
    {kCsv, ".csv", "2th_deg", true, Errors::kOptional, Bins::kAll, Header::kHeadings},
    {kCanSas, ".cansas.h5", "q_A^-1", false, Errors::kOptional, Bins::kNeverExact, Header::kNone},
};

}  // namespace

const TextFormat* FindTextFormat(const std::string& path) {
  for (const TextFormat& format : kTextFormats) {
    if (absl::EndsWithIgnoreCase(path, std::string(format.ending))) return &format;
  }
  return nullptr;
}

OutputFormat FormatOf(const std::string& path) {
  const TextFormat* const text = FindTextFormat(path);
  return text != nullptr ? text->format : kNexus;
}

absl::Status CheckEnding(const std::string& path) {
  const auto fits = [&path](const char* ending) { return absl::EndsWithIgnoreCase(path, ending); };
  if (FindTextFormat(path) != nullptr || std::ranges::any_of(kNexusEndings, fits) ||
      !std::filesystem::path(path).has_extension()) {
    return absl::OkStatus();
  }
  std::string message =
      absl::StrCat(path, " has an unknown ending; those for NeXus are ",
                   absl::StrJoin(kNexusEndings, " "), ", and those for a file of each pattern");
  for (const TextFormat& format : kTextFormats) message.append(" ").append(format.ending);
  return absl::InvalidArgumentError(message);
}

absl::Status CheckTakesSectors(const std::string& path) {
  constexpr OutputFormat kWithColumns[] = {kNexus, kXy, kXye, kDat, kCsv};
  if (std::ranges::count(kWithColumns, FormatOf(path)) > 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      path, " holds one pattern; name a .dat, .csv, .xy or .xye file for a column of each sector, ",
      "or integrate each with --azimuth-range"));
}

std::string UnitOf(OutputFormat format) {
  for (const TextFormat& text : kTextFormats) {
    if (text.format == format && !text.any_unit) return std::string(text.unit);
  }
  return "";
}

absl::Status CheckUnit(const std::string& path, const std::string& unit) {
  const OutputFormat format = FormatOf(path);
  const std::string assumed = UnitOf(format);
  // NXcanSAS names its unit, so no reader is misled when the writer converts that.
  if (assumed.empty() || assumed == unit || (format == kCanSas && unit == "q_nm^-1")) {
    return absl::OkStatus();
  }
  const char* ending = unit == UnitOf(kQye) ? ".qye" : unit == UnitOf(kXye) ? ".xye" : ".dat";
  return absl::InvalidArgumentError(
      absl::StrCat("other programs take the axis of ", path, " for ", assumed, ", but it is ",
                   unit.empty() ? "without a unit" : unit, "; name a ", ending, " file"));
}

absl::StatusOr<std::string> TextUnit(const std::string& path, const std::string& chosen) {
  std::string assumed(FindTextFormat(path)->unit);
  if (chosen.empty()) {
    if (!assumed.empty()) return assumed;
    return absl::FailedPreconditionError(
        "a .dat file needs --unit: SasView takes its axis for q_A^-1, and GSAS-II for 2th_deg");
  }
  const absl::Status status = CheckUnit(path, chosen);
  if (status.ok()) return chosen;
  return absl::InvalidArgumentError(absl::StrCat(status.message(), ", or give --unit ", assumed));
}

}  // namespace powderd::formats
