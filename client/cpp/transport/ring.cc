#include "client/cpp/transport/ring.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <optional>
#include <utility>

#include "client/cpp/transport/channels.h"
#include "client/cpp/transport/wire.h"
#include "kernels/base/huge_pages.h"
#include "kernels/base/stream_copy.h"
#include "powderd/v1/ring.grpc.pb.h"

namespace powderd::client::internal {
namespace {

// Less than this is not worth asking for again.
constexpr size_t kMinRingBytes = size_t{32} << 20;

bool Readable(const Descriptor& socket, std::chrono::milliseconds patience) {
  pollfd watched{.fd = socket.get(), .events = POLLIN, .revents = 0};
  return poll(&watched, 1, static_cast<int>(patience.count())) > 0;
}

Descriptor Connect(const std::string& path) {
  sockaddr_un name{};
  name.sun_family = AF_UNIX;
  if (path.size() >= sizeof name.sun_path) return {};
  path.copy(name.sun_path, path.size());
  Descriptor lender(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!lender.valid() ||
      connect(lender.get(), reinterpret_cast<sockaddr*>(&name), sizeof name) != 0) {
    return {};
  }
  return lender;
}

std::optional<v1::OpenRingResponse> Reserve(const Channels& channels, size_t bytes,
                                            const std::stop_token& stop) {
  v1::RingService::Stub stub(channels.control());
  v1::OpenRingRequest request;
  v1::OpenRingResponse response;
  do {
    grpc::ClientContext context;
    channels.SetDeadline(context);
    const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
    request.set_bytes(bytes);
    const grpc::Status status = stub.OpenRing(&context, request, &response);
    if (status.ok()) return response;
    if (status.error_code() != grpc::StatusCode::RESOURCE_EXHAUSTED) break;
    bytes /= 2;
  } while (bytes >= kMinRingBytes);
  return std::nullopt;
}

Descriptor ReceiveFile(const Descriptor& lender, std::chrono::milliseconds timeout,
                       const std::stop_token& stop) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!Readable(lender, std::chrono::milliseconds(100))) {
    if (stop.stop_requested() || std::chrono::steady_clock::now() > deadline) return {};
  }
  char byte = 0;
  iovec part{.iov_base = &byte, .iov_len = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = CMSG_LEN(sizeof(int));  // Room for one descriptor only.
  if (recvmsg(lender.get(), &message, MSG_CMSG_CLOEXEC) != 1) return {};
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) {
    return {};
  }
  int number = -1;
  std::memcpy(&number, CMSG_DATA(header), sizeof number);
  return Descriptor(number);
}

// Touching a mapping past the end of its file would end the process.
bool AlwaysHolds(const Descriptor& file, uint64_t bytes) {
  struct stat facts{};
  const int seals = fcntl(file.get(), F_GET_SEALS);
  return seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstat(file.get(), &facts) == 0 &&
         std::cmp_greater_equal(facts.st_size, bytes);
}

}  // namespace

std::shared_ptr<Ring> Ring::Borrow(const Channels& channels, const std::string& path, size_t bytes,
                                   bool populate, const std::stop_token& stop) {
  // First, so that the daemon makes no ring for a client that sees only one of its sockets.
  Descriptor lender = Connect(path + ".ring");
  if (!lender.valid()) return nullptr;
  const std::optional<v1::OpenRingResponse> offer = Reserve(channels, bytes, stop);
  if (!offer) return nullptr;
  const std::string& token = offer->token();
  if (send(lender.get(), token.data(), token.size(), MSG_NOSIGNAL) != std::ssize(token)) {
    return nullptr;
  }
  const Descriptor file = ReceiveFile(lender, channels.options().timeout, stop);
  if (!file.valid() || !AlwaysHolds(file, offer->bytes())) return nullptr;
  void* start = MapAligned(file.get(), offer->bytes(), populate ? MAP_POPULATE : 0);
  if (start == MAP_FAILED) return nullptr;
  madvise(start, offer->bytes(), MADV_DONTDUMP);
  return std::make_shared<Ring>(
      std::move(lender), std::span(static_cast<uint8_t*>(start), offer->bytes()), offer->key());
}

Ring::Ring(Descriptor socket, std::span<uint8_t> bytes, std::string key)
    : socket_(std::move(socket)),
      key_(std::move(key)),
      memory_(std::make_shared<RingMemory>(bytes)) {}

Ring::~Ring() {
  if (memory_.use_count() > 1) memory_->Retire();
}

bool Ring::Lent() const { return !memory_->forked() && !Readable(socket_, {}); }

bool Ring::Adopt(std::span<const Frame> frames, std::span<SharedBytes> chunks) {
  const auto outside = [&](size_t i) { return !Contains(bytes(), chunks[i].bytes); };
  size_t total = 0;
  for (size_t i = 0; i < chunks.size(); ++i) {
    const bool repeat = i > 0 && Repeats(frames[i], chunks[i], chunks[i - 1]);
    if (!repeat && outside(i)) total += RingMemory::Aligned(chunks[i].bytes.size());
  }
  // One buffer for all, or the chunks of several writers would lie among each other.
  const std::optional<Buffer> copies = memory_->Allocate(total);
  if (!copies) return total == 0;
  SharedBytes previous;  // As it came.
  for (size_t i = 0, offset = 0; i < chunks.size(); ++i) {
    const bool repeat = Repeats(frames[i], chunks[i], previous);
    previous = chunks[i];
    if (repeat) {
      chunks[i] = chunks[i - 1];
    } else if (outside(i)) {
      StreamCopy(previous.bytes, copies->bytes.data() + offset);
      chunks[i] = copies->Share(offset, previous.bytes.size());
      offset += RingMemory::Aligned(previous.bytes.size());
    }
  }
  return true;
}

}  // namespace powderd::client::internal
