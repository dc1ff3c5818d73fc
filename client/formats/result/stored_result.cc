#include "client/formats/result/stored_result.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/hdf5/small_values.h"
#include "client/formats/result/nxazint.h"
#include "client/formats/result/stored_column.h"
#include "client/formats/result/stored_geometry.h"
#include "client/formats/result/stored_outputs.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

using client::Quantity;

constexpr int kNewestFormat = 1;
constexpr uint64_t kBlockRows = 1024;
constexpr uint64_t kBlockValues = 1 << 18;
constexpr uint64_t kMaxSettingBytes = 1 << 24;

absl::Status CheckRoot(const Object& root, const std::string& path) {
  const std::optional<double> version = ReadNumber(root, "@powderd_format_version");
  if (!version) {
    if (ReadText(root, "sasentry/definition") == "NXcanSAS") {
      return absl::InvalidArgumentError(
          path + " is an NXcanSAS file, for SasView; export a NeXus result, as -o NAME.h5 makes");
    }
    return absl::InvalidArgumentError(
        path + " is not a result file of powderd; `powder integrate` makes one of a scan");
  }
  if (*version > kNewestFormat) {
    return absl::UnimplementedError(absl::StrCat(path, " has format version ", *version,
                                                 ", and this release reads only up to ",
                                                 kNewestFormat, "; upgrade powderd"));
  }
  if (H5Aexists(root.id(), kUnfinishedAttribute) <= 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      path, " is unfinished; wait for the bridge, or read the rows that are done in Python, with ",
      "powderd.load(..., partial=True)"));
}

absl::StatusOr<Object> ChooseEntry(const Object& top, const std::string& path,
                                   const std::string& wanted) {
  std::vector<std::string> names;
  POWDERD_ASSIGN_OR_RETURN(const std::vector<Link> links, ListLinks(top));
  for (const Link& link : links) {
    if (link.name.starts_with("azint")) names.push_back(link.name);
  }
  if (!wanted.empty() && std::ranges::count(names, wanted) == 0) {
    return absl::InvalidArgumentError(absl::StrCat(path, " has no entry ", wanted, "; ",
                                                   names.empty()
                                                       ? "it has one result, so name none"
                                                       : "it has " + absl::StrJoin(names, ", ")));
  }
  // "azint1d" comes before "azint2d".
  const std::string name = !wanted.empty() ? wanted : names.empty() ? "/entry" : names.front();
  POWDERD_ASSIGN_OR_RETURN(Object entry, Follow(top, name));
  if (!entry.Has("data/azimuthal_axis") || entry.Has("data/sector_ranges")) return entry;
  return absl::InvalidArgumentError(absl::StrCat(
      path, ": ", name, " holds cakes, but these formats take 1-D patterns; integrate without ",
      "--azimuth-bins, or with --with-pattern"));
}

// The members of a group, or none if there is no such group.
absl::StatusOr<std::vector<Link>> MembersOf(const Object& from, const std::string& path) {
  const std::optional<Object> group = GroupAt(from, path);
  return group ? ListLinks(*group) : std::vector<Link>();
}

// Every setting that names a file does so by its absolute path.
absl::StatusOr<std::vector<std::string>> RecordedFiles(const Object& entry) {
  POWDERD_ASSIGN_OR_RETURN(const std::vector<Link> links, MembersOf(entry, "reduction/input"));
  std::vector<std::string> files;
  for (const Link& link : links) {
    const std::string path = "reduction/input/" + link.name;
    std::vector<std::string> texts = ReadTexts(entry, path);
    // A list may be longer than that takes.
    if (const auto list = StoredColumn::Open(entry, path);
        texts.empty() && list.ok() && list->is_text() &&
        Volume({Volume(list->shape()), list->value_bytes()}) <= kMaxSettingBytes) {
      texts = ReadTextsIn(list->object(), Box::All(list->shape())).value_or(texts);
    }
    for (const std::string& text : texts) {
      if (text.starts_with('/')) files.push_back(text.substr(0, text.find("::")));
    }
  }
  return files;
}

