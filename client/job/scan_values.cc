#include "client/job/scan_values.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "client/formats/image/image_reader.h"
namespace powderd::job {
// A monitor that was stored with the frames lacks the same ones.
absl::StatusOr<std::vector<double>> ReadMonitor(const Options& options,
                                                const formats::ScanReader& scan,
                                                std::vector<std::string>& files) {
  if (options.monitors.empty()) return std::vector<double>();
  if (const Content* content = options.ContentOf(options.monitors[0])) {
    if (content->values.values.size() == scan.total_frames()) return content->values.values;
    return absl::InvalidArgumentError(absl::StrCat("the monitor has ",
                                                   content->values.values.size(), " values for ",
                                                   scan.total_frames(), " frames"));
  }
  const formats::Location location = formats::Location::Parse(options.monitors[0]);
  std::vector<uint64_t> stored;
  for (uint64_t frame = 0; frame < scan.total_frames(); ++frame) {
    if (scan.Origin(frame)) stored.push_back(frame);
  }
  auto whole = formats::ReadMonitor(location, scan.total_frames(), &files);
  if (const uint64_t tail = scan.structure().tail; !whole.ok() && tail > 0) {
    auto announced = formats::ReadMonitor(location, scan.total_frames() + tail, &files);
    if (announced.ok()) return std::vector(announced->begin(), announced->end() - tail);
  }
  if (whole.ok() || stored.size() == scan.total_frames()) return whole;
  const auto values = formats::ReadMonitor(location, stored.size(), &files);
  if (!values.ok()) return whole;
  std::vector<double> monitor(scan.total_frames(), std::numeric_limits<double>::quiet_NaN());
  for (size_t i = 0; i < stored.size(); ++i) monitor[stored[i]] = (*values)[i];
  return monitor;
}

absl::StatusOr<Metadata> ReadMetadata(const Options&, const formats::ScanReader&,
                                      std::vector<std::string>&) {
  return Metadata();
}
formats::FrameValues ReadExposure(const formats::ScanReader&) {
  return {.field = {.constant = NAN}};
}
void RecordValues(const Options& options,
                  std::vector<std::pair<std::string, formats::Value>>& settings) {
  if (!options.monitors.empty())
    settings.emplace_back("monitor", options.AbsoluteName(options.monitors[0]));
}
}  // namespace powderd::job
