#include "client/formats/image/byte_source.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/hash/hash.h"
#include "client/formats/hdf5/file_driver.h"

namespace powderd::formats {

uint64_t ByteSource::Available(uint64_t offset, uint64_t size) {
  return std::max(Reach(offset + std::min(size, UINT64_MAX - offset)), offset) - offset;
}

size_t ByteSource::Read(uint64_t offset, std::span<uint8_t> bytes) {
  const client::SharedBytes view = View(offset, bytes.size());
  std::ranges::copy(view.bytes, bytes.begin());
  return view.bytes.size();
}

std::string ByteSource::Text(uint64_t offset, size_t size) {
  std::string text(Available(offset, size), '\0');
  text.resize(Read(offset, {reinterpret_cast<uint8_t*>(text.data()), text.size()}));
  return text;
}

std::string ByteSource::TextThrough(uint64_t offset,
                                    std::initializer_list<absl::string_view> marks) {
  constexpr size_t kLongestHeader = size_t{4} << 20;
  for (size_t size = 4096; size <= kLongestHeader; size *= 4) {
    const std::string text = Text(offset, size);
    size_t end = std::string::npos;
    for (const absl::string_view mark : marks) {
      const size_t found = absl::string_view(text).find(mark);
      if (found != std::string::npos) end = std::min(end, found + mark.size());
    }
    if (end != std::string::npos) return text.substr(0, end);
    if (text.size() < size) break;
  }
  return "";
}

uint64_t MemoryBytes::Reach(uint64_t end) { return std::min<uint64_t>(end, content_.bytes.size()); }

client::SharedBytes MemoryBytes::View(uint64_t offset, uint64_t size) {
  return {content_.owner, content_.bytes.subspan(Reach(offset), Available(offset, size))};
}

absl::StatusOr<std::unique_ptr<FileBytes>> FileBytes::Open(const std::string& path,
                                                           const BytePool& pool) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info = {};
  if (!file.valid() || fstat(file.get(), &info) != 0) {
    return absl::InvalidArgumentError(std::generic_category().message(errno));
  }
  if (!S_ISREG(info.st_mode)) return absl::InvalidArgumentError("it is not a regular file");
  return std::make_unique<FileBytes>(std::move(file), info.st_size, pool);
}

uint64_t FileBytes::Stamp() const {
  struct stat info = {};
  fstat(file_.get(), &info);
  return absl::HashOf(size_, info.st_ino, info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec) |
         1;
}

uint64_t FileBytes::Reach(uint64_t end) { return std::min(end, size_); }

client::SharedBytes FileBytes::View(uint64_t offset, uint64_t size) {
  const client::Buffer buffer = pool_.Allocate(Available(offset, size));
  return buffer.Share(0, Read(offset, buffer.bytes));
}

size_t FileBytes::Read(uint64_t offset, std::span<uint8_t> bytes) {
  bytes = bytes.first(Available(offset, bytes.size()));
  const absl::Status status = ReadAt(file_.get(), offset, bytes);
  Fail(status);
  return status.ok() ? bytes.size() : 0;
}

}  // namespace powderd::formats
