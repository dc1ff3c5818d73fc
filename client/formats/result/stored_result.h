// Reads the patterns of a finished NeXus result back, for the writer of text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_range.h"
#include "client/formats/result/result_description.h"
#include "client/formats/result/row_batch.h"
#include "client/formats/result/stored_column.h"

namespace powderd::formats {

// It holds a few numbers for each row and each different text, but never many patterns. Errors name
// the file.
class StoredResult {
 public:
  // `entry` names one of several results; the default is the first that is 1-D. `frames` selects
  // rows by the number of their first frame.
  static absl::StatusOr<StoredResult> Open(const std::string& path, const std::string& entry,
                                           const FrameRange& frames);

  // What the writer of text needs, and no more. The rows of a map are in the order of the scan.
  const ResultDescription& description() const { return description_; }
  // The result's own file, and those that it says it was made of.
  const std::vector<std::string>& inputs() const { return inputs_; }
  // The next rows, or none after the last.
  absl::StatusOr<RowBatch> Next();

 private:
  struct Row {
    uint64_t frame = 0;
    uint64_t place = 0;  // In the file.
    client::FrameStatus status = client::FrameStatus::kGood;
  };
  struct Field {
    StoredColumn column;
    std::vector<double> places{};  // Of a field of texts: by the place in the file.
  };

  explicit StoredResult(std::string path) : path_(std::move(path)) {}

  absl::Status Damaged(const absl::Status& cause) const;
  absl::Status Describe(const Object& top, const Object& entry);
  absl::Status ReadRows(const Object& entry);
  absl::Status ReadGeometry(const Object& entry);
  absl::Status OpenPatterns(const Object& entry);
  absl::Status OpenMetadata(const Object& top, const Object& entry);
  absl::Status OpenRegions(const Object& top, const Object& entry);
  absl::Status Select(const FrameRange& frames);
  absl::StatusOr<RowBatch> Read(size_t end, uint64_t first_place, uint64_t places) const;

  std::string path_;
  ResultDescription description_;
  std::vector<std::string> inputs_;
  std::vector<Row> rows_;
  size_t next_ = 0;
  bool of_images_ = false;
  std::optional<StoredColumn> merged_;
  std::vector<StoredColumn> patterns_;  // By the description's outputs.
  std::vector<Field> fields_;           // By its metadata.
  std::vector<StoredColumn> peaks_;     // Four for each of its regions.
};

}  // namespace powderd::formats
