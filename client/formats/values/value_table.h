// A table of values, with a row for each file or frame of a scan.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_values.h"
#include "client/formats/scan/scan_reader.h"

namespace powderd::formats {

class ValueTable {
 public:
  // What gives a frame its row: its place in the scan, the number in its file's name, or that name.
  enum class Key { kOrder, kNumber, kName };

  // Fails unless it is clear which row each selected frame has. `scan` must outlive the table.
  static absl::StatusOr<std::unique_ptr<ValueTable>> Read(const std::string& path,
                                                          const ScanReader& scan);

  virtual ~ValueTable() = default;

  virtual const std::vector<std::string>& names() const = 0;
  virtual Key key() const = 0;
  // For the user, such as "by the number in the file's name, in the column #".
  virtual const std::string& matching() const = 0;
  // For the user too, about frames without a row. Each starts with "warning: ".
  virtual const std::vector<std::string>& remarks() const = 0;
  // By place in the scan's selection.
  virtual absl::StatusOr<FrameValues> Column(const std::string& name) const = 0;
};

}  // namespace powderd::formats
