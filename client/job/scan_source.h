// The frames of a scan in files, with all that those say about them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "client/formats/scan/scan_reader.h"
#include "client/job/frame_source.h"
#include "client/job/part_geometries.h"
#include "client/job/scan_pixels.h"
#include "client/job/scan_values.h"

namespace powderd::job {

// Frames of a scan, as a part of a longer stream.
struct Picks {
  std::vector<uint64_t> places;           // In the scan's selection, in any order.
  std::optional<uint64_t> first_id{};     // Their ids count up from it. Default: their numbers.
  std::vector<double> monitor{};          // For each place, or empty.
  formats::ScanReader* module = nullptr;  // Of the scan. Its part of the frames is sent.
};

// It takes the scan that the options name. Frames have their numbers in the scan as ids.
class ScanSource final : public FrameSource {
 public:
  ScanSource() = default;
  // Takes these frames instead, perhaps all for one row. It keeps the `wavelengths`, which are in
  // metres by place in the selection.
  explicit ScanSource(std::unique_ptr<formats::ScanReader> scan, bool one_row = false,
                      std::vector<double> wavelengths = {})
      : scan_(std::move(scan)), one_row_(one_row), wavelengths_(std::move(wavelengths)) {}

  absl::StatusOr<Inputs> Open(const Options& options,
                              std::span<const client::Geometry> registered) override;
  void Describe(const Options& options, formats::ResultDescription& description) const override;
  std::span<const formats::FrameValues> kept() const override { return metadata_.kept; }
  uint64_t lost_frames() const override { return scan_->tail_frames(); }
  absl::Status Send(const Job& job, const PixelRule& rule, uint64_t first, Feeder& feeder) override;
  absl::Status Send(const Job& job, const PixelRule& rule, const Picks& picks, Feeder& feeder);

  // For a detector beside the `first`, whose metadata count. Its own only tell of its beam.
  absl::StatusOr<Inputs> OpenBeside(const Options& options, const ScanSource& first);
  // Open() without the metadata.
  absl::StatusOr<Inputs> OpenPixels(const Options& options,
                                    std::span<const client::Geometry> registered);
  // Two steps of that, which leave out the remarks. Only the second decodes frames.
  absl::StatusOr<Inputs> Inspect(const Options& options,
                                 std::span<const client::Geometry> registered);
  absl::Status Judge(std::span<const client::Geometry> registered, Inputs& inputs) const;

  // Once it is open.
  formats::ScanReader& scan() const { return *scan_; }
  const ScanPixels& pixels() const { return *pixels_; }
  // For each frame of the whole scan. Empty without one.
  const std::vector<double>& monitor() const { return monitor_; }
  bool contradicts_wavelength() const { return contradicts_wavelength_; }
  // Says which frames make each row, but for `merge`.
  void DescribeRows(formats::ResultDescription& description) const;

  client::StreamOptions StreamOptions(const Job& job, const PixelRule& rule) const;
  // Reads on several threads. Without `picks`, it sends the selection from `first` on.
  absl::Status SendFrames(const PixelRule& rule, uint64_t first, const Picks* picks,
                          client::Stream& stream) const;
  // Send(), with the sums of `parts` in place of each frame. `pooled` is as for a Merger.
  absl::Status SendSums(PartGeometries& parts, const Job& job, uint64_t first, bool pooled,
                        Feeder& feeder) const;

 private:
  // Reads the metadata, and decides by it which frames make each row and how the rows lie.
  absl::Status Arrange(const Options& options, std::span<const client::Geometry> registered,
                       Inputs& inputs);

  std::unique_ptr<formats::ScanReader> scan_;
  bool one_row_ = false;
  std::vector<double> wavelengths_;
  bool contradicts_wavelength_ = false;  // The geometry's, which the axes do not need.
  std::unique_ptr<ScanPixels> pixels_;
  std::optional<formats::Flat> own_flat_;  // The detector's, where that matters.
  std::vector<double> monitor_;
  Metadata metadata_;
  std::shared_ptr<const formats::Grouping> groups_;
  std::optional<formats::MapShape> map_;
};

// The scan that the options name. Their geometry picks among its datasets. The `absent` images are
// missing frames of it.
absl::StatusOr<std::unique_ptr<formats::ScanReader>> OpenScan(
    const Options& options, std::span<const client::Geometry> registered,
    std::vector<std::string> absent = {});
// Its files, if they are images.
std::vector<std::string> ListImages(const Options& options);

// The options' background, without the corrections and the sample's series that lie in its folder.
absl::StatusOr<formats::ScanRequest> BackgroundRequest(const Options& options);

}  // namespace powderd::job
