// The scan of one detector among several, or of one whose place or wavelength changes.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/values/goniometer.h"
#include "client/job/part_geometries.h"
#include "client/job/scan_source.h"

namespace powderd::job {

class DetectorScan {
 public:
  struct Role {
    std::string label{};  // As in Panel.
    bool per_steradian = false;
    bool one_row = false;
    // Null for the first, which has the metadata and the wavelengths.
    const DetectorScan* first = nullptr;
    std::vector<std::string> absent{};  // Images whose numbers another detector has.
  };

  // `options` are its own, and complete.
  static absl::StatusOr<std::unique_ptr<DetectorScan>> Open(Options options, Role role);

  const Options& options() const { return options_; }
  const ScanSource& source() const { return source_; }
  const Inputs& inputs() const { return *inputs_; }

  // With no spans yet. It must not outlive this scan.
  absl::StatusOr<Panel> MakePanel() const;
  // In angstrom, by place in the selection. NaN where there is none.
  formats::FrameValues Wavelengths() const;
  // Adds what decides its placements.
  void Record(formats::ResultDescription& description) const;

 private:
  DetectorScan(Options options, Role role) : options_(std::move(options)), role_(std::move(role)) {}

  absl::Status OpenFiles();
  absl::Status ReadMoves(const formats::ScanReader& scan, std::vector<std::string>& files);
  // In metres, by place in the selection. Empty unless the poses have several, or frames their own.
  std::vector<double> OwnWavelengths() const;
  absl::Status Place(uint64_t frames);
  absl::StatusOr<formats::Goniometer::Pose> PoseAt(uint64_t place) const;

  Options options_;
  const Role role_;
  std::optional<formats::Goniometer> arm_;
  std::string arm_text_;
  // By place in the selection.
  std::vector<formats::FrameValues> positions_;
  std::optional<formats::FrameValues> wavelengths_;
  std::vector<uint32_t> placed_;
  std::vector<formats::Goniometer::Pose> poses_;
  ScanSource source_;
  std::optional<Inputs> inputs_;
};

}  // namespace powderd::job
