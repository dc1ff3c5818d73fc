#include "client/formats/scan/span_reader.h"

#include <algorithm>
#include <memory>

#include "client/formats/hdf5/file_driver.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/stream_copy.h"

namespace powderd::formats {
namespace {

// The kernel copies page by page, and waits for each line of a destination that is in no cache. It
// is faster to have it fill a piece that stays in this core's, and to stream that out.
constexpr size_t kPieceBytes = size_t{256} << 10;
constexpr size_t kPageBytes = 4096;

}  // namespace

absl::Status ReadParts(int descriptor, uint64_t offset, std::span<const std::span<uint8_t>> parts) {
  uint64_t end = offset;
  for (const std::span<uint8_t> part : parts) end += part.size();
  thread_local const auto piece =
      std::make_unique_for_overwrite<uint8_t[]>(kPieceBytes + kPageBytes);
  std::span<uint8_t> read;  // What is yet to be copied.
  for (std::span<uint8_t> part : parts) {
    while (!part.empty()) {
      if (read.empty()) {
        // Whole pages of the file go to whole pages of the piece.
        const size_t skew = (offset - reinterpret_cast<uintptr_t>(piece.get())) % kPageBytes;
        read = {piece.get() + skew, std::min(kPieceBytes - offset % kPageBytes, end - offset)};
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
