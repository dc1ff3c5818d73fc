#include "client/formats/scan/span_reader.h"

#include <sys/stat.h>

#include <algorithm>
#include <vector>

#include "client/formats/hdf5/file_driver.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/stream_copy.h"

namespace powderd::formats {
namespace {

// The kernel copies page by page, and waits for each line of a destination that is in no cache. It
// is faster to have it fill a piece that stays in this core's, and to stream that out.
constexpr size_t kPieceBytes = size_t{256} << 10;
constexpr size_t kMaxPieceBytes = size_t{4} << 20;
constexpr size_t kPageBytes = 4096;

}  // namespace

size_t BlockBytesOf(int descriptor) {
  struct stat info = {};
  return fstat(descriptor, &info) == 0 ? info.st_blksize : 0;
}

absl::Status ReadParts(int descriptor, uint64_t offset, std::span<const std::span<uint8_t>> parts,
                       size_t block_bytes) {
  uint64_t end = offset;
  for (const std::span<uint8_t> part : parts) end += part.size();
  const size_t piece_bytes = std::clamp(block_bytes, kPieceBytes, kMaxPieceBytes);
  thread_local std::vector<uint8_t> piece;
  piece.resize(std::max(piece.size(), piece_bytes + kPageBytes));
  std::span<uint8_t> read;  // What is yet to be copied.
  for (std::span<uint8_t> part : parts) {
    while (!part.empty()) {
      if (read.empty()) {
        // Whole pages of the file go to whole pages of the piece.
        const size_t skew = (offset - reinterpret_cast<uintptr_t>(piece.data())) % kPageBytes;
        read = {piece.data() + skew, std::min(piece_bytes - offset % kPageBytes, end - offset)};
        POWDERD_RETURN_IF_ERROR(ReadAt(descriptor, offset, read));
        offset += read.size();
      }
      const size_t size = std::min(part.size(), read.size());
      StreamCopy(read.first(size), part.data());
      read = read.subspan(size);
      part = part.subspan(size);
    }
  }
  return absl::OkStatus();
}

}  // namespace powderd::formats
