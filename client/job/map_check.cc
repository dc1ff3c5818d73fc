// Holds a --map to what the motors and the files say of the scan.
#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/result/result_writer.h"
#include "client/job/motor_map.h"
#include "client/job/report.h"
#include "client/job/scan_checks.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

using formats::FrameValues;
using formats::MapShape;

constexpr size_t kMaxListed = 20;

// The points of a map, of which each is a group of selected frames.
class Points {
 public:
  Points(const formats::FrameSelection& selection, uint32_t merge)
      : selection_(selection), merge_(merge) {}

  uint64_t count() const {
    return formats::ResultDescription{.frames = selection_.count, .merge = merge_}.rows();
  }
  // The frames from one to the next.
  uint64_t pitch() const { return selection_.step * merge_; }

  // The map that has a row for each line of the scan in which there are points, if there is one.
  // `line_of` gives the line of a frame.
  template <typename LineOf>
  std::optional<MapShape> MapOf(LineOf line_of) const {
    const std::vector<uint64_t> lines = FramesByLine(line_of);
    const uint64_t columns = (lines[0] + merge_ - 1) / merge_;
    const bool even = std::all_of(lines.begin(), lines.end() - 1,
                                  [&](uint64_t frames) { return frames == columns * merge_; });
    if (!even || lines.size() * columns != count()) return std::nullopt;
    return MapShape{.rows = lines.size(), .columns = columns};
  }

  template <typename LineOf>
  std::vector<uint64_t> FramesByLine(LineOf line_of) const {
    std::vector<uint64_t> lines;
    uint64_t last = 0;
    for (uint64_t place = 0; place < selection_.count; ++place) {
      const uint64_t line = line_of(selection_[place]);
      if (lines.empty() || line != last) lines.push_back(0);
      ++lines.back();
      last = line;
    }
    return lines;
  }

 private:
  formats::FrameSelection selection_;
  uint32_t merge_;
};

std::string Flag(const MapShape& map) { return absl::StrCat("--map ", map.rows, " ", map.columns); }

bool IsSame(const std::optional<MapShape>& natural, const MapShape& map) {
  return natural && natural->rows == map.rows && natural->columns == map.columns;
}

absl::Status Refuse(const MapShape& map, const std::string& held,
                    const std::optional<MapShape>& natural) {
  return UsageError(
      absl::StrCat(Flag(map), " does not fit: ", held, "; ",
                   natural ? "give " + Flag(*natural)
                           : "leave out --map to get the patterns in the order of the frames"));
}

std::string Describe(const std::vector<uint64_t>& mesh) {
  if (mesh.size() == 2) return absl::StrCat(mesh[0], " rows of ", mesh[1], " points");
  return absl::StrCat("a mesh of ", absl::StrJoin(mesh, " x "), " frames");
}

absl::Status CheckMesh(const MapShape& map, const Points& points,
                       const std::vector<uint64_t>& mesh) {
  std::optional<MapShape> best;
  uint64_t line = 1;
  for (size_t axis = mesh.size() - 1; axis > 0; --axis) {
    line *= mesh[axis];
    const auto natural = points.MapOf([line](uint64_t frame) { return frame / line; });
    if (IsSame(natural, map)) return absl::OkStatus();
    if (natural) best = natural;
  }
  // The inner axes were repeats at one point, and the file does not say how the points lie.
  if (points.pitch() % line == 0) return absl::OkStatus();
  return Refuse(map, "the file holds " + Describe(mesh), best);
}

// Files need not be rows, so this refuses only where they are as many as the rows or the columns.
absl::Status CheckFiles(const MapShape& map, uint32_t merge, const std::vector<uint64_t>& lengths,
                        const std::vector<uint64_t>& selected,
                        const std::optional<MapShape>& natural) {
  const uint64_t files = selected.size();
  if (files == 1 || map.rows == 1 || map.columns == 1) return absl::OkStatus();
  if (files != map.rows && files != map.columns) return absl::OkStatus();
  if (!natural) {
    const bool whole_rows = std::all_of(selected.begin(), selected.end() - 1, [&](uint64_t frames) {
      return frames % (map.columns * merge) == 0;
    });
    // A writer that starts a new file after every so many frames leaves a shorter last one.
    const bool cut = lengths.back() < lengths[0] &&
                     std::ranges::count(lengths, lengths[0]) == std::ssize(lengths) - 1;
    if (whole_rows || cut) return absl::OkStatus();
  }
  const std::span<const uint64_t> listed(selected.data(), std::min<size_t>(files, kMaxListed));
  std::string counts = absl::StrCat(selected[0], " frames each");
  if (std::ranges::count(selected, selected[0]) < std::ssize(selected)) {
    counts = absl::StrCat(absl::StrJoin(listed.first(listed.size() - 1), ", "), " and ",
                          listed.back(), " frames", files > kMaxListed ? ", and so on" : "");
  }
  return Refuse(map, absl::StrCat("the ", files, " files, one for each row, hold ", counts),
                natural);
}

std::string Describe(const MapShape& grid) {
  return absl::StrCat(grid.axes[0].name, " and ", grid.axes[1].name, " make ", grid.rows,
                      " rows of ", grid.columns, " points", grid.snake ? " in snake order" : "");
}

