#include "client/formats/scan/scan_names.h"

#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/formats/hdf5/file_driver.h"
#include "client/formats/hdf5/small_values.h"
#include "client/formats/image/image_file.h"
#include "client/formats/scan/image_series.h"
#include "client/formats/scan/scan_choice.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

namespace fs = std::filesystem;

using Names = std::vector<std::string>;
using Identities = std::set<std::pair<dev_t, ino_t>>;

// Endings say what a damaged file was meant to be, and spare a look into each of many files.
constexpr char kImageEndings[] = ".cbf .edf .mccd .npy .tif .tiff";
constexpr char kHdf5Endings[] = ".cxi .h5 .hdf .hdf5 .nx .nxs";
constexpr char kOtherEndings[] =
    ".bak .chi .csv .dat .fxye .json .log .mask .metadata .msk .part .partial .pdi .poni .tmp .txt "
    ".xy .xye";

enum class Kind : uint8_t { kImage, kHdf5, kOther };

// Of the files that one name stands for, only those with the first of these are frames.
enum class Role : uint8_t { kFrame, kNamedAsCorrection, kNamedAsMask, kGivenAsOther };

bool IsAmong(absl::string_view word, const char* words) {
  const auto all = absl::StrSplit(words, ' ');
  return std::find(all.begin(), all.end(), word) != all.end();
}

std::string Ending(const std::string& path) {
  return absl::AsciiStrToLower(fs::path(Unpacked(path)).extension().string());
}

bool Exists(const std::string& path) {
  struct stat info = {};
  return lstat(path.c_str(), &info) == 0;
}

bool IsFolder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool IsPattern(const std::string& name) {
  return name.find_first_of("*?[") != std::string::npos && !Exists(name);
}

Kind KindByContent(const std::string& path) {
  const BytePool pool;
  const absl::StatusOr<std::unique_ptr<FileBytes>> stored = FileBytes::Open(path, pool);
  if (!stored.ok()) return Kind::kOther;
  // The user block of an HDF5 file can hold anything, such as the header of a CBF.
  if (FindSuperblock(path)) return Kind::kHdf5;
  const ImageLimit limit;
  return ImageFile(**stored, limit, limit.file_bytes(), pool).is_image() ? Kind::kImage
                                                                         : Kind::kOther;
}

bool IsResult(const std::string& path) {
  const Hdf5Lock lock;
  const absl::StatusOr<Object> root = OpenObject({.file = path});
  if (!root.ok()) return false;
  for (const Link& link : ListLinks(*root).value_or(std::vector<Link>())) {
    const std::string definition = link.external ? "" : ReadText(*root, link.name + "/definition");
    if (definition.starts_with("NXazint") || definition == "NXcanSAS") return true;
  }
  return ReadText(*root, "/entry/reduction/program") == "powderd";
}

// Of a file that the user has not named.
Kind KindOfFound(const std::string& path) {
  const std::string ending = Ending(path);
  if (IsAmong(ending, kImageEndings)) return Kind::kImage;
  if (IsAmong(ending, kOtherEndings) || path.ends_with('~')) return Kind::kOther;
  Kind kind = KindByContent(path);
  if (kind == Kind::kOther && IsAmong(ending, kHdf5Endings)) kind = Kind::kHdf5;
  return kind == Kind::kHdf5 && IsResult(path) ? Kind::kOther : kind;
}

absl::Status AddFolder(const std::string& folder, Names& files) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().filename().native().starts_with('.') || entry->is_directory(ignored))
      continue;
    files.push_back(entry->path().native());
  }
  return error ? absl::ErrnoToStatus(error.value(), folder) : absl::OkStatus();
}

