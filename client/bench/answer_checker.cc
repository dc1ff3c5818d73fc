#include "client/bench/answer_checker.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "kernels/base/compared_part.h"
#include "kernels/base/parallel.h"
#include "kernels/base/status_macros.h"

namespace powderd::bench {
namespace {

constexpr const char* kArrayNames[] = {"intensity", "sigma"};

std::span<const float> RowOf(const client::Patterns& patterns, size_t array, size_t row) {
  const std::span<const float> values = patterns.arrays[array].float32();
  const size_t bins = values.size() / patterns.invalid_pixels.size();
  return values.subspan(row * bins, bins);
}

absl::Status CompareArrays(const client::Patterns& patterns, size_t row,
                           const Reference& reference) {
  for (size_t array = 0; array < reference.arrays.size(); ++array) {
    const std::span<const float> values = RowOf(patterns, array, row);
    const std::vector<Expected>& expected = reference.arrays[array];
    if (values.size() != expected.size()) {
      return absl::DataLossError(absl::StrCat(values.size(), " bins, not ", expected.size()));
    }
    for (size_t bin = 0; bin < values.size(); ++bin) {
      if (expected[bin].Admits(values[bin])) continue;
      return absl::DataLossError(absl::StrFormat("%s in bin %d is %.9g but should be %.9g",
                                                 kArrayNames[array], bin, values[bin],
                                                 expected[bin].value));
    }
  }
  return absl::OkStatus();
}

template <typename Entry>
bool SameBits(std::span<const Entry> a, const std::vector<Entry>& b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
}

absl::Status ComparePixels(const client::Lists<client::ListedPixel>& lists, size_t row,
                           const Reference& reference) {
  if (lists.found[row] != reference.pixels_found) {
    return absl::DataLossError(
        absl::StrCat(lists.found[row], " pixels above the cut, not ", reference.pixels_found));
  }
  if (SameBits(lists[row], reference.pixels)) return absl::OkStatus();
  return absl::DataLossError("the list has other pixels or values than those above the cut");
}

absl::Status ComparePeaks(const client::Lists<client::Peak>& lists, size_t row,
                          std::span<const ExpectedPeak> peaks, uint32_t limit) {
  const std::span<const client::Peak> listed = lists[row];
  size_t next = 0;
  for (const ExpectedPeak& expected : peaks) {
    if (next == limit || (next < listed.size() && listed[next].index < expected.index)) break;
    if (next == listed.size() || listed[next].index != expected.index) {
      if (expected.doubtful) continue;
      return absl::DataLossError(absl::StrCat("the peak at pixel ", expected.index, " is missing"));
    }
    const client::Peak& peak = listed[next++];
    if (expected.doubtful ||
        (expected.row.Admits(peak.row) && expected.column.Admits(peak.column) &&
         expected.intensity.Admits(peak.intensity) && expected.sigma.Admits(peak.sigma))) {
      continue;
    }
    return absl::DataLossError(absl::StrFormat(
        "the peak at (%.9g, %.9g) with %.9g +- %.9g should be at (%.9g, %.9g) with %.9g +- %.9g",
        peak.row, peak.column, peak.intensity, peak.sigma, expected.row.value,
        expected.column.value, expected.intensity.value, expected.sigma.value));
  }
  if (next < listed.size()) {
    return absl::DataLossError(absl::StrCat("pixel ", listed[next].index, " is no peak"));
  }
  const auto sure = std::ranges::count(peaks, false, &ExpectedPeak::doubtful);
  if (lists.found[row] >= sure && lists.found[row] <= peaks.size()) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(lists.found[row], " peaks, not ", sure));
}

absl::Status CompareBits(std::span<const float> values, std::span<const float> first, uint64_t pass,
                         const char* name) {
  if (values.size() != first.size()) {
    return absl::DataLossError(absl::StrCat(values.size(), " bins, not ", first.size()));
  }
  const auto [start, count] = ComparedPart(values.size() * sizeof(float), pass);
  const auto bytes = [](std::span<const float> floats) {
    return reinterpret_cast<const uint8_t*>(floats.data());
  };
  if (std::memcmp(bytes(values) + start, bytes(first) + start, count) == 0) return absl::OkStatus();
  const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
  const auto [now, before] = std::ranges::mismatch(values, first, {}, bits, bits);
  return absl::DataLossError(absl::StrFormat("%s in bin %d is %.9g but was %.9g the first time",
                                             name, now - values.begin(), *now, *before));
}

}  // namespace

