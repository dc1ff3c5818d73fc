// Checks and unpacks the daemon's answers. Not installed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/transport/result_room.h"
#include "powderd/reduction.h"
#include "powderd/results.h"
#include "powderd/v1/integration.pb.h"

namespace powderd::client::internal {

// The most entries in the lists of one frame, or 0 for a list that is not asked for.
struct ListLimits {
  static ListLimits Of(const Reduction& reduction, Shape frames);

  uint32_t pixels = 0;
  uint32_t peaks = 0;
  uint64_t frame_pixels = 0;  // An entry's index is below this.
};

// The arrays and lists in each answer of a stream.
struct ResultLayout {
  std::vector<size_t> bins;  // For each geometry.
  std::vector<Quantity> outputs;
  FloatType float_type = FloatType::kFloat32;
  std::vector<ListLimits> lists{};  // For each geometry. Those past the end have none.
  PixelType pixel_type = PixelType::kUint32;

  ListLimits ListsOf(size_t geometry) const {
    return geometry < lists.size() ? lists[geometry] : ListLimits();
  }
  size_t BytesPerFrame() const;      // Of the arrays.
  size_t ListBytesPerFrame() const;  // At most.
};

// A ResultBatch with exactly the arrays and lists of a layout for each of its frames. The batch and
// the layout must outlive it.
class CheckedResults {
 public:
  // Fails with DataLoss for any other. With an `owner` of the batch, arrays point into it;
  // without, they are copies. Its arrays may lie in `room` instead.
  static absl::StatusOr<CheckedResults> Of(const v1::ResultBatch& batch, const ResultLayout& layout,
                                           const std::shared_ptr<const void>& owner = nullptr,
                                           const ResultRoom* room = nullptr);

  // Unpacks `count` frames from `first` on. Monitors are 1.
  Results Decode(size_t first, size_t count) const;

 private:
  CheckedResults(const v1::ResultBatch& batch, const ResultLayout& layout)
      : batch_(&batch), layout_(&layout) {}

  const v1::ResultBatch* batch_;
  const ResultLayout* layout_;
  std::vector<SharedBytes> arrays_;  // For each geometry in turn, each output.
};

// Gives the arrays of `results` memory of their own.
void CopyArrays(Results& results);

// A row of NaN, with empty lists, for each of `errors`.
Results FailedResults(std::vector<FrameError> errors, const ResultLayout& layout);

}  // namespace powderd::client::internal