// The files of a folder or a pattern. A pattern that matches only folders stands for their files.
absl::StatusOr<Names> Expand(const std::string& name) {
  Names files;
  Names folders;
  if (IsFolder(name)) {
    folders.push_back(name);
  } else {
    glob_t found = {};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> release(&found, globfree);
    // NOLINTNEXTLINE(concurrency-mt-unsafe): only the expansion of "~" is.
    if (glob(name.c_str(), GLOB_NOSORT | GLOB_MARK, nullptr, &found) != 0) {
      return absl::NotFoundError(name + ": No such file, and none matches it as a pattern");
    }
    for (const std::string_view path : std::span(found.gl_pathv, found.gl_pathc)) {
      (path.ends_with('/') ? folders : files).emplace_back(path);
    }
  }
  if (!files.empty()) return files;
  for (const std::string& folder : folders) POWDERD_RETURN_IF_ERROR(AddFolder(folder, files));
  return files;
}

std::optional<Identities::value_type> Identity(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return std::nullopt;
  return std::pair(info.st_dev, info.st_ino);
}

Identities IdentitiesOf(const std::vector<Location>& others) {
  Identities identities;
  for (const auto& [name, dataset] : others) {
    // A dataset may lie in a file of frames.
    if (!dataset.empty()) continue;
    const bool many = IsFolder(name) || IsPattern(name);
    for (const std::string& file : many ? Expand(name).value_or(Names()) : Names{name}) {
      if (const auto identity = Identity(file)) identities.insert(*identity);
    }
  }
  return identities;
}

Role RoleByName(const std::string& path) {
  const std::string name = fs::path(Unpacked(path)).stem();
  const std::string lower = absl::AsciiStrToLower(name);
  const auto has = [&lower](const char* word) { return absl::StrContains(lower, word); };
  if (!(has("mask") || has("dark") || has("flat")) || !IsAuxiliary(name)) return Role::kFrame;
  return has("mask") ? Role::kNamedAsMask : Role::kNamedAsCorrection;
}

// A master has the frames of its data files.
void DropDataFiles(Names& files) {
  std::set<std::string> series;
  for (const std::string& file : files) {
    if (const size_t at = file.rfind("_master."); at != std::string::npos) {
      series.insert(file.substr(0, at));
    }
  }
  std::erase_if(files, [&series](const std::string& file) {
    const size_t at = file.rfind("_data_");
    return at != std::string::npos && series.contains(file.substr(0, at));
  });
}

class Finder {
 public:
  explicit Finder(const ScanRequest& request) : others_(IdentitiesOf(request.others)) {}

  absl::Status AddFound(const Location& location) {
    POWDERD_ASSIGN_OR_RETURN(Names files, Expand(location.file));
    std::ranges::sort(files, NaturallyBefore);
    std::set<std::string> hdf5;
    std::erase_if(files, [&](const std::string& file) {
      const Kind kind = KindOfFound(file);
      if (kind == Kind::kHdf5) hdf5.insert(file);
      return kind == Kind::kOther || (kind == Kind::kImage && !location.dataset.empty());
    });
    if (files.empty()) {
      return absl::NotFoundError(absl::StrCat(
          location.file, IsFolder(location.file) ? " is a directory with no " : " matches no ",
          location.dataset.empty() ? "TIFF, CBF or EDF image and no " : "", "HDF5 scan"));
    }
    DropDataFiles(files);
    KeepFrames(files);
    for (const std::string& file : files) {
      if (hdf5.contains(file)) found_.hdf5.push_back({file, location.dataset});
    }
    std::erase_if(files, [&hdf5](const std::string& file) { return hdf5.contains(file); });
    POWDERD_RETURN_IF_ERROR(DropRepeats(files, found_.remarks));
    if (IsFolder(location.file)) NoteSeries(location.file, files, found_.remarks);
    AddImages(std::move(files));
    return absl::OkStatus();
  }

