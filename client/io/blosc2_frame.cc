#include "client/io/blosc2_frame.h"

#include <b2nd.h>
#include <blosc2.h>
#include <blosc2/codecs-registry.h>

#include <cstdlib>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"

namespace powderd::io {
namespace {

using Bytes = std::span<const uint8_t>;

absl::Status Damaged() {
  return absl::DataLossError(
      "a chunk's Blosc2 data is damaged, or holds more than its shape and type need");
}

uint64_t BigEndian(Bytes bytes) {
  uint64_t number = 0;
  for (const uint8_t byte : bytes) number = number << 8 | byte;
  return number;
}

// For a codec that it lacks, the library would start Python to look for a plugin.
absl::Status CheckCodec(Bytes piece) {
  constexpr size_t kCodecByte = size_t{BLOSC2_CHUNK_FILTER_CODES} + BLOSC2_MAX_FILTERS;
  if (piece.size() < BLOSC_EXTENDED_HEADER_LENGTH) return Damaged();
  if (piece[BLOSC2_CHUNK_FLAGS] >> 5 != BLOSC_UDCODEC_FORMAT ||
      piece[kCodecByte] <= BLOSC_CODEC_ZFP_FIXED_RATE) {
    return absl::OkStatus();
  }
  return absl::DataLossError(absl::StrCat("a chunk has Blosc2's codec ", piece[kCodecByte],
                                          ", which is not supported; store it with another"));
}

// A frame is a header, the pieces ("chunks" to Blosc2), and their index, which is a piece too.
absl::Status CheckIndexCodec(Bytes frame) {
  constexpr size_t kHeaderLengthAt = 11;
  constexpr size_t kPiecesLengthAt = 39;
  if (frame.size() < kPiecesLengthAt + 8) return Damaged();
  const uint64_t header = BigEndian(frame.subspan(kHeaderLengthAt, 4));
  const uint64_t pieces = BigEndian(frame.subspan(kPiecesLengthAt, 8));
  if (header > frame.size() || pieces > frame.size() - header) return Damaged();
  return CheckCodec(frame.subspan(header + pieces));
}

// The library leaves the end of its buffer as it is where a piece is shorter than `size`.
absl::Status CheckPiece(blosc2_schunk& pieces, int64_t size) {
  uint8_t* piece = nullptr;
  bool owned = false;
  const int length = blosc2_schunk_get_chunk(&pieces, 0, &piece, &owned);
  if (length <= 0) return Damaged();
  const std::unique_ptr<void, void (*)(void*)> owner(owned ? piece : nullptr, std::free);
  POWDERD_RETURN_IF_ERROR(CheckCodec({piece, static_cast<size_t>(length)}));
  int32_t decoded = 0;
  return blosc2_cbuffer_sizes(piece, &decoded, nullptr, nullptr) >= 0 && decoded == size
             ? absl::OkStatus()
             : Damaged();
}

absl::StatusOr<size_t> DecodeArray(const b2nd_array_t& array, std::span<uint8_t> to) {
  // Blocks that reach past the array are stored whole.
  constexpr int64_t kMostPadding = 16;
  constexpr int64_t kSmallBytes = int64_t{64} << 20;
  const int64_t width = array.sc->typesize;
  const auto room = static_cast<int64_t>(to.size());
  if (width <= 0 || array.nitems <= 0 || array.nitems > room / width ||
      array.extchunknitems < array.nitems ||
      array.extchunknitems > (kMostPadding * room + kSmallBytes) / width) {
    return Damaged();
  }
  for (int axis = 0; axis < array.ndim; ++axis) {
    if (array.chunkshape[axis] != array.shape[axis]) return Damaged();
  }
  POWDERD_RETURN_IF_ERROR(CheckPiece(*array.sc, array.extchunknitems * width));
  if (b2nd_to_cbuffer(&array, to.data(), array.nitems * width) < 0) return Damaged();
  return array.nitems * width;
}

}  // namespace

absl::StatusOr<size_t> DecodeBlosc2Frame(Bytes frame, std::span<uint8_t> to) {
  static std::once_flag initialized;
  std::call_once(initialized, blosc2_init);
  POWDERD_RETURN_IF_ERROR(CheckIndexCodec(frame));
  // The library does not write to a frame that it only decodes.
  std::unique_ptr<blosc2_schunk, int (*)(blosc2_schunk*)> pieces(
      blosc2_schunk_from_buffer(const_cast<uint8_t*>(frame.data()),
                                static_cast<int64_t>(frame.size()), /*copy=*/false),
      blosc2_schunk_free);
  // HDF5's filter makes one piece of each chunk.
  if (pieces == nullptr || pieces->nchunks != 1) return Damaged();
  if (blosc2_meta_exists(pieces.get(), "b2nd") >= 0) {
    b2nd_array_t* made = nullptr;
    if (b2nd_from_schunk(pieces.get(), &made) < 0) return Damaged();
    const std::unique_ptr<b2nd_array_t, int (*)(b2nd_array_t*)> array(made, b2nd_free);
    array->sc = pieces.release();  // It frees them.
    return DecodeArray(*array, to);
  }
  const int64_t size = pieces->nbytes;
  if (std::cmp_greater(size, to.size())) return Damaged();
  POWDERD_RETURN_IF_ERROR(CheckPiece(*pieces, size));
  if (blosc2_schunk_decompress_chunk(pieces.get(), 0, to.data(), static_cast<int32_t>(size)) !=
      size) {
    return Damaged();
  }
  return size;
}

}  // namespace powderd::io
