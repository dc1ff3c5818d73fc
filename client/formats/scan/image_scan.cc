#include "client/formats/scan/image_scan.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/formats/image/image_file.h"
#include "client/formats/scan/image_fields.h"
#include "kernels/base/mutex.h"
#include "kernels/base/parallel.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr size_t kFrameAlignment = 16;
constexpr uint64_t kMaxRunFrames = 64;
// A packed file of up to so much stays in one run, so that threads unpack files side by side.
constexpr uint64_t kWholeFileBytes = uint64_t{48} << 20;
constexpr size_t kKeptFiles = 2;
constexpr uint64_t kMostPixelsOfAnyShape = uint64_t{1} << 26;  // Of a geometry that states none.
constexpr uint64_t kMostFramesAhead = 8;

// The first to read it opens it. Threads may share one that is packed.
class OpenFile {
 public:
  OpenFile(const std::string& path, uint64_t stamp, uint64_t max_bytes, BytePool pool)
      : path_(path), stamp_(stamp), max_bytes_(max_bytes), pool_(std::move(pool)) {}

  absl::StatusOr<const ImageFile*> Get(bool whole) {
    std::call_once(once_, [this, whole] { status_ = Open(whole); });
    POWDERD_RETURN_IF_ERROR(status_);
    return file_.get();
  }

  absl::Status CheckUnchanged() const {
    if (stored_->Stamp() == stamp_) return absl::OkStatus();
    return absl::DataLossError("it has changed since the run began");
  }

 private:
  absl::Status Open(bool whole) {
    // Only a file that the survey could not open has no stamp.
    if (std::error_code error;
        stamp_ == 0 && !std::filesystem::exists(std::filesystem::symlink_status(path_, error))) {
      return absl::NotFoundError("there is no such file");
    }
    POWDERD_ASSIGN_OR_RETURN(stored_, FileBytes::Open(path_, pool_));
    POWDERD_RETURN_IF_ERROR(CheckUnchanged());
    file_ = std::make_unique<ImageFile>(*stored_, ImageLimit(), max_bytes_, pool_);
    if (whole && file_->unpacked() != nullptr) file_->unpacked()->UnpackAll();
    return absl::OkStatus();
  }

  const std::string& path_;
  const uint64_t stamp_;
  const uint64_t max_bytes_;
  const BytePool pool_;
  std::once_flag once_;
  absl::Status status_;
  std::unique_ptr<FileBytes> stored_;
  std::unique_ptr<ImageFile> file_;
};

class ImageScan final : public ScanReader, public ImageFiles {
 public:
  ImageScan(Location location, FoundFiles files, ImageSurvey survey, ImageFields fields,
            FrameSelection selection)
      : locations_{std::move(location)},
        files_(std::move(files)),
        survey_(std::move(survey)),
        fields_(std::move(fields)),
        selection_(selection),
        metadata_{.files = {fields_.file}} {
    for (size_t i = 0; i < survey_.files.size() && survey_.frames > survey_.files.size(); ++i) {
      structure_.files.push_back(survey_.EndOfFile(i) - survey_.files[i].first);
    }
    if (structure_.files.empty()) structure_.files = {survey_.frames};
  }

  const std::vector<Location>& locations() const override { return locations_; }
  const std::vector<std::string>& files() const override { return files_.images; }
  const ScanMetadata& metadata() const override { return metadata_; }
  const ImageFiles* images() const override { return this; }
  client::Shape shape() const override { return fields_.shape; }
  client::PixelType pixel_type() const override { return PixelTypeOf(fields_.type); }
  uint64_t total_frames() const override { return survey_.frames; }
  const FrameSelection& selection() const override { return selection_; }
  uint64_t tail_frames() const override { return 0; }
  const ScanStructure& structure() const override { return structure_; }
  std::optional<FrameOrigin> Origin(uint64_t frame) const override { return {{.image = frame}}; }
  const std::vector<uint8_t>& gaps() const override { return gaps_; }
  bool decodes() const override { return true; }
  const std::vector<std::string>& remarks() const override { return files_.remarks; }
  StoredFrame ReadNumber(uint64_t frame) override;
  std::unique_ptr<FrameRun> Plan(uint64_t first, uint64_t end, size_t bytes) override;

