#include "client/formats/values/value_table.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/formats/location.h"
#include "client/formats/values/table_rows.h"
#include "client/formats/values/text_table.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

ScanFiles FilesOf(const ScanReader& scan) {
  ScanFiles files{
      .frames = scan.total_frames(), .selection = scan.selection(), .gap = Gap::Of(scan)};
  std::error_code ignored;
  const std::filesystem::path here = std::filesystem::current_path(ignored);
  const auto add = [&](const std::string& file) {
    files.files.push_back((here / file).lexically_normal());
  };
  if (const ImageFiles* const images = scan.images()) {
    std::ranges::for_each(scan.files(), add);
    files.source = [images](uint64_t frame) { return images->Source(frame); };
    return files;
  }
  std::ranges::for_each(scan.locations(), add, &Location::file);
  files.source = [&scan](uint64_t frame) -> std::optional<std::pair<size_t, uint64_t>> {
    const std::optional<FrameOrigin> origin = scan.Origin(frame);
    if (!origin) return std::nullopt;
    return std::pair(origin->location, origin->image);
  };
  return files;
}

class Table final : public ValueTable {
 public:
  Table(std::string path, TextTable table, RowMatch match, const ScanFiles& scan)
      : path_(std::move(path)), table_(std::move(table)), match_(std::move(match)) {
    std::set<std::string> seen;
    for (const TableColumn& column : table_.columns()) {
      if (seen.insert(column.name).second) names_.push_back(column.name);
    }
    const auto lacking = std::ranges::find(match_.rows, kNoRow);
    if (lacking == match_.rows.end()) return;
    const uint64_t frame = scan.selection[lacking - match_.rows.begin()];
    const auto source = scan.source(frame);
    remarks_.push_back(absl::StrCat(
        "warning: ", path_, " has no row for ", std::ranges::count(match_.rows, kNoRow), " of ",
        match_.rows.size(), " frames, first for frame ", frame,
        source ? " in " + LastName(scan.files[source->first]) : "", "; their values are NaN"));
  }

  const std::vector<std::string>& names() const override { return names_; }
  Key key() const override { return match_.key; }
  const std::string& matching() const override { return match_.how; }
  const std::vector<std::string>& remarks() const override { return remarks_; }
  absl::StatusOr<FrameValues> Column(const std::string& name) const override {
    absl::StatusOr<FrameValues> values = table_.Values(name, match_.rows);
    if (!values.ok()) return Annotate(values.status(), path_);
    return values;
  }

 private:
  std::string path_;
  TextTable table_;
  RowMatch match_;
  std::vector<std::string> names_;
  std::vector<std::string> remarks_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ValueTable>> ValueTable::Read(const std::string& path,
                                                             const ScanReader& scan) {
  POWDERD_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxTableBytes + 1));
  absl::StatusOr<TextTable> table = TextTable::Parse(bytes);
  if (!table.ok()) return Annotate(table.status(), path);
  const ScanFiles files = FilesOf(scan);
  absl::StatusOr<RowMatch> match = MatchRows(*table, files);
  if (!match.ok()) return Annotate(match.status(), path);
  return std::make_unique<Table>(path, *std::move(table), *std::move(match), files);
}

}  // namespace powderd::formats
