#include "kernels/cuda/staging.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"

namespace powderd {
namespace {

constexpr size_t kAlignment = 16;

uintptr_t Address(const uint8_t* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// Whether `next` follows the upload so closely that both surely lie in one pinned allocation.
bool Adjoins(const Staging::Upload& last, const uint8_t* next) {
  const uintptr_t end = Address(last.source) + last.bytes;
  return Address(next) >= end &&
         (end - 1) / Staging::kPageBytes == Address(next) / Staging::kPageBytes;
}

// The frame's bytes, if they can be uploaded from where they are.
const uint8_t* InPlace(const Chunk& chunk, Route route, size_t bytes, uint32_t pixel_bytes) {
  if (!chunk.pinned) return nullptr;
  const uint8_t* first = chunk.pieces.front().data();
  const bool usable =
      route == Route::kFused || (route == Route::kPlain && Address(first) % pixel_bytes == 0);
  return usable ? first + chunk.index_in_chunk * bytes : nullptr;
}

}  // namespace

absl::Status Staging::Allocate(size_t round_bytes, size_t frames) {
  round_bytes_ = round_bytes;
  POWDERD_RETURN_IF_ERROR(input_.Reserve(round_bytes));
  return table_.Reserve(frames * sizeof(FrameRef));
}

size_t Staging::NextOffset(const uint8_t* pinned) const {
  if (pinned != nullptr && !uploads_.empty() && Adjoins(uploads_.back(), pinned)) {
    return uploads_.back().offset + (Address(pinned) - Address(uploads_.back().source));
  }
  return input_bytes_ + (Address(pinned) - input_bytes_) % kAlignment;
}

absl::StatusOr<bool> Staging::MakeRoom(const uint8_t* pinned, size_t offset, size_t bytes) {
  if (input_bytes_ != 0 && offset + bytes > round_bytes_) return false;
  if (offset + bytes > INT32_MAX) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a frame of ", bytes, " bytes is too large for a GPU"));
  }
  // Only a round's first frame can pass round_bytes_, so growing loses nothing.
  if (pinned == nullptr) {
    POWDERD_RETURN_IF_ERROR(input_.Reserve(std::max(round_bytes_, offset + bytes)));
  }
  return true;
}

absl::StatusOr<size_t> Staging::Convert(const Chunk& chunk, Route route,
                                        std::span<uint8_t> staged) {
  if (route == Route::kRetiled) {
    return transcoder_.Retile(chunk, pixels_, pixel_bytes_, staged.data());
  }
  if (route == Route::kDecoded) {
    POWDERD_RETURN_IF_ERROR(transcoder_.Decode(chunk, pixel_bytes_, staged));
  } else {
    GatherChunk(chunk, staged, chunk.index_in_chunk * staged.size());
  }
  return staged.size();
}

void Staging::AddUpload(const uint8_t* pinned, size_t offset, size_t bytes) {
  input_bytes_ = offset + bytes;
  const uint8_t* source = pinned != nullptr ? pinned : input_.data() + offset;
  if (!uploads_.empty()) {
    Upload& last = uploads_.back();
    if (Address(source) - Address(last.source) == offset - last.offset &&
        (pinned == nullptr || Adjoins(last, pinned))) {
      last.bytes = input_bytes_ - last.offset;
      return;
    }
  }
  uploads_.push_back({source, offset, bytes});
}

absl::StatusOr<bool> Staging::StageReady(const Chunk& chunk, Route route, absl::Status& status) {
  size_t bytes = route == Route::kFused     ? chunk.size()
                 : route == Route::kRetiled ? Transcoder::RetiledBound(pixels_, pixel_bytes_)
                                            : size_t{pixels_} * pixel_bytes_;
  const uint8_t* const pinned = InPlace(chunk, route, bytes, pixel_bytes_);
  const size_t offset = NextOffset(pinned);
  POWDERD_ASSIGN_OR_RETURN(const bool fits, MakeRoom(pinned, offset, bytes));
  if (!fits) return false;
  if (pinned == nullptr) {
    const absl::StatusOr<size_t> size = Convert(chunk, route, {input_.data() + offset, bytes});
    status = size.status();
    if (!size.ok()) return true;
    bytes = *size;
  }
  AddUpload(pinned, offset, bytes);
  const bool blocks = route == Route::kFused || route == Route::kRetiled;
  FrameRef& ref = table_.data<FrameRef>()[frames_];
  ref.offset = offset;
  ref.size = bytes;
  ref.form = blocks ? FrameForm::kBlocks : FrameForm::kPlain;
  if (blocks) blocks_end_ = input_bytes_;
  return true;
}

absl::StatusOr<bool> Staging::StagePacked(const Chunk& chunk, const ChunkLayout& layout,
                                          absl::Status& status) {
  // Such a chunk is needed whole, and its blocks are found fastest in the copy.
  const bool copies_first = !chunk.pinned && chunk.frames_in_chunk == 1;
  size_t offset = NextOffset(nullptr);
  ByteSpan copy;
  if (copies_first) {
    POWDERD_ASSIGN_OR_RETURN(const bool fits, MakeRoom(nullptr, offset, chunk.size()));
    if (!fits) return false;
    copy = GatherChunk(chunk, {input_.data() + offset, chunk.size()});
  }
  const absl::StatusOr<UnpackList::Part> part = unpack_list_.Find(frames_, layout, copy);
  status = part.status();
  if (!part.ok()) return true;
  if (!unpack_list_.HasRoom(*part)) return false;

  const ByteSpan bytes = part->bytes;
  if (!bytes.empty()) {
    const uint8_t* const pinned = chunk.pinned ? bytes.data() : nullptr;
    if (copies_first) {
      offset += bytes.data() - copy.data();
    } else {
      offset = NextOffset(pinned);
      POWDERD_ASSIGN_OR_RETURN(const bool fits, MakeRoom(pinned, offset, bytes.size()));
      if (!fits) return false;
      if (pinned == nullptr) std::ranges::copy(bytes, input_.data() + offset);
    }
    AddUpload(pinned, offset, bytes.size());
  }
  unpack_list_.Add(*part, offset, table_.data<FrameRef>()[frames_]);
  return true;
}

absl::Status Staging::Stage(std::span<const Chunk> chunks, uint32_t pixels, PixelType type,
                            bool unpack, std::span<absl::Status> statuses) {
  const Transcoder::Batch batch(transcoder_);
  pixels_ = pixels;
  pixel_bytes_ = PixelBytes(type);
  layout_ = ChunkLayout::For(pixels, pixel_bytes_, kStandardBlockBytes);
  input_bytes_ = 0;
  blocks_end_ = 0;
  host_decoded_frames_ = 0;
  uploads_.clear();
  unpack_list_.Start(chunks, pixels, pixel_bytes_);
  POWDERD_RETURN_IF_ERROR(table_.Reserve(chunks.size() * sizeof(FrameRef)));
  auto* refs = table_.data<FrameRef>();

  for (frames_ = 0; frames_ < chunks.size(); ++frames_) {
    const Chunk& chunk = chunks[frames_];
    absl::Status& status = statuses[frames_];
    refs[frames_] = {.monitor = chunk.monitor};
    absl::StatusOr<Route> route = ChooseRoute(chunk, pixels, type);
    status = route.status();
    if (!route.ok()) continue;
    // One of several uncompressed frames needs only to be picked out.
    if (chunk.encoding == Encoding::kRaw) route = Route::kPlain;
    const bool needs_decoding =
        *route == Route::kDecoded || (*route == Route::kRetiled && !LacksOnlyHeader(chunk));
    const std::optional<ChunkLayout> packed =
        needs_decoding && unpack ? unpack_list_.Choose(chunk) : std::nullopt;
    POWDERD_ASSIGN_OR_RETURN(const bool fits, packed ? StagePacked(chunk, *packed, status)
                                                     : StageReady(chunk, *route, status));
    if (!fits) break;
    if (needs_decoding && !packed && status.ok()) ++host_decoded_frames_;
  }
  POWDERD_RETURN_IF_ERROR(packed_blocks_.Reserve(packed_blocks().size()));
  unpack_list_.Finish(packed_blocks_.data<PackedBlock>());
  return absl::OkStatus();
}

bool Staging::AnyDim() const {
  return std::ranges::any_of(std::span(table_.data<FrameRef>(), frames_),
                             [this](const FrameRef& frame) { return frame.IsDim(pixels_); });
}

absl::Status Staging::ExplainFraming(const Chunk& chunk) {
  BlockReader reader;
  POWDERD_RETURN_IF_ERROR(reader.Open(chunk, pixels_, pixel_bytes_));
  return absl::InvalidArgumentError("the chunk changed while it was being read");
}

}  // namespace powderd
