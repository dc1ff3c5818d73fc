#include "client/formats/scan/scan_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/formats/hdf5/catalog.h"
#include "client/formats/scan/frame_blocks.h"
#include "client/formats/scan/image_scan.h"
#include "client/formats/scan/image_series.h"
#include "client/formats/scan/module_files.h"
#include "client/formats/scan/module_scan.h"
#include "client/formats/scan/scan_layout.h"
#include "client/formats/scan/span_reader.h"
#include "kernels/base/buffer_pool.h"
#include "kernels/base/mutex.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr size_t kChunkAlignment = 64;  // A cache line.
constexpr size_t kMaxRunFrames = 512;
// A larger chunk of several frames is decoded here: it might not fit in a message.
constexpr uint64_t kMaxSharedChunkBytes = uint64_t{64} << 20;

class ChunkRun final : public FrameRun {
 public:
  uint64_t frames() const override { return frames_.size(); }
  size_t buffer_bytes() const override { return buffer_bytes_; }
  size_t bytes() const override { return buffer_bytes_ + decoded_bytes_; }

  void Add(uint64_t number, StoredFrame frame) {
    frames_.push_back(std::move(frame));
    numbers_.push_back(number);
  }

  // A frame that is decoded here. The bytes of a block count for the run that starts it.
  void Add(uint64_t number, std::shared_ptr<FrameBlock> block, uint64_t frame, bool starts_it) {
    if (starts_it) decoded_bytes_ += block->bytes();
    decoded_.push_back({std::move(block), frame, frames_.size()});
    Add(number, {});
  }

  bool EndsWith(const FrameBytes& bytes) const {
    return !chunks_.empty() && chunks_.back().end == frames_.size() &&
           chunks_.back().bytes.dataset == bytes.dataset &&
           chunks_.back().bytes.span.offset == bytes.span.offset;
  }

  void Add(uint64_t number, const StoredArray& array, FrameBytes bytes) {
    StoredFrame frame{.frames_in_chunk = bytes.frames_in_chunk,
                      .index_in_chunk = bytes.index_in_chunk};
    if (!EndsWith(bytes)) {
      const size_t offset =
          (buffer_bytes_ + kChunkAlignment - 1) / kChunkAlignment * kChunkAlignment;
      buffer_bytes_ = offset + bytes.span.size;
      chunks_.push_back({&array, std::move(bytes), offset, frames_.size(), frames_.size()});
    }
    ++chunks_.back().end;
    Add(number, std::move(frame));
  }

  std::vector<StoredFrame> Read(const client::Buffer& buffer) && override {
    for (std::span<const Chunk> rest = chunks_; !rest.empty();) {
      const std::span<const Chunk> chunks = TakeWhile(
          rest, [](const Chunk& a, const Chunk& b) { return a.bytes.dataset == b.bytes.dataset; });
      ReadFromOneFile(chunks, buffer);
    }
    chunks_.clear();
    for (const auto& [block, frame, index] : std::exchange(decoded_, {})) {
      absl::StatusOr<client::SharedBytes> pixels = block->Pixels(frame);
      frames_[index] = pixels.ok() ? StoredFrame{.chunk = *std::move(pixels)}
                                   : Failed(numbers_[index], pixels.status());
    }
    return std::move(frames_);
  }

 private:
  struct Chunk {
    const StoredArray* array;
    FrameBytes bytes;
    size_t offset;  // In the buffer.
    size_t first;   // Its frames in frames_.
    size_t end;
  };

  struct Decoded {
    std::shared_ptr<FrameBlock> block;
    uint64_t frame;  // Of the block's array.
    size_t index;    // In frames_.
  };

  void Fail(const Chunk& chunk, const absl::Status& status) {
    for (size_t i = chunk.first; i < chunk.end; ++i) frames_[i] = Failed(numbers_[i], status);
  }

  // Takes the first of `chunks` off, with as many as are `joined` to the one before.
  static std::span<const Chunk> TakeWhile(std::span<const Chunk>& chunks, auto joined) {
    size_t count = 1;
    while (count < chunks.size() && joined(chunks[count - 1], chunks[count])) ++count;
    return std::exchange(chunks, chunks.subspan(count)).first(count);
  }

  void ReadFromOneFile(std::span<const Chunk> chunks, const client::Buffer& buffer) {
    const size_t block_bytes = BlockBytesOf(chunks[0].bytes.dataset->descriptor());
    for (std::span<const Chunk> rest = chunks; !rest.empty();) {
      const std::span<const Chunk> neighbours = TakeWhile(rest, [](const Chunk& a, const Chunk& b) {
        return a.bytes.span.offset + a.bytes.span.size == b.bytes.span.offset;
      });
      ReadNeighbours(neighbours, buffer, block_bytes);
    }
    const absl::Status status = chunks[0].array->CheckUnchanged(*chunks[0].bytes.dataset);
    if (status.ok()) return;
    for (const Chunk& chunk : chunks) Fail(chunk, status);
  }

