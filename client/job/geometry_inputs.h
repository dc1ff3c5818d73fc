// What a geometry is built from: the user's files, and what goes with the frames.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/image/image_reader.h"
#include "client/job/options.h"
#include "client/job/pixel_rule.h"
#include "kernels/geometry/poni.h"

namespace powderd::job {

// The PONI, masks, dark, flat and absorption that the options name.
struct GeometryFiles {
  std::string poni;
  // These three are as in PoniFiles.
  std::string spline;
  std::optional<client::Image<client::PixelCorners>> corners;
  std::optional<client::Image<uint8_t>> detector_mask;
  std::vector<std::pair<std::string, client::Image<uint8_t>>> masks;  // By the user's names.
  std::optional<client::Image<float>> dark;                           // Scaled.
  std::optional<double> dark_exposure;  // In seconds, if its file says.
  std::optional<formats::Flat> flat;
  std::optional<client::Image<float>> absorption;
  std::vector<std::string> files;    // All that were read, and the folders of stacks.
  std::vector<std::string> remarks;  // For Say.
};

// Refuses an image with more pixels than the `frames` before it is decoded. Until those are known,
// an image may have as many as the PONI's detector, or as the largest that streams.
absl::StatusOr<GeometryFiles> ReadGeometryFiles(const Options& options,
                                                std::optional<client::Shape> frames = std::nullopt);

// Refuses huge frames that the daemon would, before a mask of their size is read.
absl::Status CheckFrameSize(const Options& options, std::span<const client::Geometry> registered,
                            client::Shape frames);

struct GeometryInputs {
  client::PoniSource source;
  client::PixelMaps maps;  // With a registered geometry, only a mask, which the stream takes along.
  std::vector<std::string> masks;  // Those in `maps`.
  // These two are as in GeometryFiles.
  std::optional<double> dark_exposure{};
  std::vector<std::string> remarks{};

  // All masks that apply, as a result file names them.
  std::vector<std::string> MaskNames() const;
};

// Checks each image against the shape of the frames. `own_flat` is the detector's, if it is at
// hand.
absl::StatusOr<GeometryInputs> FitGeometry(const Options& options, GeometryFiles files,
                                           client::Shape frames,
                                           const std::optional<formats::Flat>& own_flat);

// Fails, naming both shapes, for an image that does not fit the frames.
absl::Status CheckShape(const char* role, const std::string& name, client::Shape shape,
                        client::Shape frames);

// Empty for a PONI that the daemon will refuse, or that has no shape while `frames` is empty. It
// reads no file that the PONI names: a plain grid of the frames' shape stands in for those.
std::optional<std::pair<Poni, Detector>> ReadDetector(const std::string& poni,
                                                      std::optional<client::Shape> frames);

// Whether JudgeFirstFrames() has anything to do.
bool WantsFirstFrames(const GeometryInputs& inputs, std::span<const client::Geometry> registered,
                      const PixelRule& rule);

// Settles `rule` by the `first` of `frames` and the later ones, and fails if all of them together
// fit the PONI only upside down. The `registered` geometries count where `inputs` have no PONI.
absl::Status JudgeFirstFrames(const GeometryInputs& inputs,
                              std::span<const client::Geometry> registered,
                              std::span<const Pixels> frames, size_t first, PixelRule& rule);

}  // namespace powderd::job