  std::pair<size_t, uint64_t> Source(uint64_t frame) const override {
    const size_t file = survey_.PageOf(frame).file;
    return {file, frame - survey_.files[file].first};
  }
  double Time(uint64_t frame) const override { return survey_.PageOf(frame).time; }
  double Exposure(uint64_t frame) const override { return survey_.PageOf(frame).exposure; }
  void VisitHeaders(const FrameSelection& frames, Visitor visit) const override;

 private:
  class Run;

  size_t frame_bytes() const { return fields_.shape.pixels() * fields_.type.bytes; }
  std::shared_ptr<OpenFile> Fresh(size_t file) const;
  // A packed file of several frames is unpacked once for all of them.
  std::shared_ptr<OpenFile> Shared(size_t file) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status Decode(uint64_t frame, const ImageFile& file, std::span<uint8_t> pixels) const;
  StoredFrame ReadInto(uint64_t frame, OpenFile& open, const client::Buffer& buffer,
                       size_t offset) const;

  const std::vector<Location> locations_;
  const FoundFiles files_;
  const ImageSurvey survey_;
  const ImageFields fields_;
  const FrameSelection selection_;
  const ScanMetadata metadata_;
  ScanStructure structure_;
  const std::vector<uint8_t> gaps_;
  const BytePool pool_{};

  Mutex mutex_;
  std::deque<std::pair<size_t, std::shared_ptr<OpenFile>>> kept_ ABSL_GUARDED_BY(mutex_);
  // What ReadNumber() has read ahead, from that frame on.
  uint64_t first_ahead_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<StoredFrame> ahead_ ABSL_GUARDED_BY(mutex_);
};

class ImageScan::Run final : public FrameRun {
 public:
  explicit Run(const ImageScan& scan)
      : scan_(scan),
        stride_((scan.frame_bytes() + kFrameAlignment - 1) / kFrameAlignment * kFrameAlignment) {}

  uint64_t frames() const override { return frames_.size(); }
  size_t buffer_bytes() const override { return frames() * stride_; }
  size_t bytes() const override { return buffer_bytes(); }

  void Add(uint64_t frame, std::shared_ptr<OpenFile> file) {
    frames_.emplace_back(frame, std::move(file));
  }

  std::vector<StoredFrame> Read(const client::Buffer& buffer) && override {
    std::vector<StoredFrame> read;
    for (auto& [frame, file] : frames_) {
      read.push_back(scan_.ReadInto(frame, *file, buffer, read.size() * stride_));
      file.reset();
    }
    return read;
  }

 private:
  const ImageScan& scan_;
  const size_t stride_;
  std::vector<std::pair<uint64_t, std::shared_ptr<OpenFile>>> frames_;
};

std::shared_ptr<OpenFile> ImageScan::Fresh(size_t file) const {
  const ImageSurvey::File& surveyed = survey_.files[file];
  uint64_t max_bytes = ImageLimit{.pixels = shape().pixels()}.file_bytes();
  if (survey_.EndOfFile(file) > surveyed.first + 1) {
    max_bytes = surveyed.large ? ImageLimit().file_bytes() : max_bytes + kUsualUnpackedBytes;
  }
  return std::make_shared<OpenFile>(files_.images[file], surveyed.stamp, max_bytes, pool_);
}

std::shared_ptr<OpenFile> ImageScan::Shared(size_t file) {
  const ImageSurvey::File& surveyed = survey_.files[file];
  if (!surveyed.packed || survey_.EndOfFile(file) == surveyed.first + 1) return Fresh(file);
  const Lock lock(mutex_);
  for (const auto& [kept, open] : kept_) {
    if (kept == file) return open;
  }
  while (kept_.size() >= (surveyed.large ? 1 : kKeptFiles)) kept_.pop_front();
  return kept_.emplace_back(file, Fresh(file)).second;
}

