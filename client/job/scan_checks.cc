#include "client/job/scan_checks.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/formats/printable.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

constexpr double kWavelengthMismatch = 0.02;
// A thousandth to either side: readings scatter by less, and it moves a ring by about one bin.
constexpr double kDrift = 2e-3;
constexpr double kAngleDrift = 0.02;  // In degrees.
constexpr double kShiftDrift = 1e-4;  // In metres: about a pixel.

struct Spread {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
  std::string field{};
  bool by_frame = true;  // So that fewer frames may have less of it.
  std::vector<double> by_place{};

  bool empty() const { return low > high; }
  bool varies() const { return !empty() && high > low * (1 + kDrift); }
  double middle() const { return (low + high) / 2; }
  void Add(double value) {
    low = std::fmin(low, value);
    high = std::fmax(high, value);
  }
};

// kMeasured leaves out a detector's settings, and lists that are not by frame.
enum class Take : uint8_t { kAll, kMeasured };

// Over the selected frames.
Spread SpreadOf(const formats::ScanReader& scan, formats::Readings formats::FileFields::* quantity,
                Take take) {
  Spread spread;
  const std::vector<formats::FileFields>& files = scan.metadata().files;
  const auto unknown = [&](const formats::FileFields& file) {
    return (file.*quantity).values.empty();
  };
  if (std::ranges::all_of(files, unknown)) return spread;
  std::vector<bool> seen(files.size());
  spread.by_place.assign(scan.frames(), NAN);
  for (uint64_t place = 0; place < scan.frames(); ++place) {
    const std::optional<formats::FrameOrigin> origin = scan.Origin(scan.selection()[place]);
    if (!origin) continue;
    const formats::StackSize size = files[origin->location].size;
    const auto& [location, values, setting] = files[origin->location].*quantity;
    double& own = spread.by_place[place];
    if (values.size() == 1 && (take == Take::kAll || !setting)) {
      own = values[0];
    } else if (values.size() > 1 && values.size() == size.images) {
      own = values[origin->image];
    } else if (values.size() > 1 && values.size() == size.images * size.channels) {
      own = values[origin->image * size.channels + origin->channel];
    } else if (take == Take::kAll && !seen[origin->location]) {
      for (const double value : values) spread.Add(value);
      spread.by_frame = spread.by_frame && values.size() <= 1;
    }
    spread.Add(own);
    seen[origin->location] = true;
    if (spread.field.empty() && !spread.empty()) spread.field = location.ToString();
  }
  return spread;
}

std::string Angstrom(double metres) { return absl::StrFormat("%.6g", metres * 1e10); }

absl::Status CheckSteady(const Spread& wavelengths, bool registered) {
  if (!wavelengths.varies()) return absl::OkStatus();
  std::string ways =
      registered ? "a --geometry in 2th_deg"
                 : "--wavelength VALUE or --energy VALUE for each frame's own, or --unit 2th_deg";
  if (wavelengths.by_frame && !registered)
    ways += ", or --wavelength file with the --frames of one wavelength";
  return absl::FailedPreconditionError(
      absl::StrCat("the wavelength changes along the scan, from ", Angstrom(wavelengths.low),
                   " to ", Angstrom(wavelengths.high), " angstrom (", wavelengths.field,
                   "), so no one axis of q or d fits; give ", ways,
                   ", or --wavelength poni to use the PONI's for all"));
}

// A file's pixel size may be stale or in the wrong unit, so only what a binning explains counts.
bool Differs(std::optional<double> file, double poni) {
  const double ratio = std::max(file.value_or(poni) / poni, poni / file.value_or(poni));
  return ratio > 1.9 && ratio < 16.5 && std::abs(ratio / std::round(ratio) - 1) < 0.03;
}

// Under a binning, writers give the size of the binned pixels or of the sensor's. So a PONI with
// the file's size may be for either, and only one with the multiple is surely for the binned
// frames.
bool IsOfBinnedPixels(const formats::Readout& readout, double pixel1, double pixel2) {
  const auto fits = [&readout](std::optional<double> file, double poni) {
    return file && std::abs(*file * readout.binning / poni - 1) < 0.03;
  };
  return fits(readout.pixel1, pixel1) && fits(readout.pixel2, pixel2);
}

}  // namespace