absl::StatusOr<std::unique_ptr<AnswerChecker>> AnswerChecker::Create(
    std::span<const Geometry* const> geometries, const client::StreamOptions& options,
    const Workload& workload) {
  const size_t count = geometries.size();
  std::vector<client::Reduction> reductions = options.reductions;
  reductions.resize(count);
  std::vector<std::optional<ReferenceMaker>> makers(count);
  ParallelFor(count, [&](size_t i) { makers[i].emplace(*geometries[i]); });
  std::vector<absl::StatusOr<Reference>> references(workload.frames.size() * count);
  ParallelFor(references.size(), [&](size_t i) {
    references[i] =
        makers[i % count]->Compute(options, reductions[i % count], workload.frames[i / count]);
  });
  std::unique_ptr<AnswerChecker> checker(
      new AnswerChecker(references.size(), options.pixel_type != client::PixelType::kFloat32));
  for (size_t i = 0; i < references.size(); ++i) {
    KnownFrame& frame = checker->frames_[i];
    frame.number = workload.frames[i / count].frame.id;
    POWDERD_RETURN_IF_ERROR(Annotate(references[i].status(), absl::StrCat("frame ", frame.number)));
    frame.reference = *std::move(references[i]);
    frame.peak_limit = reductions[i % count].peaks.value_or(client::PeakSearch()).limit;
    checker->pixels_per_frame_ += frame.reference.pixels_found;
    checker->peaks_per_frame_ += static_cast<double>(
        std::ranges::count(frame.reference.peaks, false, &ExpectedPeak::doubtful));
  }
  checker->pixels_per_frame_ /= static_cast<double>(workload.frames.size());
  checker->peaks_per_frame_ /= static_cast<double>(workload.frames.size());
  return checker;
}

absl::Status AnswerChecker::Check(const client::Results& results) {
  if (!results.errors.empty()) {
    return absl::DataLossError(
        absl::StrCat("the daemon refused a good frame: ", results.errors.front().message));
  }
  const size_t count = results.patterns.size();
  for (size_t row = 0; row < results.rows.size(); ++row) {
    for (size_t i = 0; i < count; ++i) {
      KnownFrame& frame = frames_[(results.rows[row].frame_id * count + i) % frames_.size()];
      if (const absl::Status status = CheckRow(results.patterns[i], row, frame); !status.ok()) {
        return Annotate(status, absl::StrCat("wrong answer for frame ", frame.number));
      }
    }
  }
  answers_checked_ += results.rows.size();
  return absl::OkStatus();
}

absl::Status AnswerChecker::CompareWithReference(const client::Patterns& patterns, size_t row,
                                                 const KnownFrame& frame) {
  POWDERD_RETURN_IF_ERROR(CompareArrays(patterns, row, frame.reference));
  if (!patterns.peaks) return absl::OkStatus();
  return ComparePeaks(*patterns.peaks, row, frame.reference.peaks, frame.peak_limit);
}

absl::Status AnswerChecker::CheckRow(const client::Patterns& patterns, size_t row,
                                     KnownFrame& frame) const {
  if (patterns.invalid_pixels[row] != frame.reference.invalid_pixels) {
    return absl::DataLossError(absl::StrCat(patterns.invalid_pixels[row], " invalid pixels, not ",
                                            frame.reference.invalid_pixels));
  }
  if (patterns.pixels) {
    POWDERD_RETURN_IF_ERROR(ComparePixels(*patterns.pixels, row, frame.reference));
  }
  if (!same_bits_) return CompareWithReference(patterns, row, frame);

  std::call_once(frame.first_answer, [&] {
    frame.first_verdict = CompareWithReference(patterns, row, frame);
    for (size_t array = 0; array < frame.reference.arrays.size(); ++array) {
      const std::span<const float> values = RowOf(patterns, array, row);
      frame.first_arrays.emplace_back(values.begin(), values.end());
    }
    frame.reference.arrays.clear();
    if (!patterns.peaks) return;
    const std::span<const client::Peak> peaks = (*patterns.peaks)[row];
    frame.first_peaks.assign(peaks.begin(), peaks.end());
    frame.first_peaks_found = patterns.peaks->found[row];
  });
  POWDERD_RETURN_IF_ERROR(frame.first_verdict);
  if (patterns.peaks && (patterns.peaks->found[row] != frame.first_peaks_found ||
                         !SameBits((*patterns.peaks)[row], frame.first_peaks))) {
    return absl::DataLossError("the peaks are not those of the first time");
  }
  const uint64_t pass = frame.answers++;
  for (size_t array = 0; array < frame.first_arrays.size(); ++array) {
    POWDERD_RETURN_IF_ERROR(CompareBits(RowOf(patterns, array, row), frame.first_arrays[array],
                                        pass, kArrayNames[array]));
  }
  return absl::OkStatus();
}

absl::Status CheckOrder(const client::Results& results, uint64_t& next_id) {
  for (const client::Row& row : results.rows) {
    if (row.frame_id != next_id) {
      return absl::DataLossError(
          absl::StrCat("answer ", row.frame_id, " came where answer ", next_id, " was due"));
    }
    ++next_id;
  }
  return absl::OkStatus();
}

}  // namespace powderd::bench