absl::Status ImageScan::Decode(uint64_t frame, const ImageFile& file,
                               std::span<uint8_t> pixels) const {
  const ImageSurvey::Page& surveyed = survey_.PageOf(frame);
  const ImageSurvey::Form& form = survey_.forms[surveyed.form];
  POWDERD_ASSIGN_OR_RETURN(const ImagePage page, file.Page(surveyed.place));
  if (page.images == 0 || page.shape != form.shape || page.type != form.type) {
    POWDERD_RETURN_IF_ERROR(file.bytes().problem());
    return absl::DataLossError("it is damaged, or holds no image");
  }
  const uint64_t image = frame - surveyed.first;
  POWDERD_RETURN_IF_ERROR(file.Decode(page, image, fields_.type, pixels));
  fields_.Mark(form, pixels);
  if (file.unpacked() == nullptr || frame + 1 < survey_.EndOfFile(surveyed.file)) {
    return absl::OkStatus();
  }
  // The last row of a packed file stands for whatever of it has none.
  POWDERD_RETURN_IF_ERROR(file.bytes().problem());
  if (file.IsLast(page, image)) return absl::OkStatus();
  return absl::DataLossError(
      "it holds several images, unlike the first files of its size; integrate it by itself");
}

StoredFrame ImageScan::ReadInto(uint64_t frame, OpenFile& open, const client::Buffer& buffer,
                                size_t offset) const {
  const client::Shape found = survey_.forms[survey_.PageOf(frame).form].shape;
  absl::Status status;
  if (found.pixels() > 0 && found != shape()) {
    status = absl::InvalidArgumentError(absl::StrCat(
        "it is ", found.ToString(), ", but the scan's frames are ", shape().ToString()));
  } else if (const absl::StatusOr<const ImageFile*> file = open.Get(/*whole=*/true); !file.ok()) {
    status = file.status();
  } else {
    const absl::Status decoded = Decode(frame, **file, buffer.bytes.subspan(offset, frame_bytes()));
    status = open.CheckUnchanged();
    status.Update(decoded);
  }
  if (status.ok()) return {.chunk = buffer.Share(offset, frame_bytes())};
  return Failed(frame, Annotate(status, files_.images[survey_.PageOf(frame).file]));
}

// Those who read frame by frame want the next ones too, and unpacking is slow.
StoredFrame ImageScan::ReadNumber(uint64_t frame) {
  if (frame >= survey_.frames) {
    return Failed(frame, absl::NotFoundError(location().file + ", which ends before"));
  }
  Lock lock(mutex_);
  if (frame >= first_ahead_ && frame - first_ahead_ < ahead_.size()) {
    return ahead_[frame - first_ahead_];
  }
  lock.unlock();
  const bool packed = survey_.files[survey_.PageOf(frame).file].packed;
  const uint64_t most = std::min({kMostFramesAhead, kWholeFileBytes / frame_bytes(),
                                  survey_.frames - frame, static_cast<uint64_t>(UsableCores())});
  std::vector<StoredFrame> read(packed ? std::max<uint64_t>(most, 1) : 1);
  ParallelFor(read.size(), [&](size_t i) {
    read[i] = ReadInto(frame + i, *Shared(survey_.PageOf(frame + i).file),
                       pool_.Allocate(frame_bytes()), 0);
  });
  if (read.size() == 1) return std::move(read.front());
  lock.lock();
  first_ahead_ = frame;
  ahead_ = std::move(read);
  return ahead_.front();
}