absl::Status CheckWavelength(const formats::ScanReader& scan, std::optional<double> wavelength,
                             bool registered) {
  const Spread monochromator = SpreadOf(scan, &formats::FileFields::monochromator, Take::kAll);
  POWDERD_RETURN_IF_ERROR(CheckSteady(monochromator, registered));
  // Its value is often stale, but a change is a change.
  POWDERD_RETURN_IF_ERROR(
      CheckSteady(SpreadOf(scan, &formats::FileFields::beam, Take::kMeasured), registered));
  if (!wavelength || monochromator.empty() ||
      std::abs(*wavelength / monochromator.middle() - 1) <= kWavelengthMismatch) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "the PONI's wavelength is ", Angstrom(*wavelength), " angstrom, but the scan's is ",
      Angstrom(monochromator.middle()), " (", monochromator.field,
      "); give the PONI of this scan, or choose with --wavelength poni",
      registered ? "" : " or --wavelength file"));
}

absl::StatusOr<double> ScanWavelength(const formats::ScanReader& scan) {
  Spread spread = SpreadOf(scan, &formats::FileFields::monochromator, Take::kAll);
  const Spread beam = SpreadOf(scan, &formats::FileFields::beam, Take::kMeasured);
  POWDERD_RETURN_IF_ERROR(CheckSteady(beam, /*registered=*/false));
  if (spread.empty()) spread = SpreadOf(scan, &formats::FileFields::beam, Take::kAll);
  POWDERD_RETURN_IF_ERROR(CheckSteady(spread, /*registered=*/false));
  if (!spread.empty()) return spread.middle();
  return absl::NotFoundError(
      absl::StrCat("--wavelength file: ", scan.location().file,
                   " has none in an NXmonochromator or an NXbeam; leave the flag out"));
}

std::optional<formats::FrameValues> ChangingWavelengths(const formats::ScanReader& scan) {
  Spread spread = SpreadOf(scan, &formats::FileFields::monochromator, Take::kAll);
  if (!spread.varies()) spread = SpreadOf(scan, &formats::FileFields::beam, Take::kMeasured);
  if (!spread.varies()) return std::nullopt;
  for (double& wavelength : spread.by_place) wavelength *= 1e10;
  return {{{.name = "wavelength", .units = "angstrom"}, std::move(spread.by_place)}};
}

absl::Status CheckStandsStill(const formats::ScanReader& scan) {
  const Spread distance = SpreadOf(scan, &formats::FileFields::distance, Take::kMeasured);
  const Spread angle = SpreadOf(scan, &formats::FileFields::angle, Take::kMeasured);
  const Spread shift = SpreadOf(scan, &formats::FileFields::shift, Take::kMeasured);
  const bool turns = angle.high - angle.low > kAngleDrift;
  if (!turns && !distance.varies() && shift.high - shift.low <= kShiftDrift)
    return absl::OkStatus();
  const Spread& along = distance.varies() ? distance : shift;
  const Spread& moved = turns ? angle : along;
  return absl::FailedPreconditionError(
      absl::StrCat("the detector moves along the scan, from ", moved.low, " to ", moved.high,
                   turns ? " degrees (" : " m (", moved.field,
                   "), so no one geometry fits; give a goniometer file as --poni, with --position, "
                   "or select the --frames of one position, or give --as-stored"));
}

absl::Status CheckReadout(const std::string& source, const formats::Readout& readout,
                          const Poni& poni, const Detector& detector) {
  const double pixel1 = detector.rows.pixel;
  const double pixel2 = detector.columns.pixel;
  const bool fits = IsOfBinnedPixels(readout, pixel1, pixel2);
  std::string what;
  if (!fits && (Differs(readout.pixel1, pixel1) || Differs(readout.pixel2, pixel2))) {
    what = absl::StrFormat("has a pixel size of %g x %g um, where the PONI's is %g x %g um",
                           1e6 * readout.pixel1.value_or(pixel1),
                           1e6 * readout.pixel2.value_or(pixel2), 1e6 * pixel1, 1e6 * pixel2);
  } else if (readout.cropped) {
    what = "holds a cropped region of the detector";
  } else if (readout.binning > 1 && !fits) {
    what = "holds binned frames";
  }
  const bool has_shape = ResolveDetector(poni.detector, std::nullopt, std::nullopt).ok();
  if (what.empty() || has_shape) return absl::OkStatus();
  const uint32_t orientation = poni.detector.orientation;
  const std::string shape =
      absl::StrFormat("\"max_shape\": [%d, %d]", detector.rows.length, detector.columns.length);
  return formats::WithLines(
      absl::FailedPreconditionError(absl::StrFormat(
          "%s %s, and the PONI has no shape to show that it was made for such frames. Calibrate on "
          "frames of this readout. If that was done, end the PONI with a Detector and a "
          "Detector_config that has %s",
          source, what, shape)),
      {"  Detector: Detector",
       absl::StrFormat(R"(  Detector_config: {"pixel1": %.10g, "pixel2": %.10g, %s%s})", pixel1,
                       pixel2, shape,
                       orientation == 0 ? "" : absl::StrCat(", \"orientation\": ", orientation))});
}

}  // namespace powderd::job
