#include "client/formats/hdf5/filters.h"

#include <blosc.h>
#include <bzlib.h>
#include <libdeflate.h>
#include <lzf.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/formats/hdf5/blosc2_frame.h"
#include "kernels/base/status_macros.h"
#include "kernels/chunk/codec.h"

namespace powderd::formats {
namespace {

using Room = std::span<uint8_t>;

constexpr size_t kFletcher32Bytes = 4;

absl::Status Damaged(const char* codec, Room to) {
  return absl::DataLossError(absl::StrCat(
      "a chunk's ", codec, " data is damaged, or holds more than ", to.size(), " bytes"));
}

absl::StatusOr<size_t> UndoGzip(ByteSpan from, Room to) {
  static thread_local const std::unique_ptr<libdeflate_decompressor,
                                            void (*)(libdeflate_decompressor*)>
      unpacker(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  size_t size = 0;
  if (unpacker == nullptr ||
      libdeflate_zlib_decompress(unpacker.get(), from.data(), from.size(), to.data(), to.size(),
                                 &size) != LIBDEFLATE_SUCCESS) {
    return Damaged("gzip", to);
  }
  return size;
}

absl::StatusOr<size_t> UndoBzip2(ByteSpan from, Room to) {
  unsigned size = to.size();
  // The library does not write to its input.
  char* const input = const_cast<char*>(reinterpret_cast<const char*>(from.data()));
  if (BZ2_bzBuffToBuffDecompress(reinterpret_cast<char*>(to.data()), &size, input, from.size(),
                                 /*small=*/0, /*verbosity=*/0) != BZ_OK) {
    return Damaged("bzip2", to);
  }
  return size;
}

absl::StatusOr<size_t> UndoLzf(ByteSpan from, Room to) {
  // The library reads a first byte whatever the size.
  const size_t size =
      from.empty() ? 0 : lzf_decompress(from.data(), from.size(), to.data(), to.size());
  if (size == 0) return Damaged("LZF", to);
  return size;
}

absl::StatusOr<size_t> UndoZstd(ByteSpan from, Room to) {
  static thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(
      ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (context == nullptr) return absl::ResourceExhaustedError("zstd has no memory");
  const size_t size =
      ZSTD_decompressDCtx(context.get(), to.data(), to.size(), from.data(), from.size());
  if (ZSTD_isError(size) != 0) return Damaged("zstd", to);
  return size;
}

absl::StatusOr<size_t> UndoBlosc(ByteSpan from, Room to) {
  size_t size = 0;
  // The decoder trusts the length in the header.
  if (blosc_cbuffer_validate(from.data(), from.size(), &size) < 0 || size > to.size() ||
      std::cmp_not_equal(blosc_decompress_ctx(from.data(), to.data(), size, 1), size)) {
    return Damaged("Blosc", to);
  }
  return size;
}

// A width that the compiler knows lets it use vectors.
template <size_t kWidth>
void Interleave(const uint8_t* __restrict from, size_t count, uint8_t* __restrict to,
                size_t width = kWidth) {
  if constexpr (kWidth != 0) width = kWidth;
  for (size_t i = 0; i < count; ++i) {
    for (size_t byte = 0; byte < width; ++byte) to[i * width + byte] = from[byte * count + i];
  }
}

absl::StatusOr<size_t> UndoShuffle(std::span<const unsigned> values, ByteSpan from, Room to) {
  if (values.size() != 1 || values[0] == 0 || from.size() > to.size())
    return Damaged("shuffled", to);
  const size_t width = values[0];
  const size_t count = from.size() / width;
  const auto interleave = width == 2   ? Interleave<2>
                          : width == 4 ? Interleave<4>
                          : width == 8 ? Interleave<8>
                                       : Interleave<0>;
  interleave(from.data(), count, to.data(), width);
  std::ranges::copy(from.subspan(count * width), to.subspan(count * width).begin());
  return from.size();
}

// Over big-endian words, with 65535 and not 0 for a sum that is a multiple of 65535.
uint32_t Fletcher32(ByteSpan bytes) {
  constexpr size_t kStepBytes = size_t{1} << 20;  // The sums cannot overflow within this.
  const auto fold = [](uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 0xffff + 1; };
  uint64_t low = 0;
  uint64_t high = 0;
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), kStepBytes);
    for (size_t i = 0; i < size; i += 2) {
      low += bytes[i] << 8 | (i + 1 < size ? bytes[i + 1] : 0);
      high += low;
    }
    low = fold(low);
    high = fold(high);
    bytes = bytes.subspan(size);
  }
  return high << 16 | low;
}

absl::StatusOr<size_t> UndoFletcher32(ByteSpan from, Room to) {
  if (from.size() < kFletcher32Bytes || from.size() - kFletcher32Bytes > to.size()) {
    return Damaged("checksummed", to);
  }
  const ByteSpan content = from.first(from.size() - kFletcher32Bytes);
  uint32_t checksum = 0;
  std::memcpy(&checksum, &from[content.size()], sizeof checksum);
  if (checksum != Fletcher32(content)) return absl::DataLossError("a chunk's checksum is wrong");
  std::ranges::copy(content, to.begin());
  return content.size();
}

absl::StatusOr<size_t> UndoDaemonFilter(const Filter& filter, size_t value_bytes, ByteSpan from,
                                        Room to) {
  POWDERD_ASSIGN_OR_RETURN(const ChunkCodec usual, ChunkCodec::Of(filter, value_bytes));
  const ChunkCodec codec = usual.For(from);
  static_assert(static_cast<int>(Encoding::kLz4Block) ==
                static_cast<int>(client::Encoding::kLz4Block));
  const absl::Status status =
      DecodeChunk(from, static_cast<Encoding>(codec.encoding), value_bytes, to, codec.block_bytes);
  if (!status.ok()) return absl::DataLossError(status.message());
  return to.size();
}

// Undoes a filter into the front of `to`, and returns how many bytes that took. Bitshuffle and LZ4
// must fill all of it. Both spans are below 4 GiB.
absl::StatusOr<size_t> UndoFilter(const Filter& filter, size_t value_bytes, ByteSpan from,
                                  Room to) {
  switch (filter.id) {
    case kGzipFilter:
      return UndoGzip(from, to);
    case kShuffleFilter:
      return UndoShuffle(filter.values, from, to);
    case kFletcher32Filter:
      return UndoFletcher32(from, to);
    case kBzip2Filter:
      return UndoBzip2(from, to);
    case kLzfFilter:
      return UndoLzf(from, to);
    case kBloscFilter:
      return UndoBlosc(from, to);
    case kZstdFilter:
      return UndoZstd(from, to);
    case kBitshuffleFilter:
    case kLz4Filter:
      return UndoDaemonFilter(filter, value_bytes, from, to);
#if POWDERD_BLOSC2
    case kBlosc2Filter:
      return DecodeBlosc2Frame(from, to);
#endif
    default:
      return absl::UnimplementedError(absl::StrCat("there is no decoder for filter ", filter.id));
  }
}

bool WasApplied(size_t filter, uint32_t skipped) { return (skipped >> filter & 1) == 0; }

bool KeepsSize(const Filter& filter, size_t value_bytes) {
  if (filter.id != kBitshuffleFilter) return filter.id == kShuffleFilter;
  const absl::StatusOr<ChunkCodec> codec = ChunkCodec::Of(filter, value_bytes);
  return codec.ok() && codec->encoding == client::Encoding::kBitshuffle;
}

}  // namespace