std::unique_ptr<FrameRun> ImageScan::Plan(uint64_t first, uint64_t end, size_t bytes) {
  auto run = std::make_unique<Run>(*this);
  std::shared_ptr<OpenFile> open;
  size_t last = 0;
  for (uint64_t place = first; place < end; ++place) {
    const uint64_t frame = selection_[place];
    const size_t file = survey_.PageOf(frame).file;
    const bool same = open != nullptr && file == last;
    const bool whole =
        same && survey_.files[file].packed &&
        survey_.EndOfFile(file) - survey_.files[file].first <= kWholeFileBytes / frame_bytes();
    const bool full = run->bytes() + frame_bytes() > bytes || run->frames() >= kMaxRunFrames;
    if (place > first && full && !whole) break;
    if (!same) open = Shared(file);
    last = file;
    run->Add(frame, open);
  }
  return run;
}

void ImageScan::VisitHeaders(const FrameSelection& frames, Visitor visit) const {
  if (frames.count == 0) return;
  const auto places_before = [&frames](uint64_t frame) {
    const uint64_t past = std::max(frame, frames.start) - frames.start;
    return std::min((past + frames.step - 1) / frames.step, frames.count);
  };
  const auto visit_file = [&](size_t file) {
    const std::shared_ptr<OpenFile> open = Fresh(file);
    const uint64_t end = places_before(survey_.EndOfFile(file));
    for (uint64_t place = places_before(survey_.files[file].first); place < end;) {
      const absl::StatusOr<const ImageFile*> image = open->Get(/*whole=*/false);
      if (!image.ok()) return;
      const ImageSurvey::Page& surveyed = survey_.PageOf(frames[place]);
      const ParsedPage page = (*image)->Page(surveyed.place);
      for (; place < places_before(survey_.EndOf(surveyed)); ++place) {
        if (page.ok() && page->images > 0) visit(frames[place], page->header);
      }
    }
  };
  const size_t first = survey_.PageOf(frames[0]).file;
  const size_t count = survey_.PageOf(frames[frames.count - 1]).file - first + 1;
  ParallelFor(count, [&](size_t i) {
    if (!survey_.files[first + i].large) visit_file(first + i);
  });
  for (size_t file = first; file < first + count; ++file) {
    if (survey_.files[file].large) visit_file(file);
  }
}

}  // namespace

client::PixelType PixelTypeOf(NumberType type) {
  if (type.kind == NumberType::kFloat) return client::PixelType::kFloat32;
  // They are in order of size, the unsigned one first.
  return static_cast<client::PixelType>(2 * std::countr_zero(type.bytes) +
                                        (type.kind == NumberType::kSigned ? 1 : 0));
}

StoredFrame Failed(uint64_t number, const absl::Status& status) {
  const bool missing = absl::IsNotFound(status);
  return {.status = missing ? client::FrameStatus::kMissing : client::FrameStatus::kBadChunk,
          .problem = absl::StrCat(
              "frame ", number, missing ? " is missing: " : " cannot be read: ", status.message())};
}

absl::StatusOr<std::unique_ptr<ScanReader>> OpenImageScan(const ScanRequest& request,
                                                          FoundFiles files) {
  const Location location{request.locations.size() == 1 ? request.locations[0].file
                                                        : files.images.front()};
  if (!request.channel.empty()) {
    return absl::InvalidArgumentError(location.file +
                                      " has no channels for --channel to choose from");
  }
  const uint64_t most_pixels = request.shape ? request.shape->pixels() : kMostPixelsOfAnyShape;
  POWDERD_ASSIGN_OR_RETURN(ImageSurvey survey, ImageSurvey::Of(files.images, most_pixels));
  POWDERD_ASSIGN_OR_RETURN(ImageFields fields,
                           ImageFields::Of(survey, request.shape, location.file, files.remarks));
  POWDERD_ASSIGN_OR_RETURN(const FrameSelection selection, request.frames.Select(survey.frames));
  return std::make_unique<ImageScan>(location, std::move(files), std::move(survey),
                                     std::move(fields), selection);
}

}  // namespace powderd::formats
