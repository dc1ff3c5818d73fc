#include "client/job/background_inputs.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/formats/scan/image_series.h"
#include "client/formats/unpacked_name.h"
#include "client/formats/values/value_catalog.h"
#include "client/formats/values/value_table.h"
#include "client/job/dark.h"
#include "client/job/reworded.h"
#include "client/job/scan_checks.h"
#include "client/job/scan_values.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

namespace fs = std::filesystem;
using formats::ScanReader;

constexpr double kDrift = 2e-3;  // Of a wavelength or a distance, as along one scan.
constexpr char kDigits[] = "0123456789";

// Those that the user has named, and not those behind their links.
std::vector<std::string> NamedFiles(const ScanReader& scan) {
  if (scan.images() != nullptr) return scan.files();
  std::vector<std::string> files;
  for (const formats::Location& location : scan.locations()) files.push_back(location.file);
  return files;
}

bool IsSameScan(const ScanReader& a, const ScanReader& b) {
  const auto dataset = &formats::Location::dataset;
  return std::ranges::equal(a.locations(), b.locations(), {}, dataset, dataset) &&
         std::ranges::equal(NamedFiles(a), NamedFiles(b), {}, RealPath, RealPath);
}

bool ShareAFile(const ScanReader& a, const ScanReader& b) {
  std::set<std::string> files;
  for (const formats::Location& location : a.locations()) files.insert(RealPath(location.file));
  return std::ranges::any_of(b.locations(), [&files](const formats::Location& location) {
    return files.contains(RealPath(location.file));
  });
}

// The path without the last number in its name. Unlike SeriesOf(), it tells run1_7 from run2_7.
std::string RunOf(const std::string& file) {
  const fs::path path = RealPath(file);
  std::string stem = fs::path(formats::Unpacked(path)).stem();
  if (const size_t last = stem.find_last_of(kDigits); last != std::string::npos) {
    const size_t first = stem.find_last_not_of(kDigits, last) + 1;
    stem.erase(first, last + 1 - first);
  }
  return path.parent_path() / stem;
}

// Whether the table has rows for the background's frames that cannot be meant for the sample's.
bool HasOwnRows(const std::string& path, const ScanReader& sample, const ScanReader& background) {
  using Key = formats::ValueTable::Key;
  const auto table = formats::ValueTable::Read(path, background);
  if (!table.ok() || (*table)->key() == Key::kOrder) return false;
  if (background.images() == nullptr && ShareAFile(sample, background)) return false;
  const bool by_name = (*table)->key() == Key::kName;
  const auto key = [by_name](const std::string& file) -> std::string {
    return by_name ? fs::path(file).stem().string() : RunOf(file);
  };
  std::map<std::string, std::string> samples;
  for (const std::string& file : NamedFiles(sample)) samples.emplace(key(file), file);
  return std::ranges::all_of(NamedFiles(background), [&](const std::string& file) {
    const auto found = samples.find(key(file));
    if (found == samples.end()) return by_name;
    return !by_name || RealPath(found->second) == RealPath(file);
  });
}

// The names that may mean one and the same dataset for two scans of a file.
std::set<std::string> CommonNames(const ScanReader& sample, const ScanReader& background) {
  std::vector<std::string> files;
  std::set<std::pair<std::string, std::string>> seen;
  std::set<std::string> common;
  for (const ScanReader* scan : {&sample, &background}) {
    formats::ValueCatalog catalog(*scan, files);
    catalog.Load().IgnoreError();  // Only a table can fail.
    for (const formats::Offer& offer : catalog.offers()) {
      for (const std::string& name : offer.names) {
        if (scan == &sample) seen.emplace(name, offer.origin);
        if (scan != &sample && seen.contains({name, offer.origin})) common.insert(name);
      }
    }
  }
  return common;
}

