// Reads the patterns or sectors of a finished NeXus result back, for the writer of text.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_range.h"
#include "client/formats/result/result_description.h"
#include "client/formats/result/row_batch.h"

namespace powderd::formats {

// It holds a few numbers for each row and each different text, but never many patterns. Errors name
// the file.
class StoredResult {
 public:
  // `entry` names one of several results; the default is the first that is 1-D. `frames` selects
  // rows by the number of their first frame.
  static absl::StatusOr<std::unique_ptr<StoredResult>> Open(const std::string& path,
                                                            const std::string& entry,
                                                            const FrameRange& frames);

  virtual ~StoredResult() = default;

  // What the writer of text needs, and no more. The rows of a map are in the order of the scan.
  virtual const ResultDescription& description() const = 0;
  // The result's own file, and those that it says it was made of.
  virtual const std::vector<std::string>& inputs() const = 0;
  // The next rows, or none after the last.
  virtual absl::StatusOr<RowBatch> Next() = 0;
};

}  // namespace powderd::formats