absl::StatusOr<ChunkCodec> ChunkCodec::Of(const Filter& filter, size_t pixel_bytes) {
  using enum client::Encoding;
  if (filter.id == kLz4Filter) return ChunkCodec{.encoding = kLz4};
  const std::span<const unsigned> values = filter.values;
  // The plugin puts its version and the element size before the user's block size and codec. A
  // program that writes chunks directly may not have loaded it.
  const bool bare = values.size() == 2 && values[1] == kBitshuffleWithLz4;
  const size_t element_bytes = values.size() > 2 ? values[2] : 0;
  if (!bare && element_bytes != pixel_bytes) {
    return absl::UnimplementedError(absl::StrCat("its bitshuffle filter is set for elements of ",
                                                 element_bytes, " bytes, but its type has ",
                                                 pixel_bytes));
  }
  const std::span<const unsigned> given = bare ? values : values.subspan(3);
  const uint64_t block_bytes = given.empty() ? 0 : given[0] * pixel_bytes;
  if (block_bytes > UINT32_MAX) {
    return absl::UnimplementedError("its bitshuffle filter is set for blocks of 4 GiB or more");
  }
  ChunkCodec codec{.encoding = kBitshuffle, .block_bytes = static_cast<uint32_t>(block_bytes)};
  if (given.size() > 1 && given[1] == kBitshuffleWithLz4) codec.encoding = kBitshuffleLz4;
  if (given.size() > 1 && given[1] == kBitshuffleWithZstd) codec.encoding = kBitshuffleZstd;
  return codec;
}