// The flags that give the whole rows of the grid.
std::string Flags(const Options& options, const MapShape& grid, uint64_t points) {
  const uint64_t rows = points / grid.columns;
  std::string flags = Flag({rows, grid.columns}) + (grid.snake ? " --snake" : "");
  if (rows == grid.rows) return flags;
  if (!options.group_by.empty()) return flags + " with the --frames of the whole rows";
  const auto& [start, stop, step] = options.scan.frames;
  const auto length = static_cast<int64_t>(rows * grid.columns * options.stream.merge * step);
  return absl::StrCat(options.map_motors.empty() ? flags + " " : "", "--frames",
                      start < 0 ? "=" : " ", start, ":", start + length,
                      step > 1 ? absl::StrCat(":", step) : "");
}

absl::Status CheckGrid(const Options& options, const MapShape& grid, uint64_t points) {
  const MapShape& map = *options.map;
  const bool named = !options.map_motors.empty();
  const std::string head = named ? "--map " + absl::StrJoin(options.map_motors, " ") : Flag(map);
  const uint64_t rest = points % grid.columns;
  if (rest != 0 || (!named && (map.rows != grid.rows || map.columns != grid.columns))) {
    return UsageError(absl::StrCat(head, " does not fit: the motors ", Describe(grid),
                                   rest != 0 ? absl::StrCat(", but the last has only ", rest) : "",
                                   "; give ", Flags(options, grid, points)));
  }
  if (!map.snake || grid.snake || grid.rows == 1) return absl::OkStatus();
  return UsageError(absl::StrCat("--snake does not fit: the motor ", grid.axes[1].name,
                                 " runs the same way in each row; give ", head, " alone"));
}

absl::StatusOr<MapShape> NamedMap(const Options& options, uint64_t points,
                                  std::span<const FrameValues> motors) {
  const std::string head = absl::StrCat("--map ", absl::StrJoin(options.map_motors, " "), ": ");
  if (motors.size() != 2 || motors[0].field.name == motors[1].field.name) {
    return UsageError(head + "give two different motors");
  }
  for (const FrameValues& motor : motors) {
    if (motor.field.texts.empty()) continue;
    return UsageError(absl::StrCat(head, motor.field.name, " is text, and no position"));
  }
  std::optional<MapShape> grid = FindLine(motors[0], motors[1], points);
  if (!grid) grid = FindLine(motors[1], motors[0], points);
  if (!grid) grid = FindGrid(motors, /*named=*/true);
  if (!grid) {
    return UsageError(absl::StrCat(
        head, "the ", points,
        " points are not the rows of a grid, one after another. Select whole rows with --frames, "
        "or --merge the frames of each point. For any other path, such as a spiral, give --keep "
        "for each motor in place of --map"));
  }
  POWDERD_RETURN_IF_ERROR(CheckGrid(options, *grid, points));
  return *std::move(grid);
}

}  // namespace

absl::StatusOr<std::optional<MapShape>> FindMap(const Options& options, uint64_t rows,
                                                std::span<const FrameValues> motors,
                                                std::vector<std::string>& remarks) {
  if (!options.map_motors.empty()) return NamedMap(options, rows, motors);
  std::optional<MapShape> grid = FindGrid(motors, /*named=*/false);
  const std::optional<MapShape>& map = options.map;
  if (!map) {
    const bool takes_map = formats::FormatOf(options.output) == formats::OutputFormat::kNexus;
    if (grid && rows % grid->columns == 0 && takes_map) {
      remarks.push_back(absl::StrCat("note: the motors ", Describe(*grid), "; --map ",
                                     grid->axes[0].name, " ", grid->axes[1].name,
                                     " stores them as a map"));
    }
    return map;
  }
  if (!grid) {
    if (options.group_by.empty() || map->rows * map->columns == rows) return map;
    return UsageError(absl::StrCat(Flag(*map), " has ", map->rows * map->columns,
                                   " points, but --group-by makes ", rows, " groups"));
  }
  const FrameValues& fast = *std::ranges::find(
      motors, grid->axes[1].name, [](const FrameValues& motor) { return motor.field.name; });
  if (map->snake && IsCounter(fast)) grid->snake = true;
  POWDERD_RETURN_IF_ERROR(CheckGrid(options, *grid, rows));
  if (grid->snake && !map->snake) {
    remarks.push_back(absl::StrCat("note: the motors ", Describe(*grid), ", so --snake applies"));
  }
  return grid;
}

absl::Status CheckMap(const Options& options, const formats::ScanReader& scan) {
  if (!options.map) return absl::OkStatus();
  const MapShape& map = *options.map;
  const uint32_t merge = options.stream.merge;
  const Points points(scan.selection(), merge);
  const auto& [lengths, mesh, tail] = scan.structure();
  if (map.rows * map.columns != points.count()) {
    return UsageError(
        absl::StrCat(Flag(map), " has ", map.rows * map.columns, " points, but the scan has ",
                     points.count(), merge > 1 ? " groups of frames" : " frames",
                     mesh.empty() ? "" : ", and the file holds " + Describe(mesh),
                     "; give the rows that it has, and select their frames with --frames"));
  }
  std::vector<uint64_t> ends;
  for (const uint64_t length : lengths) ends.push_back(length + (ends.empty() ? 0 : ends.back()));
  const auto file_of = [&ends](uint64_t frame) -> uint64_t {
    return std::ranges::upper_bound(ends, frame) - ends.begin();
  };
  const std::optional<MapShape> by_file = points.MapOf(file_of);
  if (IsSame(by_file, map) && (map.rows > 1 || mesh.empty())) return absl::OkStatus();
  if (!mesh.empty()) return CheckMesh(map, points, mesh);
  return CheckFiles(map, merge, lengths, points.FramesByLine(file_of), by_file);
}

}  // namespace powderd::job
