#include "client/formats/location.h"

#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

// Takes the digits from the start of `text`, and returns them without leading zeros.
std::string_view TakeNumber(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

// Whether there is a file of that name, or one for which each `?` in it stands for a letter.
bool NamesAFile(const std::string& name) {
  struct stat info = {};
  if (stat(name.c_str(), &info) == 0) return true;
  if (!absl::StrContains(name, '?')) return false;
  glob_t found = {};
  const bool matches = glob(name.c_str(), GLOB_NOSORT, nullptr, &found) == 0;
  globfree(&found);
  return matches;
}

// Whether `name` can end where a URL's dataset starts. A folder in a pattern seldom has a dot.
bool MayBeFile(const std::string& name) {
  struct stat info = {};
  if (stat(name.c_str(), &info) == 0) return S_ISREG(info.st_mode);
  return absl::StrContains(LastName(name), '.');
}

bool HasKey(std::string_view query) {
  return query.starts_with("path=") || query.starts_with("slice=");
}

std::string Unescaped(const std::string& text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '%' && i + 2 < text.size() && absl::ascii_isxdigit(text[i + 1]) &&
        absl::ascii_isxdigit(text[i + 2])) {
      plain += static_cast<char>(std::stoi(text.substr(i + 1, 2), nullptr, 16));
      i += 2;
    } else {
      plain += text[i] == '+' ? ' ' : text[i];
    }
  }
  return plain;
}

// DATASET[SLICE]. Any other key becomes part of the dataset, so that it is not overlooked.
std::string DatasetOf(const std::string& query) {
  std::string path;
  std::string slice;
  for (const std::string& part : std::vector<std::string>(absl::StrSplit(query, '&'))) {
    if (part.starts_with("slice=")) {
      slice = "[" + Unescaped(part.substr(part.find('=') + 1)) + "]";
    } else if (path.empty()) {
      path = Unescaped(HasKey(part) ? part.substr(part.find('=') + 1) : part);
    } else {
      path += "&" + part;
    }
  }
  return path + slice;
}

// FILE::DATASET, where the colons of a slice at the end do not count.
std::optional<Location> SplitAtColons(const std::string& text) {
  const size_t slice = text.ends_with(']') ? text.rfind('[') : std::string::npos;
  const size_t at = text.rfind("::", slice);
  if (at == std::string::npos) return std::nullopt;
  const std::string rest = text.substr(at + 2);
  return Location{.file = text.substr(0, at), .dataset = HasKey(rest) ? DatasetOf(rest) : rest};
}

// FILE?QUERY, FILE::QUERY or FILE://DATASET.
std::optional<Location> SplitUrl(const std::string& text, bool has_scheme) {
  for (size_t at = text.find_first_of("?:"); at != std::string::npos;
       at = text.find_first_of("?:", at + 1)) {
    const std::string file = text.substr(0, at);
    const std::string rest = text.substr(at + 1);
    if (text[at] == '?') {
      const bool is_path = has_scheme || (rest.starts_with('/') && MayBeFile(file)) ||
                           (!rest.empty() && NamesAFile(file) && MayBeFile(file));
      if (HasKey(rest) || is_path) return Location{file, DatasetOf(rest)};
    } else if (rest.starts_with(':') && HasKey(rest.substr(1))) {
      return Location{file, DatasetOf(rest.substr(1))};
    } else if (rest.starts_with("//") && !file.ends_with(':') && MayBeFile(file)) {
      return Location{file, rest.substr(1)};
    }
  }
  return std::nullopt;
}

}  // namespace

bool IsNumbered(std::string_view name, std::string_view prefix) {
  return name.size() > prefix.size() && name.starts_with(prefix) &&
         std::ranges::all_of(name.substr(prefix.size()), absl::ascii_isdigit);
}

bool NaturallyBefore(const std::string& a, const std::string& b) {
  std::string_view left = a;
  std::string_view right = b;
  while (!left.empty() && !right.empty()) {
    if (absl::ascii_isdigit(left[0]) && absl::ascii_isdigit(right[0])) {
      const std::string_view x = TakeNumber(left);
      const std::string_view y = TakeNumber(right);
      if (x != y) return x.size() != y.size() ? x.size() < y.size() : x < y;
    } else {
      if (left[0] != right[0]) return left < right;
      left.remove_prefix(1);
      right.remove_prefix(1);
    }
  }
  return left.empty() && right.empty() ? a < b : left.empty();
}

Location Location::Parse(const std::string& text) {
  if (NamesAFile(text)) return {.file = text};
  if (const auto split = SplitAtColons(text); split && NamesAFile(split->file)) return *split;
  std::string rest = text;
  for (const std::string_view scheme : {"silx://", "silx:", "fabio://", "fabio:"}) {
    if (rest == text && text.starts_with(scheme)) rest.erase(0, scheme.size());
  }
  if (const std::optional<Location> url = SplitUrl(rest, rest != text)) return *url;
  return SplitAtColons(rest).value_or(Location{.file = rest});
}

absl::Status FileError(const std::string& path) { return absl::ErrnoToStatus(errno, path); }

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit) {
  if (path.empty()) return absl::InvalidArgumentError("a file name is empty");
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return FileError(path);
  if (S_ISDIR(info.st_mode)) return absl::InvalidArgumentError(path + " is a directory");
  if (!S_ISREG(info.st_mode)) return absl::InvalidArgumentError(path + " is not a regular file");
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (file == nullptr) return FileError(path);
  std::string content(std::min<size_t>(info.st_size, limit), '\0');
  content.resize(std::fread(content.data(), 1, content.size(), file.get()));
  if (std::ferror(file.get()) != 0) return FileError(path);
  return content;
}

absl::StatusOr<std::string> ReadPoni(const std::string& path) {
  constexpr size_t kMaxBytes = size_t{1} << 20;
  POWDERD_ASSIGN_OR_RETURN(std::string text, ReadFile(path, kMaxBytes + 1));
  if (text.starts_with("\x89HDF")) {
    return absl::InvalidArgumentError(
        path +
        " is an HDF5 file, and no PONI; give a PONI that names this detector file, in a line "
        "such as \"Detector: FILE.h5\"");
  }
  if (text.size() > kMaxBytes) {
    return absl::InvalidArgumentError(path + " is larger than 1 MiB, so it is no PONI file");
  }
  return text;
}

}  // namespace powderd::formats
