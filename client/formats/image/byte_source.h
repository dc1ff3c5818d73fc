// The bytes of an image file, of which only those are fetched that a parser asks for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/base/buffer_pool.h"
#include "kernels/base/descriptor.h"
#include "powderd/types.h"

namespace powderd::formats {

using BytePool = BufferPool<client::Buffer>;

inline absl::string_view AsText(std::span<const uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Not thread-safe. Each read gives fewer bytes than it is asked for where the source ends.
class ByteSource {
 public:
  ByteSource() = default;
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  // The lesser of `end` and the size.
  virtual uint64_t Reach(uint64_t end) = 0;
  // Empty while it would take work to find out.
  virtual std::optional<uint64_t> known_size() const = 0;
  virtual client::SharedBytes View(uint64_t offset, uint64_t size) = 0;
  virtual size_t Read(uint64_t offset, std::span<uint8_t> bytes);

  std::string Text(uint64_t offset, size_t size);
  // The text from `offset` to the end of the first of `marks`. Empty if no header is that long.
  std::string TextThrough(uint64_t offset, std::initializer_list<absl::string_view> marks);

  // Why it ends early, if that is known.
  const absl::Status& problem() const { return problem_; }

 protected:
  void Fail(const absl::Status& problem) { problem_.Update(problem); }
  // How many of these bytes there are.
  uint64_t Available(uint64_t offset, uint64_t size);

 private:
  absl::Status problem_;
};

class MemoryBytes final : public ByteSource {
 public:
  explicit MemoryBytes(client::SharedBytes content) : content_(std::move(content)) {}

  uint64_t Reach(uint64_t end) override;
  std::optional<uint64_t> known_size() const override { return content_.bytes.size(); }
  client::SharedBytes View(uint64_t offset, uint64_t size) override;

 private:
  const client::SharedBytes content_;
};

class FileBytes final : public ByteSource {
 public:
  // Takes only a regular file. Errors do not name it.
  static absl::StatusOr<std::unique_ptr<FileBytes>> Open(const std::string& path,
                                                         const BytePool& pool);
  FileBytes(Descriptor file, uint64_t size, BytePool pool)
      : file_(std::move(file)), size_(size), pool_(std::move(pool)) {}

  // Another number once the file is changed, and for another file. It is never 0.
  uint64_t Stamp() const;

  uint64_t Reach(uint64_t end) override;
  std::optional<uint64_t> known_size() const override { return size_; }
  client::SharedBytes View(uint64_t offset, uint64_t size) override;
  size_t Read(uint64_t offset, std::span<uint8_t> bytes) override;

 private:
  const Descriptor file_;
  const uint64_t size_;
  const BytePool pool_;
};

}  // namespace powderd::formats
