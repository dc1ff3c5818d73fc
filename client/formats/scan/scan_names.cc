#include "client/formats/scan/scan_names.h"

#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <memory>
#include <set>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/formats/hdf5/file_driver.h"
#include "client/formats/hdf5/small_values.h"
#include "client/formats/image/image_file.h"
#include "client/formats/printable.h"
#include "client/formats/result/output_files.h"
#include "client/formats/result/output_format.h"
#include "client/formats/scan/file_choice.h"
#include "client/formats/scan/image_series.h"
#include "client/formats/unpacked_name.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

namespace fs = std::filesystem;

using Names = std::vector<std::string>;

// Endings say what a damaged file was meant to be, and spare a look into each of many files.
constexpr char kImageEndings[] = ".cbf .edf .mccd .npy .tif .tiff";
constexpr char kHdf5Endings[] = ".cxi .h5 .hdf .hdf5 .nx .nxs";
constexpr char kOtherEndings[] =
    ".bak .json .log .mask .metadata .msk .part .partial .pdi .poni .tmp .txt";

enum class Kind : uint8_t { kImage, kHdf5, kOther };

bool IsAmong(absl::string_view word, const char* words) {
  const auto all = absl::StrSplit(words, ' ');
  return std::find(all.begin(), all.end(), word) != all.end();
}

std::string Ending(const std::string& path) {
  return absl::AsciiStrToLower(fs::path(Unpacked(path)).extension().string());
}

bool EndsAsNoFrame(const std::string& path) {
  return IsAmong(Ending(path), kOtherEndings) || FindTextFormat(Unpacked(path)) != nullptr;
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
  if (EndsAsNoFrame(path) || path.ends_with('~')) return Kind::kOther;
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

FileIdentities IdentitiesOf(const std::vector<Location>& locations) {
  FileIdentities identities;
  for (const auto& [name, dataset] : locations) {
    // A dataset may lie in a file of frames.
    if (!dataset.empty()) continue;
    const bool many = IsFolder(name) || IsPattern(name);
    for (const std::string& file : many ? Expand(name).value_or(Names()) : Names{name}) {
      identities.Add(file);
    }
  }
  return identities;
}

// Of a file in a list. If that has images, its endings are trusted.
Kind KindOfListed(const std::string& file, bool among_images) {
  const bool ends_as_image = IsAmong(Ending(file), kImageEndings) && Exists(file);
  if (among_images && ends_as_image) return Kind::kImage;
  if (among_images && EndsAsNoFrame(file)) return Kind::kOther;
  const Kind kind = KindByContent(file);
  if (among_images && kind == Kind::kHdf5 && IsResult(file)) return Kind::kOther;
  return kind == Kind::kOther && ends_as_image ? Kind::kImage : kind;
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
  Finder(const ScanRequest& request, const ScanPurpose& purpose, FoundFiles& found)
      : choice_(purpose, IdentitiesOf(request.others), IdentitiesOf(purpose.beside), found),
        found_(found) {}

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
    const bool folder = IsFolder(location.file);
    POWDERD_RETURN_IF_ERROR(choice_.AmongFound(location.file, folder, files));
    Names scans;
    std::erase_if(files, [&](const std::string& file) {
      if (hdf5.contains(file)) scans.push_back(file);
      return hdf5.contains(file);
    });
    for (const std::string& file : scans) found_.hdf5.push_back({file, location.dataset});
    POWDERD_RETURN_IF_ERROR(DropRepeats(files, found_.remarks));
    if (folder) {
      const bool images = !files.empty();
      POWDERD_RETURN_IF_ERROR(choice_.CheckSeries(location.file, images ? files : scans, images));
    }
    AddImages(std::move(files));
    return absl::OkStatus();
  }

  // A shell may have made the list of a pattern, so it too can hold sidecars and masks.
  absl::Status AddListed(const std::vector<Location>& listed) {
    const bool among_images =
        listed.size() > 1 && std::ranges::any_of(listed, [](const Location& location) {
          return IsAmong(Ending(location.file), kImageEndings) && Exists(location.file);
        });
    Names files;
    std::set<std::string> hdf5;
    std::vector<Location> unknown;
    for (const auto& [file, dataset] : listed) {
      const Kind kind = KindOfListed(file, among_images);
      if (kind == Kind::kImage && !dataset.empty()) {
        return absl::InvalidArgumentError(
            absl::StrCat(file, " is not HDF5, so it has no dataset ", dataset));
      }
      if (kind == Kind::kHdf5) hdf5.insert(file);
      if (kind == Kind::kOther) unknown.push_back({file, dataset});
      if (kind != Kind::kOther) files.push_back(file);
    }
    choice_.AmongListed(files, hdf5);
    std::set<std::string> scans;
    std::erase_if(files, [&](const std::string& file) {
      if (hdf5.contains(file)) scans.insert(file);
      return hdf5.contains(file);
    });
    std::ranges::copy_if(listed, std::back_inserter(found_.hdf5),
                         [&scans](const Location& each) { return scans.contains(each.file); });
    AddImages(std::move(files));
    return AddUnknown(unknown);
  }

  absl::Status Finish() {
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
    return absl::OkStatus();
  }

 private:
  void AddImages(Names files) {
    if (found_.images.empty()) std::swap(found_.images, files);
    std::ranges::move(files, std::back_inserter(found_.images));
  }

  // One that is named as the images are is a damaged one.
  absl::Status AddUnknown(const std::vector<Location>& unknown) {
    if (unknown.empty() || found_.images.empty()) {
      found_.hdf5.insert(found_.hdf5.end(), unknown.begin(), unknown.end());
      return absl::OkStatus();
    }
    std::set<std::string> series;
    for (const std::string& image : found_.images) series.insert(SeriesOf(image));
    Names passed;
    for (const Location& location : unknown) {
      POWDERD_RETURN_IF_ERROR(ReadFile(location.file, 0).status());
      (series.contains(SeriesOf(location.file)) ? found_.images : passed).push_back(location.file);
    }
    RemarkOn(passed, "note: passed over, being no image", found_.remarks);
    return absl::OkStatus();
  }

  FileChoice choice_;
  FoundFiles& found_;
};

}  // namespace

absl::StatusOr<FoundFiles> FindScanFiles(const ScanRequest& request, const ScanPurpose& purpose) {
  FoundFiles found;
  Finder finder(request, purpose, found);
  absl::Status status;
  std::vector<Location> listed;
  for (const Location& location : request.locations) {
    if (!IsFolder(location.file) && !IsPattern(location.file)) {
      listed.push_back(location);
    } else if (status.ok()) {
      status = finder.AddFound(location);
    }
  }
  if (status.ok()) status = finder.AddListed(listed);
  if (status.ok()) status = finder.Finish();
  if (!status.ok()) return WithRemarks(status, found.remarks);
  return found;
}

bool IsTelling(const std::string& remark) {
  return remark.starts_with("warning: ") || remark.starts_with("note: passed over");
}

absl::Status WithRemarks(const absl::Status& error, const Names& remarks) {
  Names lines = absl::StrSplit(LinesOf(error), '\n', absl::SkipEmpty());
  for (const std::string& remark : remarks) {
    if (IsTelling(remark) && std::ranges::count(lines, remark) == 0) lines.push_back(remark);
  }
  return lines.empty() ? error : WithLines(error, lines);
}

}  // namespace powderd::formats
