#include "client/formats/image/unpacked_bytes.h"

#include <bzlib.h>
#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <span>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace powderd::formats {
namespace {

constexpr absl::string_view kGzipMagic = "\x1f\x8b";
constexpr absl::string_view kBzip2Magic = "BZh";
constexpr uint64_t kLeastStep = 8 << 10;
constexpr uint64_t kLongestStep = 1 << 30;
constexpr uint64_t kInputBytes = 256 << 10;
constexpr uint64_t kBestDeflateRatio = 1032;

uint32_t SizeOfLastMember(std::span<const uint8_t> gzip) {
  uint32_t size = 0;
  if (gzip.size() >= sizeof(size)) std::memcpy(&size, gzip.last(sizeof(size)).data(), sizeof(size));
  return size;
}

}  // namespace

class UnpackedBytes::Member {
 public:
  enum Outcome : uint8_t { kGoesOn, kEnded, kDamaged };

  explicit Member(bool bzip2) : bzip2_(bzip2) {
    constexpr int kGzipOrZlib = 32 + MAX_WBITS;
    if (bzip2 ? BZ2_bzDecompressInit(&bz_, 0, 0) != BZ_OK
              : inflateInit2(&z_, kGzipOrZlib) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() { bzip2_ ? BZ2_bzDecompressEnd(&bz_) : inflateEnd(&z_); }

  // Takes what it has read and written off the two spans.
  Outcome Unpack(std::span<const uint8_t>& in, std::span<uint8_t>& out) {
    const auto run = [&](auto& stream, auto call, int ended, int stalled) {
      stream.next_in = reinterpret_cast<decltype(stream.next_in)>(const_cast<uint8_t*>(in.data()));
      stream.avail_in = in.size();
      stream.next_out = reinterpret_cast<decltype(stream.next_out)>(out.data());
      stream.avail_out = out.size();
      const int code = call();
      in = in.last(stream.avail_in);
      out = out.last(stream.avail_out);
      if (code == ended) return kEnded;
      return code == 0 || code == stalled ? kGoesOn : kDamaged;
    };
    if (bzip2_) return run(bz_, [this] { return BZ2_bzDecompress(&bz_); }, BZ_STREAM_END, BZ_OK);
    return run(z_, [this] { return inflate(&z_, Z_NO_FLUSH); }, Z_STREAM_END, Z_BUF_ERROR);
  }

 private:
  const bool bzip2_;
  bz_stream bz_ = {};
  z_stream z_ = {};
};

bool IsPacked(absl::string_view head) {
  return absl::StartsWith(head, kGzipMagic) || absl::StartsWith(head, kBzip2Magic);
}

UnpackedBytes::UnpackedBytes(ByteSource& packed, uint64_t max_bytes, BytePool pool)
    : packed_(packed),
      bzip2_(packed.Text(0, kBzip2Magic.size()) == kBzip2Magic),
      max_bytes_(max_bytes),
      pool_(std::move(pool)) {}

UnpackedBytes::~UnpackedBytes() = default;

void UnpackedBytes::Reserve(uint64_t capacity) {
  capacity = std::min(capacity, max_bytes_ + 1);
  if (capacity <= buffer_.bytes.size()) return;
  client::Buffer larger = pool_.Allocate(capacity);
  std::ranges::copy(buffer_.bytes.first(size_), larger.bytes.begin());
  buffer_ = std::move(larger);
}

void UnpackedBytes::Step(uint64_t end) {
  const uint64_t wanted = std::clamp(end - size_, kLeastStep, kLongestStep);
  const client::SharedBytes input = packed_.View(consumed_, std::min(wanted, kInputBytes));
  std::span<const uint8_t> in = input.bytes;
  if (member_ == nullptr) {
    // Tapes pad a file with zeros.
    const size_t zeros = std::min(AsText(in).find_first_not_of('\0'), in.size());
    consumed_ += zeros;
    ended_ = in.empty();
    Fail(packed_.problem());
    if (ended_ || zeros > 0) return;
    member_ = std::make_unique<Member>(bzip2_);
  }
  if (size_ == buffer_.bytes.size()) Reserve(std::max(2 * size_, kInputBytes));
  std::span<uint8_t> out =
      buffer_.bytes.subspan(size_, std::min(wanted, buffer_.bytes.size() - size_));
  const size_t room = out.size();
  const Member::Outcome outcome = member_->Unpack(in, out);
  consumed_ += input.bytes.size() - in.size();
  size_ += room - out.size();
  const bool cut = outcome == Member::kGoesOn && input.bytes.empty() && out.size() == room;
  if (size_ > max_bytes_) {
    Fail(absl::ResourceExhaustedError(
        absl::StrCat("it unpacks to over ", max_bytes_, " bytes; unpack it first")));
  } else if (outcome == Member::kDamaged || cut) {
    Fail(packed_.problem());
    Fail(absl::InvalidArgumentError(absl::StrCat("its ", bzip2_ ? "bzip2" : "gzip", " data is ",
                                                 cut ? "truncated" : "damaged")));
    if (!cut) size_ = verified_;
  } else if (outcome == Member::kEnded) {
    verified_ = size_;
  }
  ended_ = !problem().ok();
  if (ended_ || outcome == Member::kEnded) member_.reset();
}

// libdeflate is several times as fast as zlib, but gives nothing of a member that is not whole.
bool UnpackedBytes::UnpackGzipAtOnce() {
  if (bzip2_ || packed_.Reach(max_bytes_ + 1) > max_bytes_) return false;
  const client::SharedBytes input = packed_.View(0, max_bytes_);
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> unpacker(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (unpacker == nullptr || !IsPacked(AsText(input.bytes))) return false;
  const uint64_t most = std::min(max_bytes_, kBestDeflateRatio * input.bytes.size());
  const uint64_t stated = SizeOfLastMember(input.bytes);
  if (stated > most) return false;
  client::Buffer plain = pool_.Allocate(stated);
  uint64_t size = 0;
  for (std::span<const uint8_t> in = input.bytes; !in.empty();) {
    size_t read = 0;
    size_t written = 0;
    const libdeflate_result result = libdeflate_gzip_decompress_ex(
        unpacker.get(), in.data(), in.size(), plain.bytes.data() + size, plain.bytes.size() - size,
        &read, &written);
    if (result == LIBDEFLATE_SUCCESS) {
      in = in.subspan(read);
      size += written;
      continue;
    }
    if (result != LIBDEFLATE_INSUFFICIENT_SPACE || plain.bytes.size() >= most) return false;
    client::Buffer larger = pool_.Allocate(std::min(2 * plain.bytes.size() + kInputBytes, most));
    std::ranges::copy(plain.bytes.first(size), larger.bytes.begin());
    plain = std::move(larger);
  }
  buffer_ = std::move(plain);
  size_ = size;
  member_.reset();
  return true;
}

std::optional<uint32_t> UnpackedBytes::StatedSize() {
  if (bzip2_ || packed_.Reach(max_bytes_ + 1) > max_bytes_) return std::nullopt;
  const client::SharedBytes input = packed_.View(0, max_bytes_);
  // By chance, these are also in one of 16 million places inside a member.
  if (AsText(input.bytes).find("\x1f\x8b\x08", 1) != std::string::npos) return std::nullopt;
  return SizeOfLastMember(input.bytes);
}

uint64_t UnpackedBytes::Reach(uint64_t end) {
  if (!ended_ && end > kInputBytes && !std::exchange(tried_at_once_, true)) {
    ended_ = UnpackGzipAtOnce();
  }
  while (size_ < end && !ended_) Step(end);
  return std::min(end, size_);
}

std::optional<uint64_t> UnpackedBytes::known_size() const {
  return ended_ ? std::optional(size_) : std::nullopt;
}

client::SharedBytes UnpackedBytes::View(uint64_t offset, uint64_t size) {
  size = Available(offset, size);
  return size > 0 ? buffer_.Share(offset, size) : client::SharedBytes();
}

}  // namespace powderd::formats
