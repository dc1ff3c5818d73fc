#include "client/formats/scan/file_choice.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <iterator>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/formats/scan/image_series.h"
#include "client/formats/scan/scan_choice.h"
#include "client/formats/unpacked_name.h"

namespace powderd::formats {
namespace {

namespace fs = std::filesystem;

using Names = std::vector<std::string>;
using Test = absl::FunctionRef<bool(const std::string&)>;

constexpr char kGiven[] = "note: passed over, being given as another input";
constexpr std::string_view kCorrectionWords[] = {
    "mask", "masks", "dark", "darks", "darkcurrent", "flat", "flats", "flatfield", "flatfields"};

// Of the files of a folder or a pattern, only those with the first of these are frames.
enum class Role : uint8_t { kFrame, kEndsAsCorrection, kCorrection, kMask };

struct Naming {
  Role role = Role::kFrame;
  std::string_view word{};  // The one of kCorrectionWords that gives the role.
};

std::string Stem(const std::string& path) { return fs::path(Unpacked(path)).stem(); }

// By the letters of the name, without its numbers and separators.
Naming NamingOf(const std::string& path) {
  std::string name = absl::AsciiStrToLower(Stem(path));
  if (name.ends_with("_master")) name.resize(name.rfind('_'));
  const auto is_letter = [](char c) { return absl::ascii_isalpha(c) || !absl::ascii_isascii(c); };
  std::string ending;
  for (size_t i = name.size(); i-- > 0;) {
    if (!is_letter(name[i])) continue;
    ending.insert(0, 1, name[i]);
    if (i > 0 && is_letter(name[i - 1])) continue;
    const auto* const word = std::ranges::find(kCorrectionWords, ending);
    if (word == std::end(kCorrectionWords)) continue;
    if (word->starts_with("mask")) return {Role::kMask, *word};
    const bool more = std::ranges::any_of(name.substr(0, i), is_letter);
    return {more ? Role::kEndsAsCorrection : Role::kCorrection, *word};
  }
  return {};
}

Role RoleOf(const std::string& path) { return NamingOf(path).role; }

bool MayBeCorrection(const std::string& path) {
  const std::string name = absl::AsciiStrToLower(LastName(path));
  const auto has = [&name](const char* word) { return absl::StrContains(name, word); };
  return (has("mask") || has("dark") || has("flat")) &&
         (RoleOf(path) != Role::kFrame || IsAuxiliary(Stem(path)));
}

// The last word decides: flat_dark_1 is the dark of a flat.
bool IsFileOf(Correction kind, const std::string& path) {
  const std::string_view word = NamingOf(path).word;
  return word.empty() ? IsNamedFor(kind, Stem(path)) : word.starts_with(NameOf(kind));
}

bool IsPlainly(Correction kind, const std::string& path) {
  return RoleOf(path) == Role::kCorrection && IsFileOf(kind, path);
}

// Takes out and returns those that `test` holds for, unless it holds for all.
Names TakeOut(Names& files, Test test) {
  const auto taken = std::ranges::stable_partition(files, std::not_fn(test));
  if (taken.size() == files.size()) return {};
  Names passed(std::make_move_iterator(taken.begin()), std::make_move_iterator(taken.end()));
  files.erase(taken.begin(), taken.end());
  return passed;
}

}  // namespace

void FileIdentities::Add(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) == 0) identities_.emplace(info.st_dev, info.st_ino);
}

bool FileIdentities::Has(const std::string& path) const {
  struct stat info = {};
  return !identities_.empty() && stat(path.c_str(), &info) == 0 &&
         identities_.contains({info.st_dev, info.st_ino});
}

