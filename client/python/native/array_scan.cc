#include "client/python/native/array_scan.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace powderd::python {
namespace {

using formats::FrameSelection;
using formats::StoredFrame;

struct Frames {
  client::Shape shape;
  client::PixelType type{};
  bool doubles = false;                     // They are float64, and are sent as float32.
  std::vector<client::SharedBytes> pixels;  // With no owner for a missing frame.
};

// The scan's threads round float64 side by side. Other frames are lent to the stream, whose writers
// copy them.
class ArrayRun final : public formats::FrameRun {
 public:
  ArrayRun(const Frames& frames, FrameSelection numbers) : frames_(frames), numbers_(numbers) {}

  // With room to align the next.
  static size_t Stride(const Frames& frames) {
    return (frames.shape.pixels() * PixelBytes(frames.type) + 15) / 16 * 16;
  }

  uint64_t frames() const override { return numbers_.count; }
  size_t buffer_bytes() const override { return frames_.doubles ? bytes() : 0; }
  size_t bytes() const override { return numbers_.count * Stride(frames_); }

  std::vector<StoredFrame> Read(const client::Buffer& buffer) && override {
    std::vector<StoredFrame> stored;
    const size_t pixels = frames_.shape.pixels();
    for (uint64_t i = 0; i < numbers_.count; ++i) {
      const client::SharedBytes& from = frames_.pixels[numbers_[i]];
      if (from.owner == nullptr) {
        stored.push_back({.status = client::FrameStatus::kMissing,
                          .problem = absl::StrCat("frame ", numbers_[i], " is missing")});
        continue;
      }
      if (!frames_.doubles) {
        stored.push_back({.chunk = from});
        continue;
      }
      std::copy_n(reinterpret_cast<const double*>(from.bytes.data()), pixels,
                  reinterpret_cast<float*>(&buffer.bytes[i * Stride(frames_)]));
      stored.push_back(
          {.chunk = buffer.Share(i * Stride(frames_), pixels * PixelBytes(frames_.type))});
    }
    return stored;
  }

 private:
  const Frames& frames_;
  const FrameSelection numbers_;
};

class ArrayScan final : public formats::ScanReader {
 public:
  ArrayScan(Frames frames, const formats::ScanRequest& request, FrameSelection selection)
      : frames_(std::move(frames)),
        locations_(request.locations),
        selection_(selection),
        metadata_{.files = {{.size = {.images = frames_.pixels.size()}, .channels = {{}}}}},
        structure_{.files = {frames_.pixels.size()}} {}

  const std::vector<formats::Location>& locations() const override { return locations_; }
  const std::vector<std::string>& files() const override { return none_; }
  const formats::ScanMetadata& metadata() const override { return metadata_; }
  client::Shape shape() const override { return frames_.shape; }
  client::PixelType pixel_type() const override { return frames_.type; }
  uint64_t total_frames() const override { return frames_.pixels.size(); }
  const FrameSelection& selection() const override { return selection_; }
  uint64_t tail_frames() const override { return 0; }
  const formats::ScanStructure& structure() const override { return structure_; }
  std::optional<formats::FrameOrigin> Origin(uint64_t frame) const override {
    return formats::FrameOrigin{.image = frame};
  }
  const std::vector<uint8_t>& gaps() const override { return gaps_; }
  bool decodes() const override { return false; }
  const std::vector<std::string>& remarks() const override { return none_; }

  StoredFrame ReadNumber(uint64_t frame) override {
    ArrayRun run(frames_, {.start = frame, .count = 1});
    const auto bytes = std::make_shared<std::vector<uint8_t>>(run.buffer_bytes());
    return std::move(run).Read({bytes, *bytes}).front();
  }

  std::unique_ptr<formats::FrameRun> Plan(uint64_t first, uint64_t end, size_t bytes) override {
    const uint64_t count = std::clamp<uint64_t>(bytes / ArrayRun::Stride(frames_), 1, end - first);
    return std::make_unique<ArrayRun>(frames_,
                                      FrameSelection{selection_[first], selection_.step, count});
  }

 private:
  const Frames frames_;
  const std::vector<formats::Location> locations_;
  const FrameSelection selection_;
  const formats::ScanMetadata metadata_;
  const formats::ScanStructure structure_;
  const std::vector<std::string> none_;
  const std::vector<uint8_t> gaps_;
};

Frames HoldFrames(const nb::list& arrays) {
  Frames frames;
  Holder holder;
  for (const nb::handle array : arrays) {
    client::SharedBytes& held = frames.pixels.emplace_back();
    if (array.is_none()) continue;
    const auto pixels = nb::cast<PixelsIn>(array, /*convert=*/false);
    held = holder.Hold(array, pixels.data(), pixels.nbytes());
    frames.shape = ShapeOf(pixels);
    frames.doubles = pixels.dtype() == nb::dtype<double>();
    const auto kind = static_cast<nb::dlpack::dtype_code>(pixels.dtype().code);
    // The integer types are in order of size, the unsigned one first.
    frames.type = kind == nb::dlpack::dtype_code::Float
                      ? client::PixelType::kFloat32
                      : static_cast<client::PixelType>(2 * std::countr_zero(pixels.itemsize()) +
                                                       (kind == nb::dlpack::dtype_code::Int));
  }
  return frames;
}

}  // namespace

decltype(job::Content::scan) ScanOfArrays(const nb::list& arrays) {
  return [frames = HoldFrames(arrays)](const formats::ScanRequest& request)
             -> absl::StatusOr<std::unique_ptr<formats::ScanReader>> {
    POWDERD_ASSIGN_OR_RETURN(const FrameSelection selection,
                             request.frames.Select(frames.pixels.size()));
    return std::make_unique<ArrayScan>(frames, request, selection);
  };
}

}  // namespace powderd::python
