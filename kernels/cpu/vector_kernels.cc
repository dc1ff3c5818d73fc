#include "kernels/cpu/vector_kernels.h"

// Nothing here gains from more than plain AVX-512, and arrays of vectors need a fixed width.
#define HWY_DISABLED_TARGETS \
  ((HWY_AVX3 - 1) | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)

// This header includes this file again for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector_kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

// The last of these uses the others.
#include "kernels/cpu/bins-inl.h"
#include "kernels/cpu/decode-inl.h"
#include "kernels/cpu/lockstep-inl.h"
#include "kernels/cpu/planes-inl.h"
#include "kernels/cpu/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace powderd::cpu::HWY_NAMESPACE {

const VectorKernels* Kernels() {
  static const VectorKernels kKernels = {.name = hwy::TargetName(HWY_TARGET),
                                         .decode = Decode,
                                         .decode_starts = DecodeStarts,
                                         .shuffle = ShufflePixels,
                                         .survey = SurveyTile,
                                         .split = SplitHits,
                                         .list = ListHits,
                                         .unshuffle = UnshufflePixels,
                                         .interleave = Interleave,
                                         .subtract = Subtract,
                                         .square = Square,
                                         .gather = Gather,
                                         .reduce_bin = ReduceBin};
  return &kKernels;
}

}  // namespace powderd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace powderd::cpu {

static_assert(std::endian::native == std::endian::little);

HWY_EXPORT(Kernels);

const VectorKernels& BestVectorKernels() { return *HWY_DYNAMIC_DISPATCH(Kernels)(); }

}  // namespace powderd::cpu
#endif
