#include "client/formats/scan/module_scan.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "client/formats/scan/same_points.h"
#include "kernels/base/buffer_pool.h"
#include "kernels/base/status_macros.h"
#include "kernels/chunk/transcoder.h"

namespace powderd::formats {
namespace {

constexpr uint64_t kMostPixels = uint64_t{1} << 28;

client::Shape ShapeOf(std::span<const ScanModule> modules) {
  client::Shape shape;
  for (const ScanModule& module : modules) {
    shape.rows = std::max(shape.rows, module.row + module.scan->shape().rows);
    shape.columns = std::max(shape.columns, module.column + module.scan->shape().columns);
  }
  return shape;
}

bool Overlap(const ScanModule& a, const ScanModule& b) {
  const auto starts_before_end = [](const ScanModule& one, const ScanModule& other) {
    return one.row < other.row + other.scan->shape().rows &&
           one.column < other.column + other.scan->shape().columns;
  };
  return starts_before_end(a, b) && starts_before_end(b, a);
}

absl::Status CheckPair(const ScanModule& a, const ScanModule& b, uint64_t fewest) {
  const std::string both = a.scan->location().file + " and " + b.scan->location().file;
  if (Overlap(a, b)) {
    return absl::InvalidArgumentError(
        both +
        " overlap by their translation, so they are not modules of one detector, but one that was "
        "moved; give each as a --detector, with a PONI of its own");
  }
  const std::string start = "the modules of " + both + " are of one detector, but ";
  if (a.scan->pixel_type() != b.scan->pixel_type()) {
    return absl::InvalidArgumentError(
        start + "differ in their pixel type; give each as a --detector, with a PONI of its own");
  }
  if (a.scan->selection().ToString() == b.scan->selection().ToString()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(start, "have ", a.scan->total_frames(), " and ", b.scan->total_frames(),
                   " frames; if they began together, give --frames :", fewest));
}

uint64_t FramesOf(const ScanModule& module) { return module.scan->total_frames(); }

uint64_t StoredFramesOf(const ScanModule& module) {
  uint64_t frames = 0;
  for (const FileFields& file : module.scan->metadata().files) frames += file.size.images;
  return frames;
}

class ModuleScan final : public ScanReader {
 public:
  ModuleScan(std::vector<ScanModule> modules, std::vector<std::string> remarks)
      : modules_(std::move(modules)),
        first_(*modules_[0].scan),
        shape_(ShapeOf(modules_)),
        frames_(FramesBeforeOverrun(modules_).value_or(
            FramesOf(std::ranges::max(modules_, {}, FramesOf)))),
        metadata_(first_.metadata()),
        gaps_(shape_.pixels(), 1),
        remarks_(std::move(remarks)) {
    remarks_.push_back(absl::StrCat("note: the files are ", modules_.size(),
                                    " modules, whose translations make frames of ",
                                    shape_.ToString()));
    metadata_.files.clear();
    for (const ScanModule& module : modules_) Add(module);
    if (std::ranges::count(gaps_, 1) == 0) gaps_.clear();
  }

  // The first module's come first, so its origins hold for all.
  const std::vector<Location>& locations() const override { return locations_; }
  const std::vector<std::string>& files() const override { return files_; }
  const ScanMetadata& metadata() const override { return metadata_; }
  std::span<const ScanModule> modules() const override { return modules_; }
  client::Shape shape() const override { return shape_; }
  client::PixelType pixel_type() const override { return first_.pixel_type(); }
  uint64_t total_frames() const override { return frames_; }
  const FrameSelection& selection() const override { return first_.selection(); }
  uint64_t tail_frames() const override { return first_.tail_frames(); }
  const ScanStructure& structure() const override { return first_.structure(); }
  std::optional<FrameOrigin> Origin(uint64_t frame) const override {
    return frame < first_.total_frames() ? first_.Origin(frame) : std::nullopt;
  }
  uint8_t ImageKey(uint64_t frame) const override {
    return Origin(frame) ? first_.ImageKey(frame) : 0;
  }
  const std::vector<uint8_t>& gaps() const override { return gaps_; }
  bool decodes() const override { return true; }
  const std::vector<std::string>& remarks() const override { return remarks_; }

  StoredFrame ReadNumber(uint64_t frame) override {
    return Assemble(frame, pool_.Allocate(frame_bytes()),
                    [&](size_t module) { return modules_[module].scan->ReadNumber(frame); });
  }

  std::unique_ptr<FrameRun> Plan(uint64_t first, uint64_t /*end*/, size_t bytes) override {
    return std::make_unique<Run>(*this, first, bytes);
  }

 private:
  // Of one frame.
  class Run final : public FrameRun {
   public:
    Run(const ModuleScan& scan, uint64_t place, size_t bytes) : scan_(scan), place_(place) {
      for (const ScanModule& module : scan.modules_) {
        parts_.push_back(module.scan->Plan(place, place + 1, bytes));
      }
    }

