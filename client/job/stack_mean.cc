#include "client/job/stack_mean.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/job/frame_source.h"
#include "client/job/negative_values.h"
#include "client/job/scan_pixels.h"
#include "kernels/base/buffer_pool.h"
#include "kernels/base/parallel.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

constexpr float kInvalid = std::numeric_limits<float>::quiet_NaN();
// Of decoded frames: those that one thread takes, and those that wait to be added.
constexpr size_t kRunBytes = size_t{4} << 20;
constexpr size_t kBatchBytes = size_t{128} << 20;

absl::StatusOr<PixelRule> JudgeStack(const Options& options, const std::string& poni,
                                     formats::ScanReader& stack, const ScanPixels& pixels,
                                     std::span<const uint64_t> places) {
  Inputs inputs{
      .geometry = {.source = options.source, .maps = {}, .masks = {}},
      .rule = {options.stream, stack.pixel_type(), stack.shape(), pixels.fields().limits}};
  inputs.geometry.source.text = poni;
  inputs.geometry.source.shape = stack.shape();
  inputs.geometry.source.orientation = 3;  // These frames have no rings to judge it by.
  inputs.geometry.maps.mask = pixels.mask();
  const auto read = [&](uint64_t index) -> absl::StatusOr<Pixels> {
    const uint64_t number = stack.selection()[places[index]];
    const formats::StoredFrame frame = stack.ReadNumber(number);
    if (frame.status != client::FrameStatus::kGood) return Pixels();
    return pixels.Stored(inputs.rule, number, frame);
  };
  POWDERD_RETURN_IF_ERROR(JudgeFrames(places.size(), read, {}, inputs));
  return inputs.rule;
}

// Frames are decoded side by side, and added in their order.
class Sum {
 public:
  Sum(formats::ScanReader& stack, const ScanPixels& pixels, const PixelRule& rule)
      : stack_(stack),
        pixels_(pixels),
        rule_(rule),
        sums_(stack.shape().pixels()),
        counts_(stack.shape().pixels()) {}

  // Adds some of the first `places`, and returns the rest.
  std::span<const uint64_t> AddBatch(std::span<const uint64_t> places) {
    const size_t frame_bytes = sums_.size() * sizeof(float);
    const size_t longest = std::min<size_t>(1 + kRunBytes / frame_bytes, places.size());
    std::vector<Run> runs;
    for (size_t bytes = 0;
         !places.empty() && bytes < kBatchBytes && std::ssize(runs) < UsableCores();) {
      size_t count = 1;
      while (count < std::min(longest, places.size()) && places[count] == places[0] + count)
        ++count;
      runs.push_back({places[0], stack_.Plan(places[0], places[0] + count, kRunBytes)});
      bytes += runs.back().stored->frames() * frame_bytes;
      places = places.subspan(runs.back().stored->frames());
    }
    ParallelFor(runs.size(), [&](size_t i) { Decode(runs[i]); });
    for (const Run& run : runs) {
      for (const absl::StatusOr<Pixels>& frame : run.frames) Add(frame);
    }
    return places;
  }

  // `mask` is of the pixels that count in no frame.
  StackMean Finish(const std::optional<client::Image<uint8_t>>& mask) && {
    mean_.image = {stack_.shape(), Pixels(sums_.size(), kInvalid)};
    for (size_t i = 0; i < sums_.size(); ++i) {
      if (counts_[i] == 0 || (mask && mask->pixels[i] != 0)) continue;
      mean_.image.pixels[i] = static_cast<float>(sums_[i] / counts_[i]);
    }
    return std::move(mean_);
  }

 private:
  struct Run {
    uint64_t first = 0;
    std::unique_ptr<formats::FrameRun> stored;
    std::vector<absl::StatusOr<Pixels>> frames{};
  };

  void Decode(Run& run) const {
    const client::Buffer buffer = pool_.Allocate(run.stored->buffer_bytes());
    for (const formats::StoredFrame& frame : std::move(*run.stored).Read(buffer)) {
      const uint64_t number = stack_.selection()[run.first + run.frames.size()];
      if (frame.status != client::FrameStatus::kGood) {
        run.frames.emplace_back(absl::DataLossError(frame.problem));
      } else if (absl::StatusOr<Pixels> values = pixels_.Values(rule_, number, frame);
                 values.ok()) {
        InvalidateMarkers(*values);
        run.frames.push_back(std::move(values));
      } else {
        run.frames.emplace_back(Annotate(values.status(), absl::StrCat("frame ", number)));
      }
    }
  }

  void Add(const absl::StatusOr<Pixels>& frame) {
    if (!frame.ok()) {
      if (mean_.problem.empty()) mean_.problem = std::string(frame.status().message());
      return;
    }
    ++mean_.frames;
    const Pixels& values = *frame;
    for (size_t i = 0; i < values.size(); ++i) {
      const bool valid = !std::isnan(values[i]);
      sums_[i] += valid ? values[i] : 0;
      counts_[i] += valid ? 1 : 0;
    }
  }

  formats::ScanReader& stack_;
  const ScanPixels& pixels_;
  const PixelRule& rule_;
  const BufferPool<client::Buffer> pool_{};
  std::vector<double> sums_;
  std::vector<uint32_t> counts_;
  StackMean mean_;
};

}  // namespace

absl::StatusOr<StackMean> AverageStack(const Options& options, const std::string& poni,
                                       formats::ScanReader& stack, std::span<const uint64_t> places,
                                       std::vector<std::string>& files) {
  const ScanPixels::Choices choices{.masks = options.Applies(kScanMask),
                                    .as_stored = options.as_stored,
                                    .own_limit = options.stream.max_valid.has_value()};
  POWDERD_ASSIGN_OR_RETURN(const auto pixels, ScanPixels::Open(stack, choices, files));
  POWDERD_ASSIGN_OR_RETURN(const PixelRule rule, JudgeStack(options, poni, stack, *pixels, places));
  Sum sum(stack, *pixels, rule);
  while (!places.empty()) places = sum.AddBatch(places);
  client::StreamOptions steady;
  steady.mask = pixels->mask();
  rule.ApplyToDecoded(steady);
  if (!stack.gaps().empty()) AddMask({stack.shape(), stack.gaps()}, steady.mask);
  return std::move(sum).Finish(steady.mask);
}

void InvalidateMarkers(std::span<float> pixels) {
  const auto is_marker = [](float value) {
    return value == 32767 || value == -32768 || value == 65535 || std::abs(value) >= 0x1p31F;
  };
  std::ranges::replace_if(pixels, is_marker, kInvalid);
}

void InvalidateNegativeMarkers(const Options& options, client::Image<float>& image) {
  if (options.stream.no_dummy || options.stream.min_valid.value_or(0) < 0) return;
  Pixels judged = image.pixels;
  InvalidateMarkers(judged);
  const NegativeValues found = JudgeNegativeValues({&judged, 1}, image.shape, {});
  for (size_t i = 0; i < judged.size(); ++i) {
    const bool marked = found.kind == NegativeValues::kMarkers
                            ? judged[i] < 0
                            : !found.gaps.empty() && found.gaps[i] != 0;
    if (marked) image.pixels[i] = kInvalid;
  }
}

}  // namespace powderd::job
