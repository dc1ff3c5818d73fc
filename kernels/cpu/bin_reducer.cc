#include "kernels/cpu/bin_reducer.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/base/huge_pages.h"
#include "kernels/reduce/peaks.h"

namespace powderd::cpu {
namespace {

struct PlainFrame {
  const uint32_t* pixels;

  uint32_t Bits(uint32_t pixel) const { return pixels[pixel]; }
};

size_t PaddedPixels(const Plan& plan) {
  return (size_t{plan.geometry.pixels} / kStandardBlockBytes + 1) * kStandardBlockBytes;
}

}  // namespace

size_t BinReducer::FrameBytes(const Plan& plan) { return PaddedPixels(plan) * sizeof(uint32_t); }

void BinReducer::Start(const ReductionPlan& reduction, size_t frames) {
  reduction_ = &reduction;
  frames_.resize(std::max(frames_.size(), frames));
  for (Frame& frame : std::span(frames_).first(frames)) {
    frame.invalid_pixels = 0;
    if (frame.pixels.size() >= PaddedPixels(reduction.plan)) continue;
    frame.pixels = Table<uint32_t>(PaddedPixels(reduction.plan));
    // A ring crosses every row, which would take a small page each.
    Prefault(frame.pixels.data(), FrameBytes(reduction.plan));
  }
  scratch_.bits.resize(reduction.table.longest);
  scratch_.numbers.resize(reduction.table.longest);
  scratch_.items.resize(reduction.table.longest);
  backgrounds_.resize(reduction.plan.geometry.bins);
}

void BinReducer::CountInvalid(uint32_t begin, uint32_t end, Frame& frame) const {
  const Plan& plan = reduction_->plan;
  for (uint32_t pixel = begin; pixel < end; ++pixel) {
    if (IsSet(plan.geometry.keep, pixel) && IsInvalid(plan, frame.pixels[pixel])) {
      ++frame.invalid_pixels;
    }
  }
}

void BinReducer::AddTile(uint32_t index, size_t frame, Tile& tile) {
  const Plan& plan = reduction_->plan;
  const uint32_t pixels = kStandardBlockBytes / PixelBytes(plan.pixel_type);
  const uint32_t first = index * pixels;
  const auto* keep = reinterpret_cast<const uint8_t*>(plan.geometry.keep) + first / 8;
  kernels_->survey(tile, pixels / 8, keep, /*zero_is_invalid=*/false, survey_);
  kernels_->unshuffle(tile, pixels / 8, survey_.planes, &frames_[frame].pixels[first]);
  if (survey_.planes > plan.rule.ordinary_bits || IsInvalid(plan, 0)) {
    CountInvalid(first, first + pixels, frames_[frame]);
  }
}

void BinReducer::AddFloats(size_t frame, ByteSpan pixels) {
  std::memcpy(frames_[frame].pixels.data(), pixels.data(), pixels.size());
  CountInvalid(0, reduction_->plan.geometry.pixels, frames_[frame]);
}

uint32_t BinReducer::Finish(size_t frame, double monitor, PatternRows rows) {
  for (uint32_t bin = 0; bin < reduction_->plan.geometry.bins; ++bin) {
    ClippedBin reduced = {};
    if (!std::isnan(monitor)) {
      reduced = kernels_->reduce_bin(*reduction_, bin, frames_[frame].pixels.data(), scratch_);
    }
    backgrounds_[bin] = reduced.background;
    StoreBin(reduction_->plan, bin, monitor, reduced.result, rows);
  }
  return frames_[frame].invalid_pixels;
}

uint32_t BinReducer::FindPeaks(size_t frame, double monitor, std::span<Peak> peaks) const {
  const ReductionPlan reduction = *reduction_;
  const PlainFrame pixels{frames_[frame].pixels.data()};
  const PeakFinder finder(reduction, pixels, backgrounds_.data());
  const uint32_t bins = reduction.plan.geometry.bins;
  std::vector<float> least(bins);
  for (uint32_t bin = 0; bin < bins; ++bin) {
    least[bin] = LeastStrongValue(reduction, backgrounds_.data(), bin);
  }
  uint32_t found = 0;
  for (uint32_t pixel = 0; pixel < reduction.plan.geometry.pixels; ++pixel) {
    if (RawFloat(reduction, pixels.Bits(pixel)) < least[InnerBin(reduction.radii[pixel], bins)]) {
      continue;
    }
    Peak peak = {};
    if (!IsSet(reduction.plan.geometry.keep, pixel) || !finder.Find(pixel, monitor, peak)) continue;
    if (found < peaks.size()) peaks[found] = peak;
    ++found;
  }
  return found;
}

}  // namespace powderd::cpu
