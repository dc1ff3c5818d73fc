// The file of one pattern, in the forms that GSAS-II, TOPAS, Dioptas, diffpy and SasView read, or
// with columns for each sector.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/result/cansas.h"
#include "client/formats/result/kept_values.h"
#include "client/formats/result/text_axis.h"

namespace powderd::formats {

class TextPattern {
 public:
  // Fails if the description has what the output's format cannot hold, or lacks what it needs.
  // `description` must outlive the result.
  static absl::StatusOr<TextPattern> Create(const Output& output,
                                            const ResultDescription& description);

  // The content of a good row's file.
  absl::StatusOr<std::string> Format(const RowView& row);
  // About how large that is.
  uint64_t bytes() const;
  const KeptValues& kept() const { return kept_; }
  // Of what the files so far could not hold.
  std::vector<std::string> warnings() const;

 private:
  TextPattern(const TextFormat& format, const ResultDescription& description, TextAxis axis);

  void SetAxis(TextAxis axis);
  // Takes the row's own wavelength, if rows have one, and the axis that follows from it.
  absl::Status FollowWavelength(const RowView& row);
  // `places` gets each point's place on the axis.
  absl::StatusOr<Points> PointsOf(const RowView& row, size_t sector, std::vector<size_t>& places);
  std::vector<std::string> Notes(const client::Row& row) const;
  // The notes and the values.
  std::vector<std::string> Comments(const RowView& row) const;
  // Those after the axis's, to the end of the line.
  std::string Headings() const;
  std::string CommentHeader(const RowView& row) const;
  std::string Fit2dHeader(const RowView& row, const Points& points) const;
  std::string GsasHeader(const RowView& row, const Points& points) const;
  std::string HeaderOf(const RowView& row, const Points& points) const;
  void AddCell(double value, std::string& line) const;
  absl::StatusOr<std::string> FormatSectors(const RowView& row);

  const TextFormat& format_;
  const ResultDescription& description_;
  KeptValues kept_;
  std::optional<size_t> wavelength_field_;  // Among the metadata, if each row has its own.
  std::optional<double> wavelength_;        // In metres.
  TextAxis axis_;
  std::vector<std::string> sectors_;  // Their labels.
  std::vector<std::string> axis_digits_;
  bool with_sigma_;
  uint64_t refused_bins_ = 0;  // Measured, but left out because they were not positive.
};

}  // namespace powderd::formats