absl::Status FileChoice::AmongFound(const std::string& name, bool folder, Names& files) {
  if (purpose_.correction) {
    KeepCorrection(*purpose_.correction, folder, files);
    return absl::OkStatus();
  }
  const auto is_beside = std::bind_front(&FileIdentities::Has, &beside_);
  const bool had_own = !std::ranges::all_of(files, is_beside);
  RemarkOn(TakeOut(files, std::bind_front(&FileIdentities::Has, &given_)), kGiven, found_.remarks);
  if (!purpose_.beside.empty()) PassOverOtherScan(files);
  Role best = Role::kMask;
  for (const std::string& file : files) best = std::min(best, RoleOf(file));
  RemarkOn(TakeOut(files, [best](const std::string& file) { return RoleOf(file) > best; }),
           "warning: passed over, being named as a mask, dark or flat (a list of files takes them)",
           found_.remarks);
  if (had_own && !purpose_.background && std::ranges::all_of(files, is_beside)) {
    return absl::FailedPreconditionError(absl::StrCat(
        name, " has only the background's files, and masks, darks or flats; name the sample's ",
        "files with a list or a pattern of their own"));
  }
  WarnOfNames(files);
  return absl::OkStatus();
}

// Those of a series that goes on in this scan stay, so that its frames keep their numbers.
void FileChoice::PassOverOtherScan(Names& files) {
  const auto series = [](const std::string& file) -> std::string {
    return fs::path(file).replace_filename(SeriesOf(file));
  };
  const Role last = purpose_.background ? Role::kFrame : Role::kEndsAsCorrection;
  std::set<std::string> own;
  for (const std::string& file : files) {
    if (RoleOf(file) <= last && !beside_.Has(file)) own.insert(series(file));
  }
  if (own.empty()) return;
  const Names passed = TakeOut(files, [&](const std::string& file) {
    return !own.contains(series(file)) && beside_.Has(file);
  });
  RemarkOn(passed, kGiven, found_.remarks);
  found_.beside.insert(found_.beside.end(), passed.begin(), passed.end());
}

void FileChoice::KeepCorrection(Correction kind, bool folder, Names& files) {
  Names& remarks = found_.remarks;
  RemarkOn(TakeOut(files, std::not_fn(std::bind_front(IsFileOf, kind))),
           absl::StrCat("note: passed over, not being named as a ", NameOf(kind)), remarks);
  RemarkOn(TakeOut(files, [](const std::string& file) { return RoleOf(file) == Role::kMask; }),
           "note: passed over, being named as a mask", remarks);
  if (folder) {
    RemarkOn(TakeOut(files, std::not_fn(std::bind_front(IsPlainly, kind))),
             "warning: passed over, being of another series (a pattern takes them)", remarks);
  }
  Names amiss;
  std::ranges::copy_if(files, std::back_inserter(amiss), [kind](const std::string& file) {
    return RoleOf(file) != Role::kFrame && !IsFileOf(kind, file);
  });
  RemarkOn(amiss, "warning: taken, though named as another correction", remarks);
}

absl::Status FileChoice::CheckSeries(const std::string& folder, const Names& files, bool images) {
  const Names series = ListSeries(files);
  const std::optional<Correction> kind = purpose_.correction;
  if (series.size() < 2 || (kind && IsPlainly(*kind, files.front()))) return absl::OkStatus();
  const auto is_beside = std::bind_front(&FileIdentities::Has, &beside_);
  if (kind || (purpose_.background && !std::ranges::all_of(files, is_beside))) {
    Names message;
    RemarkOn(series, folder + " holds several series; name what is meant with a quoted pattern",
             message);
    return absl::FailedPreconditionError(message.front());
  }
  if (!images) return absl::OkStatus();
  RemarkOn(series,
           absl::StrCat("warning: ", folder, " holds several series, which are all taken, in the ",
                        "order of their names; a pattern takes one"),
           found_.remarks);
  return absl::OkStatus();
}

void FileChoice::AmongListed(Names& files, const std::set<std::string>& hdf5) {
  // An HDF5 file may hold a correction beside its frames.
  const auto is_given = [&](const std::string& file) {
    return given_.Has(file) && (!hdf5.contains(file) || MayBeCorrection(file));
  };
  RemarkOn(TakeOut(files, is_given), kGiven, found_.remarks);
  if (!purpose_.correction) WarnOfNames(files);
}

// A scan of nothing but darks is meant as one.
void FileChoice::WarnOfNames(const Names& files) {
  Names named;
  std::ranges::copy_if(files, std::back_inserter(named), MayBeCorrection);
  if (named.size() == files.size()) return;
  RemarkOn(named, "warning: taken as frames, though named like a mask, dark or flat",
           found_.remarks);
}

}  // namespace powderd::formats