  void ReadNeighbours(std::span<const Chunk> chunks, const client::Buffer& buffer,
                      size_t block_bytes) {
    std::vector<std::span<uint8_t>> parts;
    parts.reserve(chunks.size());
    for (const Chunk& chunk : chunks) {
      parts.push_back(buffer.bytes.subspan(chunk.offset, chunk.bytes.span.size));
    }
    const int descriptor = chunks[0].bytes.dataset->descriptor();
    const bool all_read =
        ReadParts(descriptor, chunks[0].bytes.span.offset, parts, block_bytes).ok();
    for (size_t i = 0; i < chunks.size(); ++i) {
      const Chunk& chunk = chunks[i];
      // One by one after a failure, so that only those fail which cannot be read.
      const absl::Status status =
          all_read ? absl::OkStatus() : ReadAt(descriptor, chunk.bytes.span.offset, parts[i]);
      if (!status.ok()) {
        Fail(chunk, Annotate(status, chunk.array->location().file));
        continue;
      }
      const ChunkCodec codec = chunk.bytes.codec.For(parts[i]);
      for (size_t frame = chunk.first; frame < chunk.end; ++frame) {
        frames_[frame].encoding = codec.encoding;
        frames_[frame].block_bytes = codec.block_bytes;
        frames_[frame].chunk = buffer.Share(chunk.offset, parts[i].size());
      }
    }
  }

  std::vector<StoredFrame> frames_;
  std::vector<uint64_t> numbers_;
  std::vector<Chunk> chunks_;
  std::vector<Decoded> decoded_;
  size_t buffer_bytes_ = 0;
  size_t decoded_bytes_ = 0;
};

class Hdf5ScanReader final : public ScanReader {
 public:
  Hdf5ScanReader(std::unique_ptr<Catalog> catalog, ScanLayout layout, FrameSelection selection,
                 uint64_t tail_frames)
      : catalog_(std::move(catalog)),
        layout_(std::move(layout)),
        selection_(selection),
        tail_frames_(tail_frames),
        files_(catalog_->files()->begin(), catalog_->files()->end()),
        survey_(Survey(layout_, selection_)),
        blocks_(layout_.type, layout_.shape) {}

  const std::vector<Location>& locations() const override { return layout_.locations; }
  const std::vector<std::string>& files() const override { return files_; }
  const ScanMetadata& metadata() const override { return layout_.metadata; }
  client::Shape shape() const override { return layout_.shape; }
  client::PixelType pixel_type() const override { return PixelTypeOf(layout_.type); }
  uint64_t total_frames() const override { return layout_.frames; }
  const FrameSelection& selection() const override { return selection_; }
  uint64_t tail_frames() const override { return tail_frames_; }
  const ScanStructure& structure() const override { return layout_.structure; }
  std::optional<FrameOrigin> Origin(uint64_t frame) const override { return layout_.Origin(frame); }
  uint8_t ImageKey(uint64_t frame) const override { return layout_.ImageKey(frame); }
  const std::vector<std::string>& remarks() const override { return survey_.remarks; }
  bool decodes() const override { return survey_.decodes; }
  const std::vector<uint8_t>& gaps() const override { return survey_.gaps; }

  StoredFrame ReadNumber(uint64_t frame) override {
    if (frame >= layout_.frames) {
      return Failed(frame, absl::NotFoundError(location().file + ", which ends before"));
    }
    const std::unique_ptr<FrameRun> run = PlanAmong({.start = frame, .count = 1}, 0, 1, 0);
    const client::Buffer buffer = pool_.Allocate(run->buffer_bytes());
    return std::move(std::move(*run).Read(buffer).front());
  }

  std::unique_ptr<FrameRun> Plan(uint64_t first, uint64_t end, size_t bytes) override {
    return PlanAmong(selection_, first, end, bytes);
  }

 private:
  std::unique_ptr<FrameRun> PlanAmong(const FrameSelection& selection, uint64_t first, uint64_t end,
                                      size_t bytes) {
    const Lock lock(mutex_);
    auto run = std::make_unique<ChunkRun>();
    // A run opens one file at most. With the bound on the runs in flight, that bounds open files.
    const uint64_t opened = catalog_->open_files().ever_opened();
    bool inside_chunk = false;
    bool inside_block = false;
    for (uint64_t place = first; place < end; ++place) {
      const bool full = place > first && (run->bytes() >= bytes || run->frames() >= kMaxRunFrames ||
                                          catalog_->open_files().ever_opened() > opened);
      if (full && !inside_chunk && !inside_block) break;
      const uint64_t number = selection[place];
      const FramePlace found = layout_.Locate(number);
      auto* const stored = dynamic_cast<StoredArray*>(found.array);
      if (found.problem.ok() && stored != nullptr && stored->WhyDecoded(layout_.type) == nullptr) {
        absl::StatusOr<FrameBytes> chunk = stored->FindFrame(found.frame);
        if (full && !(chunk.ok() && run->EndsWith(*chunk))) break;
        inside_chunk = chunk.ok() && chunk->frames_in_chunk > 1;
        if (!chunk.ok()) {
          run->Add(number, Failed(number, chunk.status()));
          continue;
        }
        if (!inside_chunk || chunk->span.size <= kMaxSharedChunkBytes) {
          run->Add(number, *stored, *std::move(chunk));
          continue;
        }
      }
      inside_chunk = false;
      // A block ends in the run that starts it, so that no other thread waits for it.
      std::shared_ptr<FrameBlock> block =
          found.problem.ok() ? blocks_.Find(*found.array, found.frame) : nullptr;
      if (full && block == nullptr) break;
      if (!found.problem.ok()) {
        run->Add(number, Failed(number, found.problem));
        continue;
      }
      const bool is_new = block == nullptr;
      if (is_new) block = blocks_.Start(*found.array, found.frame);
      inside_block = block->frames() > 1;
      run->Add(number, std::move(block), found.frame, is_new);
    }
    return run;
  }

