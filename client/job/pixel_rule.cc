#include "client/job/pixel_rule.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/job/summed_markers.h"
#include "kernels/base/status_macros.h"
#include "kernels/chunk/transcoder.h"
#include "kernels/exact/pixel_rule.h"

namespace powderd::job {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <typename Pixel>
absl::StatusOr<Pixels> DecodeAs(const Chunk& chunk, size_t count, const powderd::PixelRule& rule) {
  // Fresh memory costs more than decoding, so the stored values lie in the end of the result.
  Pixels pixels(count);
  const size_t bytes = count * sizeof(Pixel);
  uint8_t* const stored = reinterpret_cast<uint8_t*>(pixels.data() + count) - bytes;
  POWDERD_RETURN_IF_ERROR(Transcoder().Decode(chunk, sizeof(Pixel), {stored, bytes}));
  std::array<Pixel, 1024> block{};
  for (size_t first = 0; first < count; first += block.size()) {
    const std::span values = std::span(block).first(std::min(block.size(), count - first));
    std::memcpy(values.data(), stored + first * sizeof(Pixel), values.size_bytes());
    std::ranges::transform(values, &pixels[first], [rule](Pixel value) {
      using Wide = std::conditional_t<std::is_integral_v<Pixel>, int64_t, float>;
      return rule.Invalid(Wide{value}) ? std::numeric_limits<float>::quiet_NaN()
                                       : static_cast<float>(value);
    });
  }
  return pixels;
}

std::string Text(double value) { return absl::StrFormat("%.10g", value); }

}  // namespace

size_t FramesToJudge(client::Shape shape) {
  constexpr uint64_t kPixels = uint64_t{1} << 24;
  return std::clamp<uint64_t>(kPixels / shape.pixels(), 2, 8);
}

bool IsBlank(const Pixels& frame) {
  return std::ranges::none_of(frame, [](float value) { return std::abs(value) > 0; });
}

PixelRule::PixelRule(const client::StreamOptions& given, client::PixelType type,
                     client::Shape shape, formats::ValueLimits detector)
    : dummy_(given.dummy),
      no_dummy_(given.no_dummy),
      given_min_(given.min_valid),
      given_max_(given.max_valid),
      type_(type),
      shape_(shape),
      detector_(std::move(detector)) {}

bool PixelRule::has_sign() const {
  return type_ == client::PixelType::kFloat32 || IsSignedInteger(static_cast<PixelType>(type_));
}

bool PixelRule::needs_frames() const {
  return has_sign() && !negatives_ && !no_dummy_ && !given_min_;
}

void PixelRule::Decide(std::span<const Pixels> first_frames, std::span<const Pixels> later_frames,
                       std::span<const uint8_t> mask, bool known_to_mark) {
  NegativeValues found = JudgeNegativeValues(first_frames, shape_, mask);
  negatives_ = found.kind;
  if (found.kind == NegativeValues::kAbsent) {
    const auto is_noisy = [&](const Pixels& frame) {
      const auto negatives = std::ranges::count_if(frame, [](float value) { return value < 0; });
      return 1000 * negatives > std::ssize(frame) &&
             JudgeNegativeValues({&frame, 1}, shape_, mask).kind == NegativeValues::kData;
    };
    const bool counts = known_to_mark && type_ != client::PixelType::kFloat32 &&
                        std::ranges::none_of(later_frames, is_noisy);
    negatives_ = counts ? NegativeValues::kMarkers : NegativeValues::kData;
  }
  if (!found.gaps.empty()) gaps_ = std::make_shared<std::vector<uint8_t>>(std::move(found.gaps));
}

bool PixelRule::counts_negatives() const {
  return has_sign() && min_valid().value_or(-kInfinity) < 0;
}

bool PixelRule::may_have_summed_markers() const {
  return PixelBytes(type_) == 4 && !no_dummy_ && !given_max_;
}

void PixelRule::FindSummedMarkers(const Pixels& frame) {
  below_summed_markers_ = LimitBelowSummedMarkers(frame, shape_);
}

PixelRule PixelRule::With(formats::ValueLimits detector) const {
  PixelRule other = *this;
  other.detector_ = std::move(detector);
  return other;
}

PixelRule PixelRule::With(client::PixelType type) const {
  PixelRule other = *this;
  other.type_ = type;
  return other;
}

std::optional<double> PixelRule::min_valid() const {
  if (given_min_) return given_min_;
  if (negatives_ == NegativeValues::kMarkers) return std::max(detector_.min_valid.value_or(0), 0.0);
  return negatives_ ? detector_.min_valid.value_or(-kInfinity) : detector_.min_valid;
}

std::optional<double> PixelRule::max_valid() const {
  const std::optional<double> most = given_max_ ? given_max_ : detector_.max_valid;
  if (!below_summed_markers_) return most;
  return std::min(most.value_or(kInfinity), *below_summed_markers_);
}

std::optional<double> PixelRule::Finite(std::optional<double> limit, double otherwise) const {
  if (type_ != client::PixelType::kFloat32 || no_dummy_) return limit;
  constexpr double kLargest = std::numeric_limits<float>::max();
  return std::clamp(limit.value_or(otherwise), -kLargest, kLargest);
}

std::vector<double> PixelRule::invalid_values() const {
  return no_dummy_ ? std::vector<double>() : detector_.markers;
}

