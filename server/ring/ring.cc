#include "server/ring/ring.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cerrno>
#include <optional>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/base/huge_pages.h"
#include "kernels/base/numa.h"
#include "kernels/base/status_macros.h"
#include "server/engine/engine.h"

namespace powderd::server {
namespace {

absl::Status Failure(size_t bytes, int error) {
  return absl::ResourceExhaustedError(absl::StrCat(
      "cannot make a ring of ", bytes, " bytes: ", std::generic_category().message(error)));
}

absl::StatusOr<Descriptor> SealedFile(size_t bytes) {
  // The limit holds for memory files too, and passing it would end the process with a signal.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    return Failure(bytes, EFBIG);
  }
  Descriptor file(memfd_create("powderd-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.valid() || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return Failure(bytes, errno);
  }
  return file;
}

// Each device gets its share of a ring's frames, so among several nodes none is the better one.
std::optional<int> OnlyNode(const Engine& engine) {
  std::set<int> nodes;
  for (const Device* device : engine.devices()) {
    if (const std::optional<int> node = device->traits().numa_node) nodes.insert(*node);
  }
  return nodes.size() == 1 ? std::optional(*nodes.begin()) : std::nullopt;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Ring>> Ring::Create(size_t bytes, Engine& engine) {
  POWDERD_ASSIGN_OR_RETURN(Descriptor file, SealedFile(bytes));
  // Writable, because CUDA pins no other memory. Pinning populates every page. Without it, only
  // the pages that the client uses cost anything.
  void* start = MapAligned(file.get(), bytes);
  if (start == MAP_FAILED) return Failure(bytes, errno);
  std::unique_ptr<Ring> ring(new Ring(std::move(file), {static_cast<uint8_t*>(start), bytes}));
  madvise(start, bytes, MADV_DONTDUMP);
  if (const std::optional<int> node = OnlyNode(engine)) PreferNode(*node, ring->bytes_);
  for (size_t i = 0; i < engine.devices().size() && ring->pin_ == nullptr; ++i) {
    absl::StatusOr<std::unique_ptr<Pin>> pin = engine.devices()[i]->PinMemory(ring->bytes_);
    if (!pin.ok()) return engine.CheckDeviceError(i, pin.status());
    ring->pin_ = *std::move(pin);
  }
  return ring;
}

Ring::Ring(Descriptor file, std::span<uint8_t> bytes) : file_(std::move(file)), bytes_(bytes) {}

Ring::~Ring() {
  pin_.reset();
  munmap(bytes_.data(), bytes_.size());
}

}  // namespace powderd::server