  Mutex mutex_;  // Taken before an Hdf5Lock.
  const std::unique_ptr<Catalog> catalog_ ABSL_PT_GUARDED_BY(mutex_);
  const ScanLayout layout_;  // Its arrays are the catalog's.
  const FrameSelection selection_;
  const uint64_t tail_frames_;
  const std::vector<std::string> files_;
  const ScanSurvey survey_;
  FrameBlocks blocks_ ABSL_GUARDED_BY(mutex_);
  const BufferPool<client::Buffer> pool_{};
};

absl::StatusOr<std::unique_ptr<ScanReader>> OpenInSequence(const ScanRequest& request,
                                                           FoundFiles files, bool is_module) {
  ScanRequest found = request;
  found.locations = std::move(files.hdf5);
  auto catalog = std::make_unique<Catalog>(Catalog::kFrames);
  POWDERD_ASSIGN_OR_RETURN(ScanLayout layout, ScanLayout::Open(found, is_module, *catalog));
  layout.remarks.insert(layout.remarks.begin(), files.remarks.begin(), files.remarks.end());
  POWDERD_ASSIGN_OR_RETURN(const FrameSelection selection, request.frames.Select(layout.frames));
  if (!request.any_image_key) POWDERD_RETURN_IF_ERROR(CheckImageKeys(layout, selection));
  uint64_t tail_frames = 0;
  const auto selected_below = [&](uint64_t end) {
    return (end - selection.start + selection.step - 1) / selection.step;
  };
  for (const auto& [before, frames] : layout.tails) {
    const bool open_end = !request.frames.stop && request.frames.start >= 0;
    if (before > selection.start && (open_end || before <= selection[selection.count - 1])) {
      tail_frames += selected_below(before + frames) - selected_below(before);
    }
  }
  return std::make_unique<Hdf5ScanReader>(std::move(catalog), std::move(layout), selection,
                                          tail_frames);
}

absl::StatusOr<std::vector<ScanModule>> OpenModules(const ScanRequest& request,
                                                    std::span<const ModuleFiles> found) {
  std::vector<ScanModule> modules;
  for (const auto& [locations, row, column] : found) {
    POWDERD_ASSIGN_OR_RETURN(auto scan,
                             OpenInSequence(request, {.hdf5 = locations}, /*is_module=*/true));
    modules.push_back({std::move(scan), row, column});
  }
  return modules;
}

absl::StatusOr<std::unique_ptr<ScanReader>> OpenHdf5Scan(const ScanRequest& request,
                                                         FoundFiles files) {
  POWDERD_ASSIGN_OR_RETURN(const std::vector<ModuleFiles> found, FindModules(files.hdf5));
  if (found.empty()) return OpenInSequence(request, std::move(files), /*is_module=*/false);
  ScanRequest of_module = request;
  of_module.shape.reset();
  POWDERD_ASSIGN_OR_RETURN(std::vector<ScanModule> modules, OpenModules(of_module, found));
  if (const std::optional<uint64_t> frames = FramesBeforeOverrun(modules)) {
    POWDERD_ASSIGN_OR_RETURN(const FrameSelection common, request.frames.Select(*frames));
    of_module.frames.start = static_cast<int64_t>(common.start);
    of_module.frames.stop = common[common.count - 1] + 1;
    modules.clear();
    POWDERD_ASSIGN_OR_RETURN(modules, OpenModules(of_module, found));
  }
  return JoinModules(std::move(modules), std::move(files.remarks));
}

}  // namespace

absl::StatusOr<std::unique_ptr<ScanReader>> OpenScanFor(const ScanRequest& request,
                                                        const ScanPurpose& purpose) {
  POWDERD_ASSIGN_OR_RETURN(FoundFiles files, FindScanFiles(request, purpose));
  if (!purpose.absent.empty()) AddAbsent(purpose.absent, files.images, files.remarks);
  const std::vector<std::string> remarks = files.remarks;
  const auto open = files.images.empty() ? OpenHdf5Scan : OpenImageScan;
  absl::StatusOr<std::unique_ptr<ScanReader>> scan = open(request, std::move(files));
  if (!scan.ok()) return WithRemarks(scan.status(), remarks);
  return scan;
}

absl::StatusOr<std::unique_ptr<ScanReader>> ScanReader::Open(const ScanRequest& request) {
  return OpenScanFor(request, {});
}

}  // namespace powderd::formats
