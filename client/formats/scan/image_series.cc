#include "client/formats/scan/image_series.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <numeric>
#include <optional>
#include <span>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/location.h"
#include "client/formats/unpacked_name.h"

namespace powderd::formats {
namespace {

namespace fs = std::filesystem;

using Names = std::vector<std::string>;

constexpr size_t kMostNamed = 5;
constexpr char kGapWarning[] = "warning: the numbering has a gap, which gets no row, before";
constexpr char kDigits[] = "0123456789";

// By how much one number rises from name to name, if all else in them is the same.
std::optional<uint64_t> StepBetween(const std::string& earlier, const std::string& later) {
  const std::string a = Unpacked(earlier);
  const std::string b = Unpacked(later);
  size_t start = std::ranges::mismatch(a, b).in1 - a.begin();
  while (start > 0 && absl::ascii_isdigit(a[start - 1])) --start;
  const size_t a_end = std::min(a.find_first_not_of(kDigits, start), a.size());
  const size_t b_end = std::min(b.find_first_not_of(kDigits, start), b.size());
  uint64_t from = 0;
  uint64_t to = 0;
  if (a.substr(a_end) != b.substr(b_end) ||
      !absl::SimpleAtoi(a.substr(start, a_end - start), &from) ||
      !absl::SimpleAtoi(b.substr(start, b_end - start), &to) || to <= from) {
    return std::nullopt;
  }
  return to - from;
}

// The links of a series to files elsewhere, or to one file, are meant as its frames.
bool IsAlias(const std::string& file, const Names& files) {
  std::error_code error;
  if (!fs::is_symlink(file, error)) return false;
  const fs::path beside = fs::path(file).replace_filename(fs::canonical(file, error).filename());
  return SeriesOf(beside) != SeriesOf(file) && fs::equivalent(beside, file, error) &&
         std::ranges::binary_search(files, beside.native(), NaturallyBefore);
}

// Whether the names differ only in an ending of letters. MarCCD numbers its files in the ending.
bool DifferInFormat(const fs::path& a, const fs::path& b) {
  const auto is_format = [](const fs::path& path) {
    return path.extension().native().find_first_of(kDigits) == std::string::npos;
  };
  return a.stem() == b.stem() && a.parent_path() == b.parent_path() && is_format(a) && is_format(b);
}

}  // namespace

std::string SeriesOf(const std::string& path) {
  std::string series;
  for (const char c : LastName(Unpacked(path))) {
    if (!absl::ascii_isdigit(c)) {
      series += c;
    } else if (!series.ends_with('*')) {
      series += '*';
    }
  }
  return series;
}

void RemarkOn(const Names& files, const std::string& text, Names& remarks) {
  if (files.empty()) return;
  const size_t named = std::min(files.size(), kMostNamed);
  remarks.push_back(absl::StrCat(text, ": ", absl::StrJoin(std::span(files).first(named), ", ")));
  if (named < files.size())
    absl::StrAppend(&remarks.back(), " and ", files.size() - named, " more");
}

absl::Status DropRepeats(Names& files, Names& remarks) {
  Names repeats;
  std::string last;
  std::string series;
  for (const std::string& file : files) {
    std::string plain = Unpacked(file);
    const std::string before = std::exchange(series, SeriesOf(file));
    if (plain == last || (series != before && IsAlias(file, files))) {
      repeats.push_back(file);
      continue;
    }
    if (DifferInFormat(last, plain)) {
      return absl::InvalidArgumentError(absl::StrCat(
          last, " and ", plain, " are one image in two formats; name only one kind, as with '*",
          fs::path(plain).extension().native(), "*'"));
    }
    last = std::move(plain);
  }
  std::erase_if(files, [&repeats](const std::string& file) {
    return std::ranges::binary_search(repeats, file, NaturallyBefore);
  });
  RemarkOn(repeats, "note: passed over, being a packed copy of another image or a link to it",
           remarks);
  return absl::OkStatus();
}

Names ListSeries(const Names& files) {
  std::map<std::string, uint64_t> counts;
  for (const std::string& file : files) ++counts[SeriesOf(file)];
  Names series;
  for (const auto& [name, count] : counts) series.push_back(absl::StrCat(name, " (", count, ")"));
  return series;
}

Names AfterGaps(const Names& files) {
  uint64_t least = UINT64_MAX;
  uint64_t stride = 0;
  for (size_t i = 1; i < files.size(); ++i) {
    const std::optional<uint64_t> step = StepBetween(files[i - 1], files[i]);
    least = std::min(least, step.value_or(least));
    stride = std::gcd(stride, step.value_or(0));
  }
  // Numbers with no steady stride are times, temperatures or the user's choice.
  Names gaps;
  for (size_t i = 1; i < files.size() && stride == least; ++i) {
    if (StepBetween(files[i - 1], files[i]) > stride) gaps.push_back(files[i]);
  }
  return gaps;
}

void WarnOfOrder(const Names& files, Names& remarks) {
  Names again;
  for (size_t i = 1; i < files.size(); ++i) {
    if (Unpacked(files[i - 1]) == Unpacked(files[i])) again.push_back(files[i]);
  }
  RemarkOn(again, "warning: named again, and so counted again", remarks);
  RemarkOn(AfterGaps(files), kGapWarning, remarks);
}

void AddAbsent(const Names& absent, Names& files, Names& remarks) {
  files.insert(files.end(), absent.begin(), absent.end());
  std::ranges::stable_sort(files, NaturallyBefore);
  std::erase_if(remarks, [](const std::string& line) { return line.starts_with(kGapWarning); });
  RemarkOn(AfterGaps(files), kGapWarning, remarks);
  RemarkOn(absent, "warning: absent, though another detector has that number", remarks);
}

}  // namespace powderd::formats
