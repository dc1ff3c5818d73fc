// All that a user can ask of an integration. option_table.cc gives each field its name and help.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/result/result_description.h"
#include "client/formats/scan/scan_reader.h"
#include "client/job/credentials.h"
#include "client/job/report.h"
#include "powderd/client.h"

namespace powderd::job {

// The value of --mask that stands for the detector's own mask.
inline constexpr char kDetectorMask[] = "detector";
// And the one for the mask that the scan's file or the stream has.
inline constexpr char kScanMask[] = "scan";

// Whose wavelength counts. Without a choice, the two must agree.
enum class WavelengthOf : uint8_t { kBoth, kPoni, kFile, kGiven };

// What a --detector has of its own: the words of each option by its name, "scan" and "poni" too.
using DetectorWords = std::map<std::string, std::vector<std::string>>;

// What a program hands over in place of a file. The option that names it decides which field
// counts.
struct Content {
  std::string text{};  // Of a PONI.
  client::Image<float> image{};
  formats::FrameValues values{};  // One for each frame, or the edges. The field has no name.
  bool is_grid = false;           // Those had rows and columns.
  // Of a background, or of a stack of darks or flats.
  std::function<absl::StatusOr<std::unique_ptr<formats::ScanReader>>(const formats::ScanRequest&)>
      scan{};
};

// What is made of a frame besides the plain mean. reductions.h gives it to the stream.
struct Spots {
  static constexpr uint32_t kMostRounds = 100;

  std::optional<double> sigma_clip{};  // `peaks` clip without it too.
  uint32_t clip_rounds = client::SigmaClip().rounds;
  bool median = false;
  std::optional<client::Range> quantiles{};
  std::optional<double> pixels_above{};
  uint32_t max_pixels = client::PixelsAbove().limit;
  bool peaks = false;
  client::PeakSearch search{};

  bool clips() const { return sigma_clip || peaks; }
};

// Sectors that are equal parts of a range. axes.h makes a list of them.
struct EqualSectors {
  uint32_t count = 0;
  bool centered = false;
  std::optional<client::Range> whole{};  // The azimuth range, once they have taken its place.
};

// An empty string is an option that was not given.
struct Options {
  formats::ScanRequest scan;
  std::string dataset;
  WavelengthOf wavelength = WavelengthOf::kBoth;
  bool as_stored = false;

  // Each of these names a value for each frame, as scan_values.h takes it.
  std::vector<std::string> keep;
  std::vector<std::string> monitors;
  std::vector<std::string> group_by;
  std::vector<std::string> map_motors;  // None or two. With two, `map` has no shape yet.
  std::vector<std::string> tables;

  // several_options.h says what these come to.
  std::vector<DetectorWords> detectors;
  std::vector<std::string> positions;
  std::string wavelength_value;  // For kGiven, unless there is an energy.
  std::string energy;

  formats::ScanRequest background;
  std::vector<std::string> background_monitors;
  std::optional<double> background_scale;
  std::vector<formats::Region> regions;
  std::string intensity_unit;

  // Unless `stream.geometries` names some, the geometry is built from these.
  std::string poni;
  client::PoniSource source{.split = client::Split::kBbox};  // Without what comes from files.
  std::string edges;
  EqualSectors equal_sectors;
  bool with_pattern = false;
  std::vector<std::string> masks;
  bool mask_only = false;
  std::string dark;
  std::optional<double> dark_scale;
  std::string flat;
  std::string absorption;

  // Without the pixel type and the reductions. Unless it has outputs, they follow from its error
  // model and the next three.
  client::StreamOptions stream{.priority = client::Priority::kBulk};
  bool sums = false;
  bool with_std = false;
  Spots spots;

  std::string output;
  bool force = false;
  bool resume = false;
  std::optional<formats::MapShape> map;

  std::string server;  // Addresses, with commas between them.
  std::string devices = "auto";
  client::ClientOptions connection;
  Credentials credentials;

  std::set<std::string> given;                                     // By flag, such as "--bins".
  std::map<std::string, std::shared_ptr<const Content>> contents;  // By the name of the "file".

  // For kDetectorMask and kScanMask.
  bool Applies(const char* mask) const { return !mask_only || std::ranges::count(masks, mask) > 0; }
  // Null unless `name` is in `contents`.
  const Content* ContentOf(const std::string& name) const;
  // As a result file records a file or FILE::DATASET.
  std::string AbsoluteName(const std::string& name) const;
  absl::StatusOr<std::string> ReadPoni() const;
};

// Refuses options that do not go together, and adds what a worker JSON and the ending of the output
// decide. It is called once, after the last option is set.
absl::Status Complete(Options& options, const Say& say);

}  // namespace powderd::job