std::vector<double> PixelRule::Markers() const {
  if (no_dummy_) return {};
  std::vector<double> markers = invalid_values();
  const double values = std::exp2(8 * PixelBytes(type_));
  if (type_ == client::PixelType::kFloat32) {
    markers.insert(markers.end(), {-0x1p63, -0x1p31, 0x1p31, 0x1p32, 0x1p63, 0x1p64});
  } else if (has_sign()) {
    markers.insert(markers.end(), {-values / 2, values / 2 - 1});
  } else {
    markers.push_back(values - 1);
    if (type_ == client::PixelType::kUint32) markers.push_back(values - 2);
  }
  std::ranges::sort(markers);
  markers.erase(std::ranges::unique(markers).begin(), markers.end());
  return markers;
}

absl::StatusOr<Pixels> PixelRule::Decode(const client::Frame& frame,
                                         std::span<const uint8_t> chunk) const {
  // The enums of the client and of the kernels are in the order of the API.
  IntegrationOptions options;
  options.pixel_type = static_cast<PixelType>(type_);
  if (dummy_) options.dummy = Dummy{dummy_->value, dummy_->delta};
  options.no_dummy = no_dummy_;
  options.min_valid = Finite(min_valid(), -kInfinity);
  options.max_valid = Finite(max_valid(), kInfinity);
  options.invalid_values = invalid_values();
  POWDERD_ASSIGN_OR_RETURN(const powderd::PixelRule rule,
                           MakePixelRule(options, std::nullopt, /*negative_markers=*/false));
  constexpr std::array kDecoders = {DecodeAs<uint8_t>, DecodeAs<int8_t>,   DecodeAs<uint16_t>,
                                    DecodeAs<int16_t>, DecodeAs<uint32_t>, DecodeAs<int32_t>,
                                    DecodeAs<float>};
  return kDecoders[static_cast<size_t>(type_)](
      {.encoding = static_cast<Encoding>(frame.EncodingOrDefault()),
       .pieces = {&chunk, 1},
       .block_bytes = frame.block_bytes,
       .frames_in_chunk = frame.frames_in_chunk,
       .index_in_chunk = frame.index_in_chunk},
      shape_.pixels(), rule);
}

void PixelRule::AddGaps(client::StreamOptions& stream) const {
  if (gaps_ != nullptr) AddMask({shape_, *gaps_}, stream.mask);
}

void PixelRule::ApplyTo(client::StreamOptions& stream) const {
  stream.pixel_type = type_;
  stream.min_valid = Finite(min_valid(), -kInfinity);
  stream.max_valid = Finite(max_valid(), kInfinity);
  stream.invalid_values = invalid_values();
  AddGaps(stream);
}

void PixelRule::ApplyToDecoded(client::StreamOptions& stream) const {
  stream.pixel_type = client::PixelType::kFloat32;
  stream.dummy.reset();
  stream.min_valid = -kInfinity;
  stream.max_valid.reset();
  AddGaps(stream);
}

std::string PixelRule::Summary(const std::vector<std::string>& masks) const {
  std::vector<std::string> invalid;
  if (type_ == client::PixelType::kFloat32) {
    invalid.emplace_back(no_dummy_ ? "NaN"
                                   : "NaN, infinities, the markers of 32 and 64-bit integers");
  }
  for (const double marker : type_ == client::PixelType::kFloat32 ? invalid_values() : Markers()) {
    invalid.push_back(Text(marker));
  }
  if (dummy_) {
    invalid.push_back(Text(dummy_->value) +
                      (dummy_->delta > 0 ? " +- " + Text(dummy_->delta) : ""));
  }
  const double least = min_valid().value_or(-kInfinity);
  if (least > (has_sign() ? -kInfinity : 0)) {
    invalid.push_back(least == 0 ? "negative values" : "values below " + Text(least));
  }
  if (max_valid().value_or(kInfinity) < kInfinity) {
    invalid.push_back("values above " + Text(max_valid().value_or(0)));
  }
  if (gaps_ != nullptr) {
    invalid.push_back(absl::StrCat(std::ranges::count(*gaps_, 1), " pixels in marked gaps"));
  }
  constexpr size_t kMostNamed = 6;
  std::string named =
      absl::StrJoin(std::span(masks).first(std::min(masks.size(), kMostNamed)), ", ");
  if (masks.size() > kMostNamed)
    absl::StrAppend(&named, " and ", masks.size() - kMostNamed, " more");
  return absl::StrCat("invalid pixels: ", invalid.empty() ? "none" : absl::StrJoin(invalid, ", "),
                      counts_negatives() ? "; negative values are data" : "",
                      "; masks: ", masks.empty() ? "none" : named);
}

void PixelRule::Record(std::vector<std::pair<std::string, formats::Value>>& settings) const {
  if (std::vector<double> markers = Markers(); !markers.empty()) {
    settings.emplace_back("markers", std::move(markers));
  }
  const double least = min_valid().value_or(-kInfinity);
  if (has_sign()) settings.emplace_back("negative_values", least < 0 ? "data" : "markers");
  if (least > -kInfinity) settings.emplace_back("min_valid", least);
  if (const std::optional<double> most = max_valid()) settings.emplace_back("max_valid", *most);
  if (gaps_ != nullptr) {
    settings.emplace_back("marked_gap_pixels", static_cast<int64_t>(std::ranges::count(*gaps_, 1)));
  }
}

void AddMask(const client::Image<uint8_t>& mask, std::optional<client::Image<uint8_t>>& sum) {
  if (!sum) {
    sum = mask;
    return;
  }
  std::ranges::transform(mask.pixels, sum->pixels, sum->pixels.begin(), std::bit_or<>());
}

}  // namespace powderd::job
