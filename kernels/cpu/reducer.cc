#include "kernels/cpu/reducer.h"

#include <cmath>

namespace powderd::cpu {

size_t Reducer::FrameBytes(const CpuIntegrator& integrator) {
  const ReductionPlan& reduction = integrator.reduction;
  if (reduction.average != Average::kMean) return BinReducer::FrameBytes(reduction.plan);
  return size_t{reduction.plan.frame_words} * sizeof(int64_t);
}

template <typename Entry>
std::span<Entry> Reducer::List(ListKind kind, size_t frame) const {
  uint8_t* list =
      outputs_.layout->List(outputs_.lists, outputs_.plan, kind, outputs_.first + frame);
  return {reinterpret_cast<Entry*>(list), reduction_->plan.list_limits[kind]};
}

void Reducer::Start(const CpuIntegrator& integrator, size_t frames, const Outputs& outputs) {
  reduction_ = &integrator.reduction;
  outputs_ = outputs;
  if (is_mean()) {
    sums_.Start(integrator.mean, frames);
  } else {
    bins_.Start(*reduction_, frames);
  }
  for (size_t frame = 0; lists(kPixelList) && frame < frames; ++frame) {
    listers_[frame] = PixelLister(*reduction_, List<ListedPixel>(kPixelList, frame));
  }
}

void Reducer::AddTile(uint32_t index, size_t frame, Tile& tile) {
  if (is_mean()) {
    sums_.AddTile(index, frame, tile);
  } else {
    bins_.AddTile(index, frame, tile);
  }
  if (lists(kPixelList)) listers_[frame].AddTile(*kernels_, index, tile);
}

void Reducer::EndGroup(uint32_t index, size_t group) {
  if (is_mean()) sums_.EndGroup(index, group);
}

void Reducer::AddFloats(size_t frame, ByteSpan pixels) {
  if (is_mean()) {
    sums_.AddFloats(frame, pixels);
  } else {
    bins_.AddFloats(frame, pixels);
  }
  if (lists(kPixelList)) listers_[frame].AddFloats(pixels);
}

void Reducer::Finish(size_t frame, double monitor) {
  const auto& [layout, results, unused, plan, first] = outputs_;
  const bool good = !std::isnan(monitor);
  const PatternRows rows = layout->Rows(results, plan, first + frame);
  const uint32_t invalid =
      is_mean() ? sums_.Finish(frame, monitor, rows) : bins_.Finish(frame, monitor, rows);
  layout->InvalidPixels(results, plan)[first + frame] = good ? invalid : 0;
  if (lists(kPixelList)) {
    layout->Found(results, plan, kPixelList)[first + frame] = good ? listers_[frame].found() : 0;
  }
  if (lists(kPeakList)) {
    layout->Found(results, plan, kPeakList)[first + frame] =
        good ? bins_.FindPeaks(frame, monitor, List<Peak>(kPeakList, frame)) : 0;
  }
}

}  // namespace powderd::cpu