absl::StatusOr<std::vector<double>> ReadPlaces(const StoredColumn& column, MetadataField& field) {
  std::unordered_map<std::string, double> known;
  std::vector<double> places;
  for (const uint64_t rows = column.shape()[0]; places.size() < rows;) {
    POWDERD_ASSIGN_OR_RETURN(
        const std::vector<std::string> texts,
        column.Texts(places.size(), std::min(kBlockRows, rows - places.size())));
    for (const std::string& text : texts) {
      const auto [found, is_new] = known.try_emplace(text, known.size());
      if (is_new) field.texts.push_back(text);
      places.push_back(found->second);
    }
  }
  return places;
}

class FileResult final : public StoredResult {
 public:
  static absl::StatusOr<FileResult> Load(const std::string& path, const std::string& entry,
                                         const FrameRange& frames);

  const ResultDescription& description() const override { return description_; }
  const std::vector<std::string>& inputs() const override { return inputs_; }
  absl::StatusOr<RowBatch> Next() override;

 private:
  struct Row {
    uint64_t frame = 0;
    uint64_t place = 0;  // In the file.
    client::FrameStatus status = client::FrameStatus::kGood;
  };
  struct Field {
    StoredColumn column;
    std::vector<double> places{};  // Of a field of texts: by the place in the file.
  };

  explicit FileResult(std::string path) : path_(std::move(path)) {}

  absl::Status Damaged(const absl::Status& cause) const;
  absl::Status Describe(const Object& top, const Object& entry);
  absl::Status ReadRows(const Object& entry);
  absl::Status OpenPatterns(const Object& entry);
  absl::Status OpenMetadata(const Object& top, const Object& entry);
  absl::Status OpenRegions(const Object& top, const Object& entry);
  absl::Status Select(const FrameRange& frames);
  absl::StatusOr<RowBatch> Read(size_t end, uint64_t first_place, uint64_t places) const;

  std::string path_;
  ResultDescription description_;
  std::vector<std::string> inputs_;
  std::vector<Row> rows_;
  size_t next_ = 0;
  bool of_images_ = false;
  std::optional<StoredColumn> merged_;
  std::vector<StoredColumn> patterns_;  // By the description's outputs.
  std::vector<Field> fields_;           // By its metadata.
  std::vector<StoredColumn> peaks_;     // Four for each of its regions.
};

absl::StatusOr<FileResult> FileResult::Load(const std::string& path, const std::string& entry,
                                            const FrameRange& frames) {
  const Hdf5Lock lock;
  POWDERD_ASSIGN_OR_RETURN(const Object root, OpenObject({.file = path}));
  POWDERD_RETURN_IF_ERROR(CheckRoot(root, path));
  FileResult result(path);
  const absl::StatusOr<Object> top = Follow(root, "entry");
  POWDERD_RETURN_IF_ERROR(result.Damaged(top.status()));
  POWDERD_ASSIGN_OR_RETURN(const Object chosen, ChooseEntry(*top, path, entry));
  POWDERD_RETURN_IF_ERROR(result.Damaged(result.Describe(*top, chosen)));
  POWDERD_RETURN_IF_ERROR(result.Select(frames));
  return result;
}

absl::Status FileResult::Damaged(const absl::Status& cause) const {
  if (cause.ok() || absl::IsFailedPrecondition(cause)) return cause;
  return absl::DataLossError(absl::StrCat(path_, " is damaged: ", cause.message(),
                                          "; take another copy, or integrate the scan again"));
}