  // A shell may have made the list of a pattern, so it too can hold sidecars and masks.
  absl::Status AddListed(const std::vector<const Location*>& listed) {
    Names images;
    std::vector<Location> unknown;
    const auto ends_as_image = [](const Location* location) {
      return IsAmong(Ending(location->file), kImageEndings) && Exists(location->file);
    };
    const bool of_images = std::ranges::any_of(listed, ends_as_image);
    for (const Location* location : listed) {
      const std::string& file = location->file;
      const bool plainly_image = ends_as_image(location);
      Kind kind = plainly_image && listed.size() > 1 ? Kind::kImage : KindByContent(file);
      if (kind == Kind::kOther && plainly_image) kind = Kind::kImage;
      if (of_images && IsAmong(Ending(file), kOtherEndings)) kind = Kind::kOther;
      if (kind == Kind::kImage && !location->dataset.empty()) {
        return absl::InvalidArgumentError(
            absl::StrCat(file, " is not HDF5, so it has no dataset ", location->dataset));
      }
      if (kind == Kind::kImage) images.push_back(file);
      if (kind == Kind::kHdf5) found_.hdf5.push_back(*location);
      if (kind == Kind::kOther) unknown.push_back(*location);
    }
    if (images.empty() && found_.images.empty()) {
      std::ranges::move(unknown, std::back_inserter(found_.hdf5));
      return absl::OkStatus();
    }
    Names passed;
    for (const Location& location : unknown) {
      POWDERD_RETURN_IF_ERROR(ReadFile(location.file, 0).status());
      (IsAmong(Ending(location.file), kOtherEndings) ? passed : images).push_back(location.file);
    }
    RemarkOn(passed, "note: passed over, being no image", found_.remarks);
    KeepFrames(images);
    AddImages(std::move(images));
    return absl::OkStatus();
  }

  absl::StatusOr<ScanFiles> Finish() && {
    if (!found_.images.empty() && !found_.hdf5.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat(found_.images.front(), " is an image and ", found_.hdf5.front().file,
                       " is HDF5, which do not make one scan; name only one kind, as with '*",
                       Ending(found_.images.front()), "*'"));
    }
    if (!std::ranges::is_sorted(found_.images, NaturallyBefore)) {
      std::ranges::sort(found_.images, NaturallyBefore);
    }
    WarnOfOrder(found_.images, found_.remarks);
    return std::move(found_);
  }

 private:
  void AddImages(Names files) {
    if (found_.images.empty()) std::swap(found_.images, files);
    std::ranges::move(files, std::back_inserter(found_.images));
  }

  // A folder of nothing but darks is a scan of darks.
  void KeepFrames(Names& files) {
    if (files.empty()) return;
    std::vector<Role> roles;
    size_t given_frames = 0;
    for (const std::string& file : files) {
      const Role role = RoleByName(file);
      const auto identity = others_.empty() ? std::nullopt : Identity(file);
      const bool is_given = identity && others_.contains(*identity);
      given_frames += is_given && role == Role::kFrame ? 1 : 0;
      roles.push_back(is_given ? Role::kGivenAsOther : role);
    }
    // The whole series is given, as when some of its frames are the background.
    if (given_frames > 1 && std::ranges::min(roles) != Role::kFrame) {
      std::ranges::transform(files, roles.begin(), RoleByName);
    }
    const Role best = std::ranges::min(roles);
    Names given;
    Names named;
    for (size_t i = 0; i < files.size(); ++i) {
      if (roles[i] == best) continue;
      (roles[i] == Role::kGivenAsOther ? given : named).push_back(std::exchange(files[i], ""));
    }
    std::erase(files, "");
    RemarkOn(given, "note: passed over, being given as another input", found_.remarks);
    RemarkOn(named,
             "warning: passed over, being named like a mask, dark or flat (a pattern that matches "
             "only such files takes them)",
             found_.remarks);
  }

  const Identities others_;
  ScanFiles found_;
};

}  // namespace

absl::StatusOr<ScanFiles> FindScanFiles(const ScanRequest& request) {
  Finder finder(request);
  std::vector<const Location*> listed;
  for (const Location& location : request.locations) {
    if (IsFolder(location.file) || IsPattern(location.file)) {
      POWDERD_RETURN_IF_ERROR(finder.AddFound(location));
    } else {
      listed.push_back(&location);
    }
  }
  POWDERD_RETURN_IF_ERROR(finder.AddListed(listed));
  return std::move(finder).Finish();
}

}  // namespace powderd::formats
