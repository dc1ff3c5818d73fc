#include "client/job/scan_record.h"

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "client/formats/result/job_record.h"

namespace powderd::job {

void RecordScanFiles(const Options& options, const formats::ScanReader& scan,
                     formats::ResultDescription& description) {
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
