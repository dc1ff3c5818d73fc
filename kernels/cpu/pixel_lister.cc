#include "kernels/cpu/pixel_lister.h"

#include <bit>
#include <cstring>

#include "kernels/reduce/correct.h"
#include "kernels/reduce/pixels_above.h"

namespace powderd::cpu {

void PixelLister::Add(uint32_t pixel, uint32_t bits) {
  if (IsInvalid(reduction_->plan, bits)) return;
  if (found_ < list_.size()) list_[found_] = {pixel, bits};
  ++found_;
}

void PixelLister::AddTile(const VectorKernels& kernels, uint32_t index, Tile& tile) {
  const Plan& plan = reduction_->plan;
  const uint32_t plane_bytes = kStandardBlockBytes / 8 / PixelBytes(plan.pixel_type);
  const auto* keep =
      reinterpret_cast<const uint8_t*>(plan.geometry.keep) + size_t{index} * plane_bytes;
  Survey survey;
  kernels.survey(tile, plane_bytes, keep, /*zero_is_invalid=*/false, survey);
  if (!MayPassCut(*reduction_, survey.planes)) return;
  for (uint32_t word = 0; word < plane_bytes / 8; ++word) {
    const auto load = [&](uint32_t plane) {
      uint64_t bits = 0;
      std::memcpy(&bits, &tile.planes[size_t{plane} * plane_bytes + word * sizeof bits],
                  sizeof bits);
      return bits;
    };
    uint64_t above = survey.hits.words[word] & AboveCut<uint64_t>(*reduction_, survey.planes, load);
    for (; above != 0; above &= above - 1) {
      const int bit = std::countr_zero(above);
      uint32_t bits = 0;
      for (uint32_t plane = 0; plane < survey.planes; ++plane) {
        bits |= static_cast<uint32_t>(load(plane) >> bit & 1) << plane;
      }
      Add(index * plane_bytes * 8 + word * 64 + bit, bits);
    }
  }
}

void PixelLister::AddFloats(ByteSpan pixels) {
  const GeometryView& geometry = reduction_->plan.geometry;
  const float cut = BitsToFloat(reduction_->cut_bits);
  for (uint32_t pixel = 0; pixel < geometry.pixels; ++pixel) {
    uint32_t bits = 0;
    std::memcpy(&bits, &pixels[pixel * sizeof bits], sizeof bits);
    if (BitsToFloat(bits) > cut && IsSet(geometry.keep, pixel)) Add(pixel, bits);
  }
}

}  // namespace powderd::cpu
