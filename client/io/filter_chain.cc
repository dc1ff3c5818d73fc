#include "client/io/filter_chain.h"

#include <zlib.h>

#include <array>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "client/io/own_filters.h"
#include "kernels/base/status_macros.h"

namespace powderd::io {
namespace {

constexpr uint64_t kChecksumBytes = 4;

absl::Status TooShort() { return absl::DataLossError("a chunk is too short for its filters"); }

absl::StatusOr<uint64_t> InflatedSize(std::span<const uint8_t> deflated) {
  z_stream stream = {};
  if (inflateInit(&stream) != Z_OK) return absl::ResourceExhaustedError("zlib has no memory");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> end(&stream, inflateEnd);
  stream.next_in = const_cast<uint8_t*>(deflated.data());
  stream.avail_in = deflated.size();
  std::array<uint8_t, 1 << 16> discarded;
  int outcome = Z_OK;
  while (outcome == Z_OK) {
    stream.next_out = discarded.data();
    stream.avail_out = discarded.size();
    outcome = inflate(&stream, Z_NO_FLUSH);
  }
  if (outcome != Z_STREAM_END) return absl::DataLossError("a chunk's gzip data is damaged");
  return stream.total_out;
}

}  // namespace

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

absl::Status CheckDecodedSize(std::span<const Filter> filters, uint32_t skipped,
                              std::span<const uint8_t> stored, uint64_t expected) {
  uint64_t size = stored.size();
  bool as_stored = true;  // The next filter's input is the first `size` bytes of `stored`.
  for (size_t i = filters.size(); i-- > 0;) {
    const Filter& filter = filters[i];
    if ((skipped >> i & 1) != 0) continue;
    if (filter.id == H5Z_FILTER_FLETCHER32) {
      if (size < kChecksumBytes) return TooShort();
      size -= kChecksumBytes;
      continue;
    }
    if (as_stored && filter.id == H5Z_FILTER_DEFLATE) {
      POWDERD_ASSIGN_OR_RETURN(size, InflatedSize(stored.first(size)));
    } else if (IsOwnFilter(filter.id)) {
      size = expected;  // They give that or fail.
    } else if (filter.id != H5Z_FILTER_SHUFFLE) {
      return absl::OkStatus();
    }
    as_stored = false;
  }
  return CheckChunkSize(size, expected);
}

}  // namespace powderd::io
