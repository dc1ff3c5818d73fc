// Tells the user of a good row that has no valid pixel in any bin.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/formats/result/result_description.h"
#include "client/job/options.h"

namespace powderd::job {

// Looks only at the first good rows, and warns once.
class BlankRows {
 public:
  BlankRows(const Options& options, Say say);

  void Open(const formats::ResultDescription& description);
  void Check(const client::Results& results);

 private:
  bool IsBlank(const client::Results& results, size_t row) const;

  Say say_;
  std::string ranges_;
  std::optional<double> empty_;
  std::vector<client::Geometry> geometries_;
  int rows_left_ = 16;
};

}  // namespace powderd::job
