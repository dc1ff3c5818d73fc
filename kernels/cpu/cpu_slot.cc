#include "kernels/cpu/cpu_slot.h"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "kernels/base/status_macros.h"
#include "kernels/chunk/framing.h"
#include "kernels/chunk/route.h"
#include "kernels/chunk/transcoder.h"
#include "kernels/cpu/reducer.h"
#include "kernels/cpu/tile_reader.h"
#include "kernels/exact/result_layout.h"
#include "kernels/exact/table.h"

namespace powderd::cpu {
namespace {

// What the sums and the copies of a pass's frames may take, unless it is a single frame.
constexpr size_t kPassBytes = size_t{80} << 20;

class CpuSlot final : public Slot {
 public:
  explicit CpuSlot(const VectorKernels& kernels)
      : kernels_(kernels), readers_(kPassFrames, TileReader(kernels)) {}

  absl::StatusOr<BatchView> Run(std::span<const std::shared_ptr<const Integrator>> integrators,
                                std::span<const Chunk> chunks,
                                std::span<const Destination> /*destinations*/) override {
    const Transcoder::Batch batch(transcoder_);
    integrators_.clear();
    plans_.clear();
    for (const auto& integrator : integrators) {
      integrators_.push_back(static_cast<const CpuIntegrator*>(integrator.get()));
      plans_.push_back(&integrators_.back()->reduction.plan);
    }
    pixels_ = plans_.front()->geometry.pixels;
    type_ = plans_.front()->pixel_type;
    const ResultLayout layout(plans_, chunks.size());
    results_.resize(layout.bytes());
    if (lists_.size() < layout.list_bytes()) lists_ = Table<uint8_t>(layout.list_bytes());
    statuses_.assign(chunks.size(), absl::OkStatus());
    while (reducers_.size() < plans_.size()) reducers_.emplace_back(kernels_, workspace_);

    for (size_t first = 0; first < chunks.size();) {
      const size_t frames = StartPass(chunks.subspan(first), std::span(statuses_).subspan(first));
      for (size_t i = 0; i < plans_.size(); ++i) {
        reducers_[i].Start(*integrators_[i], frames,
                           {&layout, results_.data(), lists_.data(), i, first});
      }
      AddFrames(std::span(statuses_).subspan(first, frames));
      for (size_t frame = 0; frame < frames; ++frame, ++first) {
        const double monitor = statuses_[first].ok() ? chunks[first].monitor
                                                     : std::numeric_limits<double>::quiet_NaN();
        for (size_t i = 0; i < plans_.size(); ++i) reducers_[i].Finish(frame, monitor);
      }
    }
    return BatchView{statuses_, layout.View(results_.data(), lists_.data())};
  }

 private:
  // A frame of the pass, as a standard chunk or as plain pixels.
  struct Source {
    ByteSpan bytes;
    bool plain = false;
  };

  size_t frame_bytes() const { return size_t{pixels_} * PixelBytes(type_); }

  size_t ScratchBytes(const Chunk& chunk, Route route) const {
    if (route == Route::kRetiled) return Transcoder::RetiledBound(pixels_, PixelBytes(type_));
    if (route == Route::kDecoded) return frame_bytes();
    return chunk.pieces.size() == 1 ? 0 : chunk.size();
  }

  // Takes what it uses from the front of `scratch`.
  absl::StatusOr<Source> MakeSource(const Chunk& chunk, Route route, std::span<uint8_t>& scratch) {
    size_t used = ScratchBytes(chunk, route);
    const bool plain = route == Route::kDecoded || route == Route::kPlain;
    if (route == Route::kRetiled) {
      POWDERD_ASSIGN_OR_RETURN(
          used, transcoder_.Retile(chunk, pixels_, PixelBytes(type_), scratch.data()));
    } else if (route == Route::kDecoded) {
      POWDERD_RETURN_IF_ERROR(transcoder_.Decode(chunk, PixelBytes(type_), scratch.first(used)));
    } else if (chunk.pieces.size() == 1) {
      return Source{chunk.pieces.front(), plain};
    } else {
      GatherChunk(chunk, scratch.first(used));
    }
    const Source source{scratch.first(used), plain};
    scratch = scratch.subspan(used);
    return source;
  }

