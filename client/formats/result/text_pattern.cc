#include "client/formats/result/text_pattern.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/formats/printable.h"
#include "client/formats/result/text_names.h"
#include "client/formats/units.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/version.h"

namespace powderd::formats {
namespace {

using client::Quantity;

constexpr size_t kGsasRecordBytes = 80;
constexpr double kCentidegrees = 100;

bool HasSigma(const ResultDescription& description) {
  return std::ranges::count(description.outputs, Quantity::kSigma) > 0;
}

// The first GSAS reads records of one length. A longer comment goes on in the next.
std::string GsasRecords(std::string line) {
  std::string records;
  while (true) {
    const std::string_view first = FirstBytes(line, kGsasRecordBytes);
    records.append(first).append(kGsasRecordBytes - first.size(), ' ').append("\r\n");
    if (first.size() == line.size()) return records;
    line.replace(0, first.size(), "#");
  }
}

// GSAS-II takes any comment with "=" for a setting, such as a temperature or an angle.
std::string Comment(const KeptValue& value) {
  const std::string& units = value.field->units;
  const std::string text =
      absl::StrCat(value.field->name, ": ", value.text, units.empty() ? "" : " ", units);
  return absl::StrReplaceAll(Printable(text), {{"=", "\\x3d"}});
}

// The kept value that the rows of an energy scan have.
std::optional<size_t> WavelengthField(const ResultDescription& description) {
  if (description.geometries[0].provenance.wavelength) return std::nullopt;
  for (size_t place = 0; place < description.metadata.size(); ++place) {
    const MetadataField& field = description.metadata[place];
    if (field.name == "wavelength" && field.units == "m" && field.texts.empty()) return place;
  }
  return std::nullopt;
}

// Before any row is known. Where each has its own wavelength, a short one stands in.
absl::StatusOr<TextAxis> FirstAxis(const ResultDescription& description, const std::string& unit) {
  constexpr double kShort = 1e-11;
  return MakeTextAxis(
      description, unit,
      WavelengthField(description) ? kShort : description.geometries[0].provenance.wavelength);
}

// GSAS's other kinds of bank, such as SLOG, are for time of flight.
absl::Status CheckOneStep(const std::string& path, const ResultDescription& description) {
  POWDERD_ASSIGN_OR_RETURN(const TextAxis own,
                           FirstAxis(description, description.geometries[0].radial.unit));
  if (own.HasEqualSteps()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      path +
      " would state one step, but the bins are unequal; name a .xye file, which GSAS-II reads too");
}

}  // namespace

absl::StatusOr<TextPattern> TextPattern::Create(const Output& output,
                                                const ResultDescription& description) {
  const auto is_cake = [](const auto& rows) { return rows && rows->sectors.empty(); };
  if (description.geometries.size() != 1 || is_cake(description.geometries[0].azimuthal) ||
      description.growing || description.map) {
    return absl::InvalidArgumentError(absl::StrCat(
        output.path,
        " takes one 1-D pattern a frame; name a .h5 file for cakes or several geometries"));
  }
  if (description.pixels || description.peaks) {
    return absl::InvalidArgumentError(output.path + " holds no pixels or peaks; name a .h5 file");
  }
  if (description.geometries[0].azimuthal) POWDERD_RETURN_IF_ERROR(CheckTakesSectors(output.path));
  const TextFormat& format = *FindTextFormat(output.path);
  std::string unit = UnitOf(format.format);
  if (unit.empty())
    unit = output.unit.empty() ? description.geometries[0].radial.unit : output.unit;
  absl::StatusOr<TextAxis> axis = FirstAxis(description, unit);
  POWDERD_RETURN_IF_ERROR(Annotate(axis.status(), "cannot write " + output.path));
  if (format.errors == Errors::kRequired && !HasSigma(description)) {
    const bool has_angles = FirstAxis(description, UnitOf(OutputFormat::kXy)).ok();
    return absl::InvalidArgumentError(absl::StrCat(
        output.path, " needs an error model; integrate with --error-model poisson-counts, or name ",
        has_angles ? "a .xy, .chi or .csv file" : "a .dat or .csv file, with --unit " + unit));
  }
  if (format.header == Header::kGsas)
    POWDERD_RETURN_IF_ERROR(CheckOneStep(output.path, description));
  return TextPattern(format, description, *std::move(axis));
}

TextPattern::TextPattern(const TextFormat& format, const ResultDescription& description,
                         TextAxis axis)
    : format_(format),
      description_(description),
      kept_(description),
      wavelength_field_(WavelengthField(description)),
      wavelength_(description.geometries[0].provenance.wavelength),
      sectors_(SectorLabels(description)),
      with_sigma_(format.errors != Errors::kNone && HasSigma(description)) {
  SetAxis(std::move(axis));
}

void TextPattern::SetAxis(TextAxis axis) {
  axis_ = std::move(axis);
  axis_digits_.clear();
  for (double& center : axis_.centers) {
    if (format_.header == Header::kGsas) center *= kCentidegrees;
    axis_digits_.push_back(Digits(center));
  }
}

absl::Status TextPattern::FollowWavelength(const RowView& row) {
  if (!wavelength_field_) return absl::OkStatus();
  const double metres = row.kept(description_, *wavelength_field_);
  if (wavelength_ == metres) return absl::OkStatus();
  wavelength_ = IsXRayWavelength(metres) ? std::optional(metres) : std::nullopt;
  if (axis_.unit == description_.geometries[0].radial.unit) return absl::OkStatus();
  POWDERD_ASSIGN_OR_RETURN(TextAxis axis, MakeTextAxis(description_, axis_.unit, wavelength_));
  SetAxis(std::move(axis));
  return absl::OkStatus();
}

uint64_t TextPattern::bytes() const {
  constexpr uint64_t kLineBytes = 28;  // Two numbers with all their digits.
  if (!sectors_.empty()) return axis_.bins.size() * sectors_.size() * kLineBytes / 2;
  return axis_.bins.size() * (format_.header == Header::kGsas ? kGsasRecordBytes : kLineBytes);
}

std::vector<std::string> TextPattern::warnings() const {
  std::vector<std::string> warnings;
  if (refused_bins_ > 0) {
    warnings.push_back(
        absl::StrCat(refused_bins_,
                     " bins are left out because they are not positive, which GSAS-II cannot "
                     "read; a .fxye, .xy, .dat, .csv or .h5 file keeps them"));
  }
  if (format_.header == Header::kGsas && !axis_.HasEqualSteps()) {
    warnings.emplace_back(
        "the angles are converted, so their steps vary and the BANK line has only the mean one; "
        "GSAS-II reads each angle, and for other programs integrate with --unit 2th_deg");
  }
  const bool has_temperature = format_.format != OutputFormat::kXy &&
                               format_.format != OutputFormat::kChi &&
                               format_.format != OutputFormat::kCsv;
  if (const MetadataField* field = kept_.TemperatureWithoutUnits(); field && has_temperature) {
    warnings.push_back(absl::StrCat(
        field->name, " has no units, so GSAS-II and SasView are given no temperature; name them, ",
        "as in --keep 'T (K)=NAME' or 'T (degC)=NAME'"));
  }
  return warnings;
}

absl::StatusOr<Points> TextPattern::PointsOf(const RowView& row, size_t sector,
                                             std::vector<size_t>& places) {
  const client::Patterns& patterns = row.results->patterns[0];
  const client::ResultArray& intensities = *patterns.Find(Quantity::kIntensity);
  const client::ResultArray* sigmas = with_sigma_ ? patterns.Find(Quantity::kSigma) : nullptr;
  const client::ResultArray* normalizations = patterns.Find(Quantity::kSumNormalization);
  const client::ResultArray* variances = patterns.Find(Quantity::kSumVariance);
  const auto stored = [this](double value) -> double {
    const bool single = description_.float_type == client::FloatType::kFloat32;
    return single ? static_cast<float>(value) : value;
  };
  const client::Geometry& geometry = description_.geometries[0];
  // Columns of sectors are not for GSAS-II.
  const bool only_positive = format_.bins == Bins::kPositive && sectors_.empty();
  Points points;
  for (size_t place = 0; place < axis_.bins.size(); ++place) {
    const size_t bin = sector * geometry.radial.bins + axis_.bins[place];
    if (!axis_.filled && geometry.unreached[bin]) continue;
    const size_t at = row.index * geometry.bins() + bin;
    const double intensity = stored(intensities[at]);
    double sigma = sigmas != nullptr ? stored((*sigmas)[at]) : 1;
    if (!std::isfinite(intensity) || !std::isfinite(sigma)) continue;
    if (only_positive && (intensity <= 0 || sigma <= 0)) {
      ++refused_bins_;
      continue;
    }
    // The sums are the sample's, while sigma may have a part from the background.
    if (format_.bins == Bins::kNeverExact && with_sigma_ &&
        (variances != nullptr ? (*variances)[at] : sigma) == 0) {
      if (normalizations != nullptr) {
        const double normalization = (*normalizations)[at];
        if (normalization > 0) sigma = stored(std::hypot(sigma, 1 / normalization));
      } else if (TextSetting(description_, "error_model") != "poisson") {
        return absl::InvalidArgumentError(
            "it gives a bin without a count the sigma of one count, which takes the output "
            "sum_normalization; integrate with --sums (sums=True), or name a .csv file");
      }
    }
    places.push_back(place);
    points.axis.push_back(axis_.centers[place]);
    points.intensity.push_back(intensity);
    if (sigmas != nullptr) points.sigma.push_back(sigma);
  }
  return points;
}

std::vector<std::string> TextPattern::Notes(const client::Row& row) const {
  std::vector<std::string> notes = {absl::StrCat("Program: powderd ", Version()),
                                    "Geometry: " + Printable(description_.geometries[0].name),
                                    absl::StrCat("Frame: ", row.frame_id)};
  if (!description_.averages.empty()) {
    notes.push_back("Average: " + Printable(description_.averages[0]));
  }
  if (!sectors_.empty()) {
    notes.push_back("Sectors: in " +
                    Printable(UnitOfSectors(*description_.geometries[0].azimuthal)));
  }
  if (description_.merges()) notes.push_back(absl::StrCat("Frames merged: ", row.good_frames));
  if (!description_.background.empty()) {
    notes.push_back("Background: subtracted, times " + Digits(description_.background_scale));
  }
  if (const std::string unit = TextSetting(description_, "intensity_unit"); !unit.empty()) {
    notes.push_back("Intensity unit: " + Printable(unit));
  }
  return notes;
}

std::vector<std::string> TextPattern::Comments(const RowView& row) const {
  std::vector<std::string> comments = Notes(row.row());
  const std::vector<KeptValue> values = kept_.Of(row);
  for (const KeptValue& value : values) comments.push_back(Comment(value));
  // GSAS-II takes this for kelvin, and fails to if a unit follows.
  if (const auto kelvin = TemperatureOf(values)) {
    comments.push_back(absl::StrFormat("Temperature = %.12g", *kelvin));
  }
  return comments;
}

std::string TextPattern::Headings() const {
  const char* const gap = format_.header == Header::kHeadings ? "," : " ";
  std::string line;
  for (size_t i = 0; i < std::max<size_t>(sectors_.size(), 1); ++i) {
    const std::string label = sectors_.empty() ? "" : absl::StrCat("(", sectors_[i], ")");
    absl::StrAppend(&line, gap, "I", label);
    if (with_sigma_) absl::StrAppend(&line, gap, "sigma", label);
  }
  return line + "\n";
}

// GSAS-II converts q with a wavelength from the comments. Of a .qye file, newer releases take the
// second word of the first comment with "wavelength". Older ones take the first word of the first
// comment with a "q", whatever the ending, so there must be none unless the axis is q.
std::string TextPattern::CommentHeader(const RowView& row) const {
  const std::string unit = Printable(axis_.unit);
  std::string header;
  if (const auto& metres = wavelength_) {
    const bool nanometres = unit == "q_nm^-1";
    const double length = *metres * (nanometres ? 1e9 : 1e10);
    if (format_.format == OutputFormat::kQye) {
      absl::StrAppendFormat(&header, "# wavelength: %.12g angstrom\n", length);
    }
    absl::StrAppendFormat(&header, "# %.12g %s is the wavelength, and the axis is %s\n", length,
                          nanometres ? "nm" : "angstrom", unit);
  }
  const char* const letter = unit.starts_with('q') ? "q" : "\\x71";
  for (const std::string& comment : Comments(row)) {
    absl::StrAppend(&header, "# ", absl::StrReplaceAll(comment, {{"q", letter}}), "\n");
  }
  absl::StrAppend(&header, "# ", unit.empty() ? "bin" : unit, Headings());
  return header;
}

// In a line that has "2-Theta", GSAS-II looks for nothing else.
std::string TextPattern::Fit2dHeader(const RowView& row, const Points& points) const {
  std::string title = absl::StrCat("2-Theta pattern of frame ", row.row().frame_id);
  if (!description_.background.empty()) title += "; background subtracted";
  for (const KeptValue& value : kept_.Of(row)) {
    if (value.field->asked || value.field->name == kFileField) title += "; " + Comment(value);
  }
  return absl::StrFormat("%s\n2-Theta Angle (Degrees)\nIntensity\n%11d\n", title,
                         points.axis.size());
}

// Each record of FXYE has its own angle, and GSAS-II reads no number of the BANK line but its
// first.
std::string TextPattern::GsasHeader(const RowView& row, const Points& points) const {
  std::string header = GsasRecords(absl::StrCat("Powder pattern of frame ", row.row().frame_id));
  if (const auto& metres = wavelength_) {
    header += GsasRecords(absl::StrFormat("# Wavelength: %.12g angstrom", *metres * 1e10));
  }
  for (const std::string& comment : Comments(row)) header += GsasRecords("# " + comment);
  const size_t count = points.axis.size();
  const double first = count > 0 ? points.axis.front() : 0;
  if (!axis_.HasEqualSteps()) {
    header +=
        GsasRecords("# The angles are converted, so their steps vary; BANK has the mean step");
  }
  return header + GsasRecords(absl::StrFormat("BANK 1 %d %d CONS %.9g %.9g 0 0 FXYE", count, count,
                                              first, axis_.Step()));
}

std::string TextPattern::HeaderOf(const RowView& row, const Points& points) const {
  if (!sectors_.empty() && format_.header != Header::kHeadings) return CommentHeader(row);
  switch (format_.header) {
    case Header::kNone:
      break;
    case Header::kComments:
      return CommentHeader(row);
    case Header::kCommentsIfAsked:
      return kept_.any_asked() ? CommentHeader(row) : "";
    case Header::kFit2d:
      return Fit2dHeader(row, points);
    case Header::kGsas:
      return GsasHeader(row, points);
    case Header::kHeadings:
      return CsvCell(axis_.unit.empty() ? "bin" : axis_.unit) + Headings();
  }
  return "";
}

void TextPattern::AddCell(double value, std::string& line) const {
  const bool is_csv = format_.header == Header::kHeadings;
  line += is_csv ? ',' : ' ';
  if (is_csv && std::isnan(value)) return;
  const bool single = description_.float_type == client::FloatType::kFloat32;
  line += single ? Digits(static_cast<float>(value)) : Digits(value);
}

// A bin has a line if any sector has it, and is NaN in the others.
absl::StatusOr<std::string> TextPattern::FormatSectors(const RowView& row) {
  std::vector<std::string> lines = axis_digits_;
  std::vector<bool> used(lines.size());
  for (size_t sector = 0; sector < sectors_.size(); ++sector) {
    std::vector<size_t> places;
    POWDERD_ASSIGN_OR_RETURN(const Points points, PointsOf(row, sector, places));
    for (size_t place = 0, point = 0; place < lines.size(); ++place) {
      const bool has = point < places.size() && places[point] == place;
      AddCell(has ? points.intensity[point] : NAN, lines[place]);
      if (with_sigma_) AddCell(has ? points.sigma[point] : NAN, lines[place]);
      if (!has) continue;
      used[place] = true;
      ++point;
    }
  }
  std::string text = HeaderOf(row, {});
  for (size_t place = 0; place < lines.size(); ++place) {
    if (used[place]) text.append(lines[place]).push_back('\n');
  }
  return text;
}

absl::StatusOr<std::string> TextPattern::Format(const RowView& row) {
  POWDERD_RETURN_IF_ERROR(FollowWavelength(row));
  if (!sectors_.empty()) return FormatSectors(row);
  std::vector<size_t> places;
  POWDERD_ASSIGN_OR_RETURN(const Points points, PointsOf(row, 0, places));
  if (format_.format == OutputFormat::kCanSas) {
    return CanSasFile(description_, row.row(), points, kept_.Of(row), Notes(row.row()),
                      wavelength_);
  }
  std::string text = HeaderOf(row, points);
  std::string line;
  for (size_t point = 0; point < places.size(); ++point) {
    line = axis_digits_[places[point]];
    AddCell(points.intensity[point], line);
    if (with_sigma_) AddCell(points.sigma[point], line);
    if (format_.header == Header::kGsas) {
      text += GsasRecords(line);
    } else {
      text.append(line).push_back('\n');
    }
  }
  return text;
}

}  // namespace powderd::formats