// A monitor of the sample's, as it is to be looked up in the background's files.
absl::StatusOr<std::string> Inherit(const Options& options, const std::string& monitor,
                                    const ScanReader& sample, const ScanReader& background) {
  const bool one_file = background.images() == nullptr && ShareAFile(sample, background);
  const std::set<std::string> common =
      one_file ? CommonNames(sample, background) : std::set<std::string>();
  const std::string& frames = sample.location().dataset;
  const std::string entry = frames.substr(0, frames.find('/', 1)) + "/";
  const auto check = [&](const std::string& name, bool foreign) {
    const bool is_path = name.starts_with('/') || ("/" + name).starts_with(entry);
    if (!foreign && !(one_file && (is_path || common.contains(name)))) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("the monitor ", name, " is the sample's"));
  };
  const auto move_over = [&](const std::string& operand) -> absl::StatusOr<std::string> {
    const auto list = formats::ListLocation(operand);
    std::error_code ignored;
    if (!list || !fs::is_regular_file(list->first.file, ignored)) {
      POWDERD_RETURN_IF_ERROR(check(operand, options.ContentOf(operand) != nullptr));
      return operand;
    }
    const auto& [file, dataset] = list->first;
    POWDERD_RETURN_IF_ERROR(check(operand, one_file || dataset.empty() || !HasFile(sample, file)));
    return dataset.starts_with('/') ? dataset : "/" + dataset;
  };
  // What looks like arithmetic may be one name.
  POWDERD_RETURN_IF_ERROR(check(monitor, /*foreign=*/false));
  return RewriteValue(options, monitor, move_over);
}

std::optional<double> Distance(const ScanReader& scan) {
  const std::optional<formats::FrameOrigin> origin = scan.Origin(scan.selection().start);
  const std::vector<formats::FileFields>& files = scan.metadata().files;
  if (!origin || files.empty()) return std::nullopt;
  const formats::FileFields& file = files[origin->location];
  const std::vector<double>& values = file.distance.values;
  if (values.size() > 1 && values.size() == file.size.images) return values[origin->image];
  return values.size() == 1 && !file.distance.setting ? std::optional(values[0]) : std::nullopt;
}

// The seconds over the monitor: of each of the sample's frames, and of the background's together.
struct Timing {
  Exposures sample{};
  double background = 0;

  Exposures both() const {
    Exposures all = sample;
    if (all.known()) all.Add(background);
    return all;
  }
  double scale() const { return sample.longest / background; }
  double ratio() const { return both().longest / both().shortest; }
};

// Some frames' exposure times and monitors, by place.
struct Timed {
  formats::FrameValues seconds;
  std::vector<double> monitor;
};

Timing Compare(const Timed& sample, const Timed& background, bool monitored) {
  Timing timing;
  for (size_t i = 0; i < sample.monitor.size(); ++i) {
    timing.sample.Add(sample.seconds[i] / (monitored ? sample.monitor[i] : 1));
  }
  double monitors = 0;
  for (size_t i = 0; i < background.monitor.size(); ++i) {
    if (!(background.seconds[i] > 0 && background.monitor[i] > 0)) continue;
    timing.background += background.seconds[i];
    monitors += monitored ? background.monitor[i] : 1;
  }
  timing.background /= monitors;
  return timing;
}

// `monitor` is as ReadMonitor() gives it. Without one, each frame has 1.
std::vector<double> ByPlace(const std::vector<double>& monitor, const ScanReader& scan) {
  std::vector<double> values(scan.frames(), 1);
  for (size_t i = 0; !monitor.empty() && i < values.size(); ++i) {
    values[i] = monitor[scan.selection()[i]];
  }
  return values;
}

}  // namespace

std::string RealPath(const std::string& file) {
  std::error_code error;
  const std::string path = fs::weakly_canonical(fs::absolute(file, error), error);
  return error ? file : path;
}

bool HasFile(const ScanReader& scan, const std::string& file) {
  return std::ranges::count(NamedFiles(scan), RealPath(file), RealPath) > 0;
}

absl::Status CheckSetUp(const Options& options, const ScanReader& sample, const ScanReader& scan) {
  POWDERD_RETURN_IF_ERROR(
      CheckShape("each frame of", scan.location().ToString(), scan.shape(), sample.shape()));
  const auto differ = [](double a, double b) { return std::abs(a / b - 1) > kDrift && a * b > 0; };
  const double wavelength = ScanWavelength(scan).value_or(0) * 1e10;
  const double wanted = ScanWavelength(sample).value_or(0) * 1e10;
  if (options.wavelength != WavelengthOf::kPoni && differ(wavelength, wanted)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "its wavelength is ", wavelength, " angstrom, but the sample's is ", wanted,
        "; give a background of that wavelength, or --wavelength poni to overlook both"));
  }
  const double distance = Distance(scan).value_or(0);
  const double samples = Distance(sample).value_or(0);
  if (options.as_stored || !differ(distance, samples)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("its detector stood at ", distance, " m, but the sample's at ", samples,
                   " m; give a background of that distance, or --as-stored to overlook it"));
}

