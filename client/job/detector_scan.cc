#include "client/job/detector_scan.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/result/job_record.h"
#include "client/formats/scan/same_points.h"
#include "client/formats/scan/scan_names.h"
#include "client/job/reworded.h"
#include "client/job/several_options.h"
#include "client/job/value_names.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

using Pose = formats::Goniometer::Pose;

absl::Status CheckSameFrames(const formats::ScanReader& first, const formats::ScanReader& scan) {
  POWDERD_RETURN_IF_ERROR(formats::CheckSamePoints(first, scan));
  const formats::FrameSelection& a = first.selection();
  const formats::FrameSelection& b = scan.selection();
  if (a.start == b.start && a.count == b.count) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("its scan has ", scan.total_frames(), " frames, but that of detector 1 has ",
                   first.total_frames(), "; if they began together, give --frames :",
                   std::min(first.total_frames(), scan.total_frames())));
}

// Nothing says how many frames an absent file had, unless each has one.
absl::Status CheckAbsent(const formats::ScanReader& scan, const std::vector<std::string>& absent) {
  if (absent.empty() || scan.total_frames() == scan.files().size()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absent[0] +
      " is absent, though another detector has that number, and the other files hold "
      "several frames; take only the files of points that all have");
}

// The solid angle of a pixel at the PONI is its area over the square of the distance.
absl::StatusOr<std::pair<double, double>> AreaAndDistance(const client::PoniSource& source) {
  std::vector<std::string> warnings;  // The daemon gives them.
  POWDERD_ASSIGN_OR_RETURN(Poni poni, ParsePoni(source.text, warnings));
  if (!source.spline.empty()) {
    POWDERD_ASSIGN_OR_RETURN(Spline spline, ParseSpline(source.spline));
    poni.detector.spline = std::make_shared<const Spline>(std::move(spline));
  }
  const client::Shape shape = source.shape.value_or(client::Shape());
  POWDERD_ASSIGN_OR_RETURN(
      const Detector detector,
      ResolveDetector(poni.detector, FrameShape{shape.rows, shape.columns}, std::nullopt));
  return std::pair(detector.rows.pixel * detector.columns.pixel, poni.distance);
}

// The word for --keep. An array has no name of its own.
void Keep(const std::string& name, const std::string& word, Options& options) {
  if (double number = 0; absl::SimpleAtod(word, &number)) return;
  options.keep.push_back(options.ContentOf(word) != nullptr ? name + "=" + word : word);
}

}  // namespace

absl::StatusOr<std::unique_ptr<DetectorScan>> DetectorScan::Open(Options options, Role role) {
  std::unique_ptr<DetectorScan> scan(new DetectorScan(std::move(options), std::move(role)));
  const absl::Status status = scan->OpenFiles();
  if (status.ok()) return scan;
  return Reworded(status, absl::StrCat(scan->role_.label, status.message()));
}

absl::Status DetectorScan::OpenFiles() {
  if (role_.first != nullptr && options_.wavelength == WavelengthOf::kFile) {
    options_.wavelength = WavelengthOf::kPoni;
    options_.source.wavelength = role_.first->inputs().geometry.source.wavelength;
  }
  std::vector<std::string> files;
  POWDERD_ASSIGN_OR_RETURN(arm_, ReadGoniometer(options_));
  if (arm_) {
    POWDERD_ASSIGN_OR_RETURN(arm_text_, options_.ReadPoni());
    POWDERD_ASSIGN_OR_RETURN(options_.positions, PositionWords(options_, arm_->motors()));
    if (options_.ContentOf(options_.poni) == nullptr) files.push_back(options_.poni);
    ReplacePoni(arm_->Poni({}), options_);  // Its shape picks among datasets.
  } else {
    options_.positions.clear();
  }
  POWDERD_ASSIGN_OR_RETURN(std::unique_ptr<formats::ScanReader> scan,
                           OpenScan(options_, {}, role_.absent));
  absl::Status status = CheckAbsent(*scan, role_.absent);
  if (status.ok() && role_.first != nullptr)
    status = CheckSameFrames(role_.first->source_.scan(), *scan);
  if (status.ok()) status = ReadMoves(*scan, files);
  if (status.ok()) status = Place(scan->frames());
  if (!status.ok()) return formats::WithRemarks(status, scan->remarks());

  if (arm_) ReplacePoni(arm_->Poni(poses_[0]), options_);
  std::vector<double> own = OwnWavelengths();
  if (options_.wavelength == WavelengthOf::kBoth && !own.empty()) {
    options_.wavelength = WavelengthOf::kPoni;
  }
  source_ = ScanSource(std::move(scan), role_.one_row, std::move(own));
  POWDERD_ASSIGN_OR_RETURN(inputs_, role_.first == nullptr
                                        ? source_.Open(options_, {})
                                        : source_.OpenBeside(options_, role_.first->source_));
  inputs_->files.insert(inputs_->files.end(), files.begin(), files.end());
  for (std::string& remark : inputs_->remarks) remark.insert(remark.find(' ') + 1, role_.label);
  return absl::OkStatus();
}