absl::Status FileResult::Describe(const Object& top, const Object& entry) {
  POWDERD_RETURN_IF_ERROR(ReadRows(entry));
  POWDERD_ASSIGN_OR_RETURN(description_.geometries.emplace_back(), ReadStoredGeometry(entry));
  POWDERD_RETURN_IF_ERROR(OpenPatterns(entry));
  POWDERD_RETURN_IF_ERROR(OpenMetadata(top, entry));
  POWDERD_RETURN_IF_ERROR(OpenRegions(top, entry));
  for (const std::string name : {"error_model", "intensity_unit"}) {
    description_.settings.emplace_back(name, ReadText(entry, "reduction/input/" + name));
  }
  if (std::string average = ReadText(entry, "reduction/average"); !average.empty()) {
    description_.averages.push_back(std::move(average));
  }
  if (const auto empty = ReadNumber(entry, "reduction/input/empty")) {
    description_.settings.emplace_back("empty", *empty);
  }
  if (entry.Has("reduction/input/centered_sectors")) {
    description_.settings.emplace_back("centered_sectors", true);
  }
  if (const auto scale = ReadNumber(entry, "background/scale")) {
    description_.background.emplace_back();
    description_.background_scale = *scale;
  }
  POWDERD_ASSIGN_OR_RETURN(inputs_, RecordedFiles(entry));
  inputs_.push_back(path_);
  of_images_ = ReadNumber(entry, "reduction/input/image_files").value_or(0) != 0;
  if (entry.Has("map")) std::ranges::sort(rows_, {}, &Row::frame);
  return absl::OkStatus();
}

absl::Status FileResult::ReadRows(const Object& entry) {
  POWDERD_ASSIGN_OR_RETURN(const StoredColumn status, StoredColumn::Open(entry, "frames/status"));
  const Dimensions shape = {status.shape()[0]};
  if (status.shape() != shape || shape[0] == 0) return absl::DataLossError("it has no rows");
  POWDERD_ASSIGN_OR_RETURN(const StoredColumn index,
                           StoredColumn::Open(entry, "frames/index", shape));
  if (entry.Has("frames/merged")) {
    POWDERD_ASSIGN_OR_RETURN(merged_, StoredColumn::Open(entry, "frames/merged", shape));
  }
  while (rows_.size() < shape[0]) {
    const uint64_t count = std::min<uint64_t>(kBlockRows, shape[0] - rows_.size());
    POWDERD_ASSIGN_OR_RETURN(const auto codes, status.Numbers(rows_.size(), count));
    POWDERD_ASSIGN_OR_RETURN(const auto frames, index.Numbers(rows_.size(), count));
    for (uint64_t i = 0; i < count; ++i) {
      if (codes[i] == kPendingStatus) {
        return absl::FailedPreconditionError(
            path_ + " is unfinished; `powder integrate --resume` finishes it");
      }
      // Rows that the file only claims have equal numbers, so they take no memory.
      if (!IsCount(codes[i], UINT8_MAX) || !IsCount(frames[i], 0x1p53) ||
          (!rows_.empty() && static_cast<double>(rows_.back().frame) == frames[i])) {
        return absl::DataLossError(absl::StrCat("row ", rows_.size(), " is of no frame"));
      }
      rows_.push_back({.frame = static_cast<uint64_t>(frames[i]),
                       .place = rows_.size(),
                       .status = static_cast<client::FrameStatus>(static_cast<uint8_t>(codes[i]))});
    }
  }
  return absl::OkStatus();
}

absl::Status FileResult::OpenPatterns(const Object& entry) {
  const Dimensions shape =
      Table{.row_shape = ShapeOf(description_.geometries[0])}.Shape(rows_.size());
  for (const Quantity quantity : {Quantity::kIntensity, Quantity::kSigma,
                                  Quantity::kSumNormalization, Quantity::kSumVariance}) {
    const std::string path =
        absl::StrCat(StorageOf(quantity).group, "/", StorageOf(quantity).field);
    if (quantity != Quantity::kIntensity && !entry.Has(path)) continue;
    POWDERD_ASSIGN_OR_RETURN(StoredColumn column, StoredColumn::Open(entry, path, shape));
    patterns_.push_back(std::move(column));
    description_.outputs.push_back(quantity);
  }
  if (patterns_[0].value_bytes() > sizeof(float)) {
    description_.float_type = client::FloatType::kFloat64;
  }
  return absl::OkStatus();
}