ChunkCodec ChunkCodec::For(std::span<const uint8_t> chunk) const {
  using enum client::Encoding;
  if (encoding == kBitshuffle) return *this;
  // A header starts with the upper half of a size below 4 GiB, which is 0. Neither the length of a
  // block nor the first token of one is.
  if (chunk.size() >= 4 && std::ranges::count(chunk.first(4), 0) < 4) {
    if (encoding == kBitshuffleLz4) return {kBitshuffleLz4Headerless, block_bytes};
    if (encoding == kLz4) return {kLz4Block};
  }
  return {encoding};
}

bool HasDecoder(int id) {
  return IsDaemonFilter(id) || id == kGzipFilter || id == kShuffleFilter ||
         id == kFletcher32Filter || id == kBzip2Filter || id == kLzfFilter || id == kBloscFilter ||
         id == kZstdFilter || (id == kBlosc2Filter && POWDERD_BLOSC2 != 0);
}

absl::Status CheckChunkProportion(uint64_t chunk_bytes, uint64_t wanted) {
  constexpr uint64_t kSmallBytes = uint64_t{64} << 20;
  constexpr uint64_t kMostTimes = 32;
  if (chunk_bytes <= kSmallBytes || chunk_bytes / kMostTimes <= wanted) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("a chunk of ", chunk_bytes,
                                          " bytes would be decoded for ", wanted,
                                          " of them; store it in smaller chunks"));
}

absl::Status CheckChunkSize(uint64_t bytes, uint64_t expected) {
  if (bytes == expected) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("a chunk holds ", bytes, " bytes, where its shape and type need ", expected));
}

bool FilterChain::CanDecode(uint32_t skipped) const {
  for (size_t i = 0; i < filters.size(); ++i) {
    if (WasApplied(i, skipped) && !HasDecoder(filters[i].id)) return false;
  }
  return true;
}

FilterChain::Size FilterChain::SizeBefore(size_t filter, uint32_t skipped) const {
  constexpr uint64_t kMostHeaderBytes = uint64_t{1} << 16;
  Size size{.bytes = chunk_bytes};
  for (size_t i = 0; i < filter; ++i) {
    if (!WasApplied(i, skipped) || KeepsSize(filters[i], value_bytes)) continue;
    if (filters[i].id == kFletcher32Filter) {
      size.bytes += kFletcher32Bytes;
    } else {
      size = {.bytes = 2 * chunk_bytes + kMostHeaderBytes, .exact = false};
    }
  }
  size.bytes = std::min<uint64_t>(size.bytes, UINT32_MAX);
  return size;
}

absl::StatusOr<size_t> FilterChain::Undo(size_t filter, uint32_t skipped,
                                         std::span<const uint8_t> from,
                                         std::span<uint8_t> to) const {
  POWDERD_ASSIGN_OR_RETURN(const size_t size, UndoFilter(filters[filter], value_bytes, from, to));
  if (SizeBefore(filter, skipped).exact) POWDERD_RETURN_IF_ERROR(CheckChunkSize(size, to.size()));
  return size;
}

absl::Status FilterChain::Decode(std::span<const uint8_t> stored, uint32_t skipped,
                                 std::span<uint8_t> chunk) const {
  size_t first = 0;
  while (first < filters.size() && !WasApplied(first, skipped)) ++first;
  if (first == filters.size()) {
    POWDERD_RETURN_IF_ERROR(CheckChunkSize(stored.size(), chunk.size()));
    std::ranges::copy(stored, chunk.begin());
    return absl::OkStatus();
  }
  std::unique_ptr<uint8_t[]> held;
  for (size_t i = filters.size() - 1; i > first; --i) {
    if (!WasApplied(i, skipped)) continue;
    const size_t room = SizeBefore(i, skipped).bytes;
    auto undone = std::make_unique_for_overwrite<uint8_t[]>(room);
    POWDERD_ASSIGN_OR_RETURN(const size_t size, Undo(i, skipped, stored, {undone.get(), room}));
    held = std::move(undone);
    stored = {held.get(), size};
  }
  return Undo(first, skipped, stored, chunk).status();
}

}  // namespace powderd::formats