absl::Status DetectorScan::ReadMoves(const formats::ScanReader& scan,
                                     std::vector<std::string>& files) {
  std::vector<std::string> words = options_.positions;
  const bool of_beam = role_.first == nullptr && ScansWavelength(options_);
  const bool is_energy = !options_.energy.empty();
  if (of_beam) words.push_back(is_energy ? options_.energy : options_.wavelength_value);
  if (role_.first != nullptr) wavelengths_ = role_.first->wavelengths_;
  if (words.empty()) return absl::OkStatus();
  absl::StatusOr<std::vector<formats::FrameValues>> read =
      ReadNumbers(options_, scan, words, files);
  if (!read.ok()) {
    std::vector<const char*> flags;
    if (arm_) flags.push_back("--position");
    if (of_beam) flags.push_back(is_energy ? "--energy" : "--wavelength");
    return Reworded(read.status(),
                    absl::StrCat(absl::StrJoin(flags, " or "), ": ", read.status().message()));
  }
  positions_ = *std::move(read);
  for (size_t i = 0; arm_ && i < arm_->motors().size(); ++i) {
    Keep(arm_->motors()[i], words[i], options_);
  }
  if (!of_beam) return absl::OkStatus();
  Keep(is_energy ? "energy" : "wavelength", words.back(), options_);
  POWDERD_ASSIGN_OR_RETURN(wavelengths_, ToWavelengths(options_, std::move(positions_.back())));
  positions_.pop_back();
  return absl::OkStatus();
}

absl::StatusOr<Pose> DetectorScan::PoseAt(uint64_t place) const {
  Pose pose;
  if (arm_) {
    std::vector<double> at;
    for (const formats::FrameValues& motor : positions_) at.push_back(motor[place]);
    POWDERD_ASSIGN_OR_RETURN(pose, arm_->PoseAt(at));
  }
  // What the user says of the wavelength goes before the goniometer's.
  if (options_.wavelength == WavelengthOf::kFile || options_.source.wavelength) {
    pose.wavelength.reset();
  }
  if (!wavelengths_) return pose;
  pose.wavelength = (*wavelengths_)[place];
  if (std::isnan(*pose.wavelength)) return absl::NotFoundError("it has no wavelength");
  return pose;
}

absl::Status DetectorScan::Place(uint64_t frames) {
  std::map<std::pair<std::array<double, 6>, double>, uint32_t> known;
  for (uint64_t place = 0; (arm_ || wavelengths_) && place < frames; ++place) {
    const absl::StatusOr<Pose> pose = PoseAt(place);
    placed_.push_back(Panel::kNowhere);
    if (!pose.ok()) continue;
    const auto [found, is_new] =
        known.emplace(std::pair(pose->numbers, pose->wavelength.value_or(0)), poses_.size());
    if (is_new) poses_.push_back(*pose);
    placed_.back() = found->second;
  }
  if (placed_.empty()) poses_.emplace_back();
  if (!poses_.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("no frame has a geometry; for the first, ", PoseAt(0).status().message()));
}

std::vector<double> DetectorScan::OwnWavelengths() const {
  const auto differs = [this](const Pose& pose) { return pose.wavelength != poses_[0].wavelength; };
  std::vector<double> metres;
  if (!wavelengths_ && std::ranges::none_of(poses_, differs)) return metres;
  for (const uint32_t pose : placed_) {
    metres.push_back(pose == Panel::kNowhere ? NAN : poses_[pose].wavelength.value_or(NAN));
  }
  return metres;
}

formats::FrameValues DetectorScan::Wavelengths() const {
  formats::FrameValues all{{.name = "wavelength", .units = "angstrom"}, OwnWavelengths()};
  for (double& wavelength : all.values) wavelength *= 1e10;
  if (!all.values.empty()) return all;
  const client::PoniSource& source = inputs_->geometry.source;
  const auto read = ReadDetector(source.text, source.shape);
  const double of_poni = read ? read->first.wavelength.value_or(NAN) : NAN;
  all.field.constant = 1e10 * source.wavelength.value_or(of_poni);
  return all;
}

absl::StatusOr<Panel> DetectorScan::MakePanel() const {
  const GeometryInputs& geometry = inputs_->geometry;
  const std::vector<client::Geometry> none;
  Panel panel{.label = role_.label,
              .sources = PartSources(options_, geometry.source),
              .maps = geometry.maps,
              .placements = {},
              .placed = placed_,
              .why_nowhere =
                  [this](uint64_t place) { return std::string(PoseAt(place).status().message()); },
              .stream = source_.StreamOptions({options_, geometry, none}, inputs_->rule),
              .send =
                  [this](std::vector<uint64_t> places, client::Stream& stream) {
                    const Picks picks{.places = std::move(places)};
                    return source_.SendFrames(inputs_->rule, 0, &picks, stream);
                  }};
  const auto sizes = AreaAndDistance(geometry.source);
  if (!sizes.ok())
    return Reworded(sizes.status(), absl::StrCat(role_.label, sizes.status().message()));
  for (const Pose& pose : poses_) {
    Placement& placement = panel.placements.emplace_back(
        Placement{.lines = arm_ ? pose.Lines() : "", .wavelength = pose.wavelength});
    if (!role_.per_steradian) continue;
    const double distance = arm_ ? pose.numbers[0] : sizes->second;
    placement.scale = sizes->first / (distance * distance);
  }
  return panel;
}

void DetectorScan::Record(formats::ResultDescription& description) const {
  if (arm_) {
    description.settings.emplace_back("goniometer", arm_text_);
    description.settings.emplace_back("position", options_.positions);
  }
  if (placed_.empty()) return;
  std::vector<double> numbers(placed_.begin(), placed_.end());
  for (const Pose& pose : poses_) {
    numbers.insert(numbers.end(), pose.numbers.begin(), pose.numbers.end());
    numbers.push_back(pose.wavelength.value_or(0));
  }
  description.stamps.emplace_back("the checksum of the positions and wavelengths",
                                  formats::Checksum(numbers));
}

}  // namespace powderd::job