absl::StatusOr<std::vector<double>> ReadBackgroundMonitor(const Options& options,
                                                          const ScanReader& sample,
                                                          const ScanReader& background,
                                                          Options& own,
                                                          std::vector<std::string>& files) {
  const bool inherits = options.background_monitors.empty();
  own.monitors = inherits ? options.monitors : options.background_monitors;
  if (own.monitors.empty()) return ByPlace({}, background);
  const bool same = IsSameScan(sample, background);
  std::string advice;
  for (const std::string& table : options.tables) {
    if (same || HasOwnRows(table, sample, background)) {
      own.tables.push_back(table);
    } else {
      absl::StrAppend(&advice, "; the table ", table, " has no rows that are surely its own");
    }
  }
  if (inherits) advice += "; give a --background-monitor in place of each --monitor";
  const auto read = [&]() -> absl::StatusOr<std::vector<double>> {
    POWDERD_ASSIGN_OR_RETURN(const auto expanded, ExpandNames(options, sample, own.monitors));
    for (size_t i = 0; i < expanded.size(); ++i) {
      // What the user's names stand for was written for the sample.
      if (same || (!inherits && expanded[i] == own.monitors[i])) {
        own.monitors[i] = expanded[i];
      } else {
        POWDERD_ASSIGN_OR_RETURN(own.monitors[i],
                                 Inherit(options, expanded[i], sample, background));
      }
    }
    return ReadMonitor(own, background, files);
  };
  absl::StatusOr<std::vector<double>> monitor = read();
  if (monitor.ok()) return ByPlace(*monitor, background);
  return Reworded(monitor.status(), absl::StrCat(monitor.status().message(), advice));
}

absl::Status CheckExposure(const Options& options, const ScanReader& sample_scan,
                           const ScanReader& scan, const std::vector<double>& monitor,
                           Inputs& inputs) {
  const bool settled = options.background_scale || !options.background_monitors.empty();
  const bool one_dark = !options.dark.empty() && options.dark_scale != 1;
  if (settled && !one_dark) return absl::OkStatus();
  const Timed background{ReadExposure(scan), monitor};
  if (std::isnan(background.seconds.field.constant.value_or(0))) return absl::OkStatus();
  Timed sample{ReadExposure(sample_scan), ByPlace({}, sample_scan)};
  const Timing times = Compare(sample, background, /*monitored=*/false);
  if (!(times.background > 0) || !times.both().differ()) return absl::OkStatus();
  const std::string why = absl::StrCat("its frames were exposed for ", times.background,
                                       " s and the sample's for ", times.sample.ToString());
  if (one_dark) {
    return absl::FailedPreconditionError(
        why + ", so one dark cannot fit both; give --dark-scale 1 if it does not grow with time");
  }
  POWDERD_ASSIGN_OR_RETURN(sample.monitor, ReadMonitor(options, sample_scan, inputs.files));
  sample.monitor = ByPlace(sample.monitor, sample_scan);
  const Timing left = Compare(sample, background, /*monitored=*/true);
  // Such as a thickness, which is the same for both.
  if (std::abs(left.scale() / times.scale() - 1) < 1e-6) {
    return absl::FailedPreconditionError(absl::StrCat(
        why, "; give --monitor exposure",
        times.sample.differ() ? "" : absl::StrCat(", or --background-scale ", times.scale())));
  }
  if (left.both().differ() && left.ratio() > std::sqrt(times.ratio())) {
    return absl::FailedPreconditionError(
        why +
        ", which the monitors do not make up for; add --monitor exposure, or "
        "--background-scale 1 if one of them counts over the exposure");
  }
  return absl::OkStatus();
}

}  // namespace powderd::job