  // Makes the sources of the first few chunks, and returns how many it took.
  size_t StartPass(std::span<const Chunk> chunks, std::span<absl::Status> statuses) {
    size_t sums_bytes = 0;
    for (const CpuIntegrator* integrator : integrators_) {
      sums_bytes += Reducer::FrameBytes(*integrator);
    }
    const size_t most = std::min(chunks.size(), type_ == PixelType::kFloat32 ? 1 : kPassFrames);
    std::array<Route, kPassFrames> routes = {};
    size_t frames = 0;
    size_t scratch_bytes = 0;
    for (; frames < most; ++frames) {
      const absl::StatusOr<Route> route = ChooseRoute(chunks[frames], pixels_, type_);
      const size_t more = route.ok() ? ScratchBytes(chunks[frames], *route) : 0;
      if (frames > 0 && scratch_bytes + more + (frames + 1) * sums_bytes > kPassBytes) break;
      scratch_bytes += more;
      statuses[frames] = route.status();
      routes[frames] = route.value_or(Route::kFused);
    }

    if (scratch_.size() < scratch_bytes) {
      scratch_ = {};
      // Pages that are never touched cost nothing, and new ones for every batch would.
      scratch_ = Table<uint8_t>(scratch_bytes + scratch_bytes / 8);
    }
    std::span scratch(scratch_.data(), scratch_.size());
    for (size_t frame = 0; frame < frames; ++frame) {
      if (!statuses[frame].ok()) continue;
      const absl::StatusOr<Source> source = MakeSource(chunks[frame], routes[frame], scratch);
      statuses[frame] = source.status();
      sources_[frame] = source.value_or(Source{});
    }
    return frames;
  }

  void OpenReaders(std::span<absl::Status> statuses) {
    std::array<BlockWalk, kPassFrames> walks;
    size_t count = 0;
    for (size_t frame = 0; frame < statuses.size(); ++frame) {
      if (!statuses[frame].ok()) continue;
      const auto& [bytes, plain] = sources_[frame];
      if (plain) {
        readers_[frame].OpenPixels(bytes, PixelBytes(type_));
      } else {
        walks[count++] =
            readers_[frame].OpenChunk(bytes, pixels_, PixelBytes(type_), &statuses[frame]);
      }
    }
    FindBlocks(ChunkLayout::For(pixels_, PixelBytes(type_), kStandardBlockBytes),
               std::span(walks).first(count));
  }

  void DecodeStarts(uint32_t index, std::span<const absl::Status> statuses) {
    row_.block_bytes = row_.taken = row_.made = {};
    size_t offered = 0;
    for (size_t frame = 0; frame < statuses.size(); ++frame) {
      if (statuses[frame].ok() && readers_[frame].Offer(index, frame, row_)) ++offered;
    }
    if (offered > TileRow::kFewBlocks) kernels_.decode_starts(row_);
  }

  void AddFrames(std::span<absl::Status> statuses) {
    const std::span reducers(reducers_.data(), plans_.size());
    if (type_ == PixelType::kFloat32) {
      if (!statuses.front().ok()) return;
      for (Reducer& reducer : reducers) reducer.AddFloats(0, sources_.front().bytes);
      return;
    }
    OpenReaders(statuses);
    for (uint32_t index = 0; size_t{index} * kStandardBlockBytes < frame_bytes(); ++index) {
      DecodeStarts(index, statuses);
      for (size_t first = 0; first < statuses.size(); first += kLanes) {
        for (size_t frame = first; frame < std::min(first + kLanes, statuses.size()); ++frame) {
          if (!statuses[frame].ok()) continue;
          const Lz4Fault fault = readers_[frame].Read(index, frame, row_);
          if (fault == Lz4Fault::kNone) {
            for (Reducer& reducer : reducers) reducer.AddTile(index, frame, row_.tiles[frame]);
          } else {
            statuses[frame] = BlockError(index, fault);
          }
        }
        for (Reducer& reducer : reducers) reducer.EndGroup(index, first / kLanes);
      }
    }
  }

  TileRow row_ = {};
  Workspace workspace_ = {};
  const VectorKernels& kernels_;
  std::vector<const CpuIntegrator*> integrators_;
  std::vector<const Plan*> plans_;
  uint32_t pixels_ = 0;
  PixelType type_ = PixelType::kUint16;
  std::vector<Reducer> reducers_;
  Transcoder transcoder_;
  Table<uint8_t> scratch_;
  std::array<Source, kPassFrames> sources_;
  std::vector<TileReader> readers_;
  std::vector<uint8_t> results_;
  Table<uint8_t> lists_;
  std::vector<absl::Status> statuses_;
};

}  // namespace

std::unique_ptr<Slot> NewCpuSlot(const VectorKernels& kernels) {
  return std::make_unique<CpuSlot>(kernels);
}

}  // namespace powderd::cpu
