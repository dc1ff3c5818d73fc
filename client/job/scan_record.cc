#include "client/job/scan_record.h"

#include <zlib.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/formats/result/job_record.h"

namespace powderd::job {
namespace {

// Each row has the name of its image, so a longer list would only take memory.
constexpr size_t kMostImagesListed = 1000;

void RecordImages(const Options& options, const formats::ScanReader& scan,
                  formats::ResultDescription& description) {
  std::vector<std::string> scans;
  for (const formats::Location& location : options.scan.locations) {
    scans.push_back(options.AbsoluteName(location.file));
  }
  description.settings.emplace_back("scans", std::move(scans));
  description.settings.emplace_back("image_files", true);
  std::vector<std::string> files;
  uLong checksum = 0;
  for (const std::string& file : scan.files()) {
    const std::string path = formats::AbsolutePath(file);
    const std::string stamp = absl::StrCat(path, ": ", formats::FileStamp(path), "\n");
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(stamp.data()), stamp.size());
    if (scan.files().size() <= kMostImagesListed) files.push_back(path);
  }
  if (!files.empty()) description.settings.emplace_back("scan_files", std::move(files));
  description.stamps.emplace_back("the checksum of the names, sizes and times of the images",
                                  absl::StrCat(absl::Hex(checksum)));
}

}  // namespace

void RecordScanFiles(const Options& options, const formats::ScanReader& scan,
                     formats::ResultDescription& description) {
  if (scan.images() != nullptr) {
    RecordImages(options, scan, description);
    return;
  }
  std::vector<std::string> scans;
  for (const formats::Location& location : scan.locations()) {
    scans.push_back(options.AbsoluteName(location.ToString()));
  }
  description.settings.emplace_back("scans", std::move(scans));
  std::vector<std::string> files;
  std::set<std::string> listed;
  for (const std::string& file : scan.files()) {
    const std::string path = formats::AbsolutePath(file);
    if (!listed.insert(path).second) continue;
    files.push_back(path);
    description.stamps.emplace_back("the file " + path, formats::FileStamp(path));
  }
  description.settings.emplace_back("scan_files", std::move(files));
}

}  // namespace powderd::job