absl::Status FileResult::OpenMetadata(const Object& top, const Object& entry) {
  const std::vector<std::string> asked = ReadTexts(entry, "reduction/input/keep");
  POWDERD_ASSIGN_OR_RETURN(std::vector<Link> links, MembersOf(top, "metadata"));
  std::ranges::stable_sort(
      links, {}, [&asked](const Link& link) { return std::ranges::find(asked, link.name); });
  for (const Link& link : links) {
    POWDERD_ASSIGN_OR_RETURN(StoredColumn column,
                             StoredColumn::Open(top, "metadata/" + link.name, {rows_.size()}));
    MetadataField field{.name = link.name,
                        .units = ReadText(column.object(), "@units"),
                        .asked = std::ranges::count(asked, link.name) > 0};
    Field& added = fields_.emplace_back(Field{std::move(column)});
    if (added.column.is_text()) {
      POWDERD_ASSIGN_OR_RETURN(added.places, ReadPlaces(added.column, field));
    }
    description_.metadata.push_back(std::move(field));
  }
  return absl::OkStatus();
}

absl::Status FileResult::OpenRegions(const Object& top, const Object& entry) {
  // They are those of the first 1-D result.
  if (LastName(entry.location.dataset).starts_with("azint1d_") ||
      description_.geometries[0].azimuthal)
    return absl::OkStatus();
  POWDERD_ASSIGN_OR_RETURN(const std::vector<Link> links, MembersOf(top, "regions"));
  for (const Link& link : links) {
    description_.regions.push_back({.name = link.name});
    for (const auto& [name, part] : kPeakParts) {
      const std::string path = absl::StrCat("regions/", link.name, "/", name);
      POWDERD_ASSIGN_OR_RETURN(StoredColumn column, StoredColumn::Open(top, path, {rows_.size()}));
      peaks_.push_back(std::move(column));
    }
  }
  return absl::OkStatus();
}

absl::Status FileResult::Select(const FrameRange& frames) {
  const uint64_t end = std::ranges::max(rows_, {}, &Row::frame).frame + 1;
  // A range may go on past the last row's first frame, as that of the scan did.
  const auto asked_end = static_cast<uint64_t>(std::max<int64_t>(frames.stop.value_or(0), 0));
  POWDERD_ASSIGN_OR_RETURN(const FrameSelection chosen,
                           frames.Select(frames.start < 0 ? end : std::max(end, asked_end)));
  std::erase_if(rows_, [&chosen](const Row& row) {
    return row.frame < chosen.start || (row.frame - chosen.start) % chosen.step != 0 ||
           row.frame > chosen[chosen.count - 1];
  });
  if (rows_.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("no row of ", path_, " starts at one of the frames ", chosen.ToString()));
  }
  std::vector<uint64_t> ids(rows_.size());
  std::ranges::transform(rows_, ids.begin(), &Row::frame);
  if (merged_) {
    // Text needs only the first frame of each group.
    std::vector<uint64_t> starts(ids.size());
    std::iota(starts.begin(), starts.end(), 0);
    description_.groups = std::make_shared<Grouping>(ids, std::move(starts));
    description_.frames = end;
  } else {
    description_.first_frame = ids[0];
    description_.frame_step = ids.size() > 1 && ids[1] > ids[0] ? ids[1] - ids[0] : 1;
    description_.frames = ids.size();
  }
  const auto files = std::ranges::find(description_.metadata, kFileField, &MetadataField::name);
  const bool named = of_images_ && files != description_.metadata.end() && !files->texts.empty();
  for (uint64_t row = 0; row < ids.size(); ++row) {
    if (description_.RowOf(ids[row]) != row) {
      return Damaged(absl::DataLossError("its frames are out of order"));
    }
    if (!named) continue;
    const Field& field = fields_[files - description_.metadata.begin()];
    description_.row_images.push_back(static_cast<uint64_t>(field.places[rows_[row].place]));
  }
  return absl::OkStatus();
}

