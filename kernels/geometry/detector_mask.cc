// The pixels that a detector itself leaves out.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "kernels/geometry/bulk.h"
#include "kernels/geometry/detector.h"

namespace powderd {
namespace {

using Flags = std::vector<uint8_t>;

// `is_masked(row, column)` for each pixel.
template <typename IsMasked>
Flags Tabulate(FrameShape shape, const IsMasked& is_masked) {
  auto mask = LargeVector<uint8_t>(shape.pixels());
  ForEachPiece(mask.size(), [&](const Piece& piece) {
    ForEachCell(piece, shape.columns, [&](const Cell& cell) {
      mask[cell.index] = is_masked(cell.row, cell.column) ? 1 : 0;
    });
  });
  return mask;
}

Flags Crossed(const Detector& detector, const Flags& rows, const Flags& columns) {
  return Tabulate(detector.shape(),
                  [&](size_t row, size_t column) { return (rows[row] | columns[column]) != 0; });
}

// Marks each pixel along `axis` that holds any part of a gap, or of the seam within a module.
Flags GapLines(const DetectorAxis& axis, uint32_t gap, uint32_t seam) {
  Flags lines(axis.length);
  if (axis.module == 0) return lines;
  const uint64_t period = uint64_t{axis.module} + gap;
  const uint64_t seam_begin = axis.module / 2 - std::min(seam, axis.module) / 2;
  for (uint64_t i = 0; i < lines.size(); ++i) {
    const uint64_t begin = i * axis.binning % period;
    const uint64_t end = begin + axis.binning;
    // pyFAI leaves out the seam of a module that is cut off before its middle.
    const bool has_middle = begin + (lines.size() - i) * axis.binning > axis.module / 2;
    const bool on_seam = seam > 0 && has_middle && begin < seam_begin + seam && end > seam_begin;
    lines[i] = end > axis.module || on_seam ? 1 : 0;
  }
  return lines;
}

// Marks each pixel along `axis` that holds an unbinned one for which `is_masked`.
template <typename IsMasked>
Flags Lines(const DetectorAxis& axis, const IsMasked& is_masked) {
  Flags lines(axis.length);
  for (uint32_t i = 0; i < axis.length * axis.binning; ++i) {
    if (is_masked(i)) lines[i / axis.binning] = 1;
  }
  return lines;
}

Flags ChipRims(const DetectorAxis& axis) {
  return Lines(axis, [&](uint32_t i) {
    return i == 0 || i + 1 == axis.unbinned || IsOnBorder(i, axis.unbinned, axis.module);
  });
}

// The two double pixels between chips of 256 have become four.
Flags SplitPixels(const DetectorAxis& axis) {
  return Lines(axis, [&](uint32_t i) {
    const uint32_t within = i % axis.module;
    return within >= 255 && within + 1 < axis.module && (within - 255) % 258 < 4;
  });
}

Flags OutsideChips(const Detector& detector) {
  std::vector<std::array<Flags, 2>> blocks;
  for (const ChipBlock& block : detector.model->family->chips) {
    const auto outside = [](const DetectorAxis& axis, std::span<const uint32_t> starts) {
      return Lines(axis, [&](uint32_t i) {
        return std::ranges::none_of(starts, [&](uint32_t start) {
          return start > 0 && i >= start && i - start < axis.module;
        });
      });
    };
    blocks.push_back(
        {outside(detector.rows, block.rows), outside(detector.columns, block.columns)});
  }
  return Tabulate(detector.shape(), [&](size_t row, size_t column) {
    return std::ranges::all_of(
        blocks, [&](const auto& block) { return (block[0][row] | block[1][column]) != 0; });
  });
}

Flags OutsideDisc(const Detector& detector) {
  const double middle_row = std::floor(detector.rows.length / 2.0);
  const double middle_column = std::floor(detector.columns.length / 2.0);
  return Tabulate(detector.shape(), [&](size_t row, size_t column) {
    const double y = static_cast<double>(row) + 0.5 - middle_row;
    const double x = static_cast<double>(column) + 0.5 - middle_column;
    return y * y + x * x > middle_row * middle_row;
  });
}

Flags OutsideSpline(const Detector& detector) {
  const Spline& spline = *detector.spline;
  const SplineGrid y_shift(spline.y_shift, detector.shape(), 0.5, 0.5);
  const SplineGrid x_shift(spline.x_shift, detector.shape(), 0.5, 0.5);
  return Tabulate(detector.shape(), [&](size_t frame_row, size_t frame_column) {
    const size_t row = detector.rows.OnDetector(frame_row);
    const size_t column = detector.columns.OnDetector(frame_column);
    const double y = y_shift.At(row, column) + (static_cast<double>(row) + 0.5);
    const double x = x_shift.At(row, column) + (static_cast<double>(column) + 0.5);
    return x < spline.x_min || x > spline.x_max || y < spline.y_min || y > spline.y_max;
  });
}

}  // namespace

bool Detector::has_mask() const {
  const Masking masking = model->family->masking;
  if (masking == Masking::kGaps) return rows.module > 0;
  return masking == Masking::kOutsideSpline ? spline != nullptr : masking != Masking::kNone;
}

std::vector<uint8_t> Detector::Mask() const {
  const DetectorFamily& family = *model->family;
  switch (has_mask() ? family.masking : Masking::kNone) {
    case Masking::kNone:
      break;
    case Masking::kGaps:
      return Crossed(*this, GapLines(rows, family.gap.rows, 0),
                     GapLines(columns, family.gap.columns, family.seam_columns));
    case Masking::kChipRims:
      return Crossed(*this, ChipRims(rows), ChipRims(columns));
    case Masking::kSplitPixels:
      return Crossed(*this, SplitPixels(rows), SplitPixels(columns));
    case Masking::kOutsideChips:
      return OutsideChips(*this);
    case Masking::kOutsideDisc:
      return OutsideDisc(*this);
    case Masking::kOutsideSpline:
      return OutsideSpline(*this);
  }
  return LargeVector<uint8_t>(shape().pixels());
}

void Detector::MaskUnplaced(std::span<uint8_t> mask) const {
  ForEachPiece(corners.size(), [&](const Piece& piece) {
    ForEachCell(piece, columns.length, [&](const Cell& cell) {
      const size_t own =
          rows.OnDetector(cell.row) * columns.length + columns.OnDetector(cell.column);
      if (!HasPlace(corners[own])) mask[cell.index] = 1;
    });
  });
}

}  // namespace powderd
