// A plan for any reduction, as plain data.
//
// A frame goes through three stages. A back end *decodes* it. correct.h *corrects* a pixel. Then
// clip.h, quantiles.h, peaks.h and pixels_above.h each *reduce*, in code that both back ends share.
// The mean does all three at once, in kernels/exact, and needs only the Plan.
#pragma once

#include <cfloat>
#include <cstdint>

#include "kernels/base/options.h"
#include "kernels/exact/bin_table.h"
#include "kernels/exact/plan.h"

namespace powderd {

enum class Average : uint8_t { kMean, kClipped, kQuantiles };

// Over some entries of a bin, each with weight w, signal s and normalization n.
struct BinSums {
  enum Index : uint8_t {
    kSignal,                // w s
    kNormalization,         // w n
    kSquaredSignal,         // (w s)^2
    kProduct,               // w s w n
    kSquaredNormalization,  // (w n)^2
    kCount,                 // 1
    kPoisson,               // w^2 max(pixel, 1)
    kPoissonCounts,         // w^2 max(pixel, 0)
    kSize
  };

  double at[kSize] = {};
};

// All entries of a bin that the stream does not mask, as if each pixel were 0.
struct BinTotals {
  BinSums sums;
  uint64_t weight = 0;     // The sum of their RankWeight.
  float weight_scale = 0;  // For that.
};

// The extremes of the corrections among the pixels whose radius rounds down to one bin.
struct CorrectionBounds {
  float least_normalization = FLT_MAX;
  float most_normalization = 0;
  float least_dark = FLT_MAX;
};

struct ReductionPlan {
  Plan plan;  // Unless the average is the mean, it has no matrices.
  Average average = Average::kMean;
  ErrorModel error_model = ErrorModel::kNone;
  SigmaClip clip;
  Quantiles quantiles;
  float quantile_variance_ratio = 1;
  PeakSearch peaks;
  uint32_t sign_bit = 0;  // Of a signed integer pixel.
  uint32_t cut_bits = 0;  // A pixel that is not negative is listed if its bits are above these.

  // Unless the average is the mean:
  BinView table;
  const BinTotals* totals = nullptr;
  // A pixel of 0 is valid and has the value 0. So all such pixels of a bin go together, and what
  // they sum to is the totals less the others.
  bool plain_zeros = false;
  // Moreover every other valid pixel is a whole number from 1 on, as most detectors give them.
  bool plain_counts = false;

  // For peaks:
  const float* radii = nullptr;  // As in Geometry.
  const CorrectionBounds* bounds = nullptr;
  uint32_t columns = 0;
};

}  // namespace powderd