absl::StatusOr<RowBatch> FileResult::Next() {
  if (next_ == rows_.size()) return RowBatch();
  // As many rows as lie close together in the file.
  const uint64_t most = std::min(kBlockRows, kBlockValues / description_.geometries[0].bins());
  uint64_t low = rows_[next_].place;
  uint64_t high = low;
  size_t end = next_ + 1;
  for (; end < rows_.size(); ++end) {
    const uint64_t place = rows_[end].place;
    if (std::max(high, place) - std::min(low, place) >= most) break;
    low = std::min(low, place);
    high = std::max(high, place);
  }
  absl::StatusOr<RowBatch> batch = Read(end, low, high - low + 1);
  POWDERD_RETURN_IF_ERROR(Damaged(batch.status()));
  next_ = end;
  return batch;
}

absl::StatusOr<RowBatch> FileResult::Read(size_t end, uint64_t first_place, uint64_t places) const {
  const Hdf5Lock lock;
  const std::span<const Row> rows = std::span(rows_).first(end).subspan(next_);
  const auto gather = [&](const StoredColumn& column) -> absl::StatusOr<std::vector<double>> {
    POWDERD_ASSIGN_OR_RETURN(const std::vector<double> all, column.Numbers(first_place, places));
    const size_t each = all.size() / places;
    std::vector<double> values;
    for (const Row& row : rows) {
      const auto start = all.begin() + (row.place - first_place) * each;
      values.insert(values.end(), start, start + each);
    }
    return values;
  };
  RowBatch batch;
  std::vector<double> good(rows.size(), 1);
  if (merged_) {
    POWDERD_ASSIGN_OR_RETURN(good, gather(*merged_));
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    const bool counts =
        rows[i].status == client::FrameStatus::kGood && IsCount(good[i], UINT32_MAX);
    batch.results.rows.push_back(
        {rows[i].frame, rows[i].status, counts ? static_cast<uint32_t>(good[i]) : 0});
  }
  client::Patterns& patterns = batch.results.patterns.emplace_back();
  patterns.invalid_pixels.resize(rows.size());
  for (size_t output = 0; output < patterns_.size(); ++output) {
    POWDERD_ASSIGN_OR_RETURN(std::vector<double> values, gather(patterns_[output]));
    patterns.arrays.emplace_back(description_.outputs[output], std::move(values));
  }
  for (const Field& field : fields_) {
    std::vector<double>& values = batch.metadata.emplace_back();
    if (field.places.empty()) {
      POWDERD_ASSIGN_OR_RETURN(values, gather(field.column));
    } else {
      for (const Row& row : rows) values.push_back(field.places[row.place]);
    }
  }
  batch.peaks.resize(description_.regions.size(), std::vector<Peak>(rows.size()));
  for (size_t column = 0; column < peaks_.size(); ++column) {
    POWDERD_ASSIGN_OR_RETURN(const std::vector<double> values, gather(peaks_[column]));
    std::vector<Peak>& peaks = batch.peaks[column / std::size(kPeakParts)];
    double Peak::* const part = kPeakParts[column % std::size(kPeakParts)].second;
    for (size_t i = 0; i < rows.size(); ++i) peaks[i].*part = values[i];
  }
  return batch;
}

}  // namespace

absl::StatusOr<std::unique_ptr<StoredResult>> StoredResult::Open(const std::string& path,
                                                                 const std::string& entry,
                                                                 const FrameRange& frames) {
  POWDERD_ASSIGN_OR_RETURN(FileResult result, FileResult::Load(path, entry, frames));
  return std::make_unique<FileResult>(std::move(result));
}

}  // namespace powderd::formats
