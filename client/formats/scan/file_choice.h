// Which files are a scan's frames, when they lie among masks, darks, flats or another scan's.
// A choice never passes over all of them.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "client/formats/scan/scan_names.h"

namespace powderd::formats {

// Files, by whatever name.
class FileIdentities {
 public:
  void Add(const std::string& path);
  bool Has(const std::string& path) const;

 private:
  std::set<std::pair<dev_t, ino_t>> identities_;
};

class FileChoice {
 public:
  using Names = std::vector<std::string>;

  // `given` are the request's other inputs, and `beside` the files of the purpose's other scan.
  FileChoice(const ScanPurpose& purpose, FileIdentities given, FileIdentities beside,
             FoundFiles& found)
      : purpose_(purpose), given_(std::move(given)), beside_(std::move(beside)), found_(found) {}

  // Of the folder or pattern `name`.
  absl::Status AmongFound(const std::string& name, bool folder, Names& files);
  // Warns of several series in a sample's folder, and refuses those in another.
  absl::Status CheckSeries(const std::string& folder, const Names& files, bool images);
  void AmongListed(Names& files, const std::set<std::string>& hdf5);

 private:
  void PassOverOtherScan(Names& files);
  void KeepCorrection(Correction kind, bool folder, Names& files);
  void WarnOfNames(const Names& files);

  const ScanPurpose& purpose_;
  const FileIdentities given_;
  const FileIdentities beside_;
  FoundFiles& found_;
};

}  // namespace powderd::formats
