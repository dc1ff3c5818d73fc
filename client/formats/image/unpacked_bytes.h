// What gzip, zlib or bzip2 data unpack to.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "client/formats/image/byte_source.h"

namespace powderd::formats {

// Whether a file that starts with these bytes is gzip or bzip2.
bool IsPacked(absl::string_view head);

// It unpacks as far as it is read, and keeps all of that. Members or streams follow each other.
// Until UnpackAll(), no checksum vouches for the bytes. After it, threads may share the source.
class UnpackedBytes final : public ByteSource {
 public:
  // Past `max_bytes` it ends, and its problem() is ResourceExhausted. `packed` must outlive it.
  UnpackedBytes(ByteSource& packed, uint64_t max_bytes, BytePool pool);
  ~UnpackedBytes() override;

  // Drops what a damaged member gave. That of one which is only cut short stays.
  void UnpackAll() { Reach(UINT64_MAX); }
  bool is_bzip2() const { return bzip2_; }
  // The size, if the file has one gzip member, which states it modulo 2^32. It unpacks nothing.
  std::optional<uint32_t> StatedSize();

  uint64_t Reach(uint64_t end) override;
  std::optional<uint64_t> known_size() const override;
  client::SharedBytes View(uint64_t offset, uint64_t size) override;

 private:
  class Member;

  void Reserve(uint64_t capacity);
  void Step(uint64_t end);
  bool UnpackGzipAtOnce();

  ByteSource& packed_;
  const bool bzip2_;
  const uint64_t max_bytes_;
  const BytePool pool_;
  client::Buffer buffer_;
  uint64_t size_ = 0;
  uint64_t verified_ = 0;
  uint64_t consumed_ = 0;           // Of `packed_`.
  std::unique_ptr<Member> member_;  // Null between two.
  bool tried_at_once_ = false;
  bool ended_ = false;
};

}  // namespace powderd::formats