    uint64_t frames() const override { return 1; }
    size_t buffer_bytes() const override { return scan_.frame_bytes(); }
    size_t bytes() const override { return 2 * buffer_bytes(); }
    std::vector<StoredFrame> Read(const client::Buffer& buffer) && override {
      return {scan_.Assemble(scan_.selection()[place_], buffer, [this](size_t module) {
        const client::Buffer own = scan_.pool_.Allocate(parts_[module]->buffer_bytes());
        return std::move(*parts_[module]).Read(own).front();
      })};
    }

   private:
    const ModuleScan& scan_;
    const uint64_t place_;
    std::vector<std::unique_ptr<FrameRun>> parts_;
  };

  size_t frame_bytes() const { return shape_.pixels() * PixelBytes(first_.pixel_type()); }

  void Add(const ScanModule& module) {
    const ScanReader& scan = *module.scan;
    const auto append = [](auto& all, const auto& own) {
      all.insert(all.end(), own.begin(), own.end());
    };
    append(locations_, scan.locations());
    append(files_, scan.files());
    append(metadata_.files, scan.metadata().files);
    for (const std::string& remark : scan.remarks()) {
      const bool is_news = &scan == &first_ || remark.starts_with("warning: ");
      if (is_news && std::ranges::count(remarks_, remark) == 0) remarks_.push_back(remark);
    }
    if (scan.total_frames() > frames_) {
      remarks_.push_back(absl::StrCat("warning: ", scan.locations().back().file, " runs on for ",
                                      scan.total_frames() - frames_, " more than the ", frames_,
                                      " frames of the other modules, and those get no rows"));
    }
    std::vector<uint8_t> own = scan.gaps();
    own.resize(scan.shape().pixels());
    Paste(own, module, 1, shape_.columns, gaps_);
  }

  StoredFrame Assemble(uint64_t number, const client::Buffer& buffer,
                       absl::FunctionRef<StoredFrame(size_t)> read) const {
    const uint32_t size = PixelBytes(first_.pixel_type());
    const std::span<uint8_t> whole = buffer.bytes.first(frame_bytes());
    std::ranges::fill(whole, 0);
    for (size_t i = 0; i < modules_.size(); ++i) {
      StoredFrame frame = read(i);
      if (frame.status != client::FrameStatus::kGood) return frame;
      const client::Buffer pixels = pool_.Allocate(modules_[i].scan->shape().pixels() * size);
      // The enums of the client and of the kernels are in the order of the API.
      const absl::Status decoded =
          Transcoder().Decode({.encoding = static_cast<Encoding>(frame.encoding),
                               .pieces = {&frame.chunk.bytes, 1},
                               .block_bytes = frame.block_bytes,
                               .frames_in_chunk = frame.frames_in_chunk,
                               .index_in_chunk = frame.index_in_chunk},
                              size, pixels.bytes);
      if (!decoded.ok()) {
        return {
            .status = client::FrameStatus::kBadChunk,
            .problem = absl::StrCat("module ", i + 1, ": frame ", number, ": ", decoded.message())};
      }
      Paste(pixels.bytes, modules_[i], size, shape_.columns, whole);
    }
    return {.chunk = buffer.Share(0, whole.size())};
  }

  const std::vector<ScanModule> modules_;
  const ScanReader& first_;
  const client::Shape shape_;
  const uint64_t frames_;
  ScanMetadata metadata_;
  std::vector<Location> locations_;
  std::vector<std::string> files_;
  std::vector<uint8_t> gaps_;
  std::vector<std::string> remarks_;
  const BufferPool<client::Buffer> pool_{};
};

}  // namespace

void Paste(std::span<const uint8_t> part, const ScanModule& module, size_t size, size_t columns,
           std::span<uint8_t> whole) {
  const client::Shape shape = module.scan->shape();
  const size_t line = shape.columns * size;
  for (size_t row = 0; row < shape.rows; ++row) {
    std::copy_n(&part[row * line], line,
                &whole[((module.row + row) * columns + module.column) * size]);
  }
}

std::optional<uint64_t> FramesBeforeOverrun(std::span<const ScanModule> modules) {
  const auto [shortest, longest] = std::ranges::minmax(modules, {}, FramesOf);
  const auto alike = std::ranges::count(modules, StoredFramesOf(shortest), StoredFramesOf);
  if (FramesOf(shortest) == FramesOf(longest) || alike < std::ssize(modules)) return std::nullopt;
  return FramesOf(shortest);
}

absl::StatusOr<std::unique_ptr<ScanReader>> JoinModules(std::vector<ScanModule> modules,
                                                        std::vector<std::string> remarks) {
  const uint64_t fewest = FramesOf(std::ranges::min(modules, {}, FramesOf));
  for (size_t i = 1; i < modules.size(); ++i) {
    for (size_t k = 0; k < i; ++k) {
      POWDERD_RETURN_IF_ERROR(CheckPair(modules[k], modules[i], fewest));
    }
    POWDERD_RETURN_IF_ERROR(CheckSamePoints(*modules[0].scan, *modules[i].scan));
  }
  if (const client::Shape shape = ShapeOf(modules); shape.pixels() > kMostPixels) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the translations of ", modules[0].scan->location().file, " and its fellow modules make ",
        "frames of ", shape.ToString(), ", which is too large; integrate each module by itself"));
  }
  return std::make_unique<ModuleScan>(std::move(modules), std::move(remarks));
}

}  // namespace powderd::formats
