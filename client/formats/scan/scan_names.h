// Which files the folders, patterns and names of a scan stand for.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/scan/correction_choice.h"
#include "client/formats/scan/scan_reader.h"

namespace powderd::formats {

// What the frames are wanted as, which decides among the files of a folder. By default, the sample.
struct ScanPurpose {
  std::optional<Correction> correction{};
  bool background = false;
  std::vector<Location> beside{};  // A sample's background, or a background's sample.
  // Images that are not there, and that each get a missing frame.
  std::vector<std::string> absent{};
};

// One of the first two lists is empty.
struct FoundFiles {
  std::vector<std::string> images{};  // In natural order.
  std::vector<Location> hdf5{};       // Also names that are neither, for that reader to refuse.
  std::vector<std::string> beside{};  // Passed over, being of the purpose's other scan.
  std::vector<std::string> remarks{};
};

// FailedPrecondition if the files leave open which are meant.
absl::StatusOr<FoundFiles> FindScanFiles(const ScanRequest& request, const ScanPurpose& purpose);

// ScanReader::Open() for any purpose.
absl::StatusOr<std::unique_ptr<ScanReader>> OpenScanFor(const ScanRequest& request,
                                                        const ScanPurpose& purpose);

// Whether a remark bears on which frames there are, and not only on how they are read.
bool IsTelling(const std::string& remark);
// Shows such remarks below a refusal, whose cause they may be.
absl::Status WithRemarks(const absl::Status& error, const std::vector<std::string>& remarks);

}  // namespace powderd::formats
