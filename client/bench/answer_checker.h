// Tells right answers from wrong ones, fast enough to do so for every frame of a benchmark.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "client/bench/reference.h"
#include "client/bench/workload.h"
#include "kernels/geometry/geometry.h"
#include "powderd/results.h"
#include "powderd/stream.h"

namespace powderd::bench {

// The first answer to each frame must agree with its Reference, and the later ones must have the
// same bits as the first. Sums of float pixels depend on their order, so with those every answer is
// held against the Reference instead. Thread-safe.
class AnswerChecker {
 public:
  // Computes the references, on all cores.
  static absl::StatusOr<std::unique_ptr<AnswerChecker>> Create(
      std::span<const Geometry* const> geometries, const client::StreamOptions& options,
      const Workload& workload);

  // Takes the float32 results of those geometries. A frame's id is its place for Workload::Cycle.
  // Fails with DataLoss.
  absl::Status Check(const client::Results& results);

  uint64_t answers_checked() const { return answers_checked_; }
  // How many the references have found in the mean frame, limit or no limit.
  double pixels_per_frame() const { return pixels_per_frame_; }
  double peaks_per_frame() const { return peaks_per_frame_; }

 private:
  struct KnownFrame {
    uint64_t number = 0;
    Reference reference;
    uint32_t peak_limit = 0;
    std::once_flag first_answer;
    std::atomic<uint64_t> answers = 0;
    absl::Status first_verdict;
    std::vector<std::vector<float>> first_arrays;
    std::vector<client::Peak> first_peaks;
    uint32_t first_peaks_found = 0;
  };

  AnswerChecker(size_t frames, bool same_bits) : frames_(frames), same_bits_(same_bits) {}

  static absl::Status CompareWithReference(const client::Patterns& patterns, size_t row,
                                           const KnownFrame& frame);
  absl::Status CheckRow(const client::Patterns& patterns, size_t row, KnownFrame& frame) const;

  std::vector<KnownFrame> frames_;  // [frames, geometries]
  bool same_bits_;
  double pixels_per_frame_ = 0;
  double peaks_per_frame_ = 0;
  std::atomic<uint64_t> answers_checked_ = 0;
};

// Fails with DataLoss unless the rows of `results` have the ids from `next_id` on, which it moves
// past them.
absl::Status CheckOrder(const client::Results& results, uint64_t& next_id);

}  // namespace powderd::bench
