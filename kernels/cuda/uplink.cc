#include "kernels/cuda/uplink.h"

#include <cassert>
#include <iterator>

#include "kernels/base/status_macros.h"

namespace powderd {
namespace {

absl::Status CopyAll(Uplink::Copies copies, cudaStream_t stream) {
  for (const auto& [source, target, bytes] : copies) {
    if (bytes == 0) continue;
    POWDERD_RETURN_IF_ERROR(source == nullptr
                                ? Zero(target, bytes, stream)
                                : Copy(target, source, bytes, cudaMemcpyHostToDevice, stream));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<Uplink>> Uplink::Create() {
  int reads_pinned = 0;
  POWDERD_RETURN_IF_ERROR(
      CudaStatus(cudaDeviceGetAttribute(&reads_pinned, cudaDevAttrCanUseHostPointerForRegisteredMem,
                                        DeviceGuard::Current()),
                 "opening the GPU"));
  auto uplink = std::make_shared<Uplink>();
  uplink->can_fetch_ = reads_pinned != 0;
  const Lock lock(uplink->mutex_);
  POWDERD_ASSIGN_OR_RETURN(uplink->stream_, NewStream());
  return uplink;
}

absl::Status Uplink::Send(Copies tables, Copies chunks, bool small, cudaEvent_t arrived,
                          cudaStream_t stream) {
  // Even the smallest copy holds the link for microseconds, so a kernel brings the tables.
  if (can_fetch_) {
    Fetches fetches;
    assert(tables.size() + (small ? chunks.size() : 0) <= std::size(fetches.each));
    for (const Copies copies : {tables, small ? chunks : Copies()}) {
      for (const Fetches::Fetch& copy : copies) fetches.each[fetches.count++] = copy;
    }
    FetchAll(fetches, stream);
    if (small) return absl::OkStatus();
  } else {
    POWDERD_RETURN_IF_ERROR(CopyAll(tables, stream));
  }
  Lock lock(mutex_);
  absl::Status status = CopyAll(chunks, stream_.get());
  status.Update(CudaStatus(cudaEventRecord(arrived, stream_.get()), "copying a batch"));
  lock.unlock();
  // The host waits. With kernels and downloads queued behind the event, a tenth of the link is
  // lost.
  status.Update(CudaStatus(cudaEventSynchronize(arrived), "copying a batch"));
  return status;
}

}  // namespace powderd
