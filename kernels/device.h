// The seam between the engine and the hardware: make a geometry resident, run a batch.
//
// Any call may fail with ResourceExhausted, which leaves the device usable. Internal means that the
// device is lost, and that only a new process can use it again.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/base/options.h"
#include "kernels/chunk/chunk.h"

namespace powderd {

class ExactGeometry;  // kernels/exact/exact_geometry.h

// A resident geometry, made ready for one set of options. Immutable. It keeps all that it needs
// alive, and only the slots of its own device can run it.
class Integrator {
 public:
  virtual ~Integrator() = default;
};

// A geometry in one device's memory. Thread-safe.
class ResidentGeometry {
 public:
  virtual ~ResidentGeometry() = default;

  // Fails with InvalidArgument if the options contradict each other. The first call for a pixel
  // size, an error model or a reduction may build tables, which can take a second; they stay
  // resident. Slots run on meanwhile.
  virtual absl::StatusOr<std::shared_ptr<const Integrator>> Prepare(
      const IntegrationOptions& options) = 0;

  // The memory taken so far. Never blocks.
  virtual uint64_t bytes() const = 0;
};

// One list for each frame of a batch. A frame has `found` entries, or its limit if that is less.
struct ListsView {
  std::span<const uint32_t> found;  // 0 for a failed frame. Empty if no list is asked for.
  const uint8_t* entries = nullptr;
  size_t stride = 0;  // From one frame's entries to the next one's.
};

// The results of one integrator for a batch.
struct PatternsView {
  // One for each of the options' outputs: [frames, bins]. The rows of failed frames are NaN. Empty
  // if the slot has written them to the batch's destinations.
  std::vector<ByteSpan> arrays;
  // For each frame, the unmasked pixels that were invalid; 0 for a failed frame.
  std::span<const uint32_t> invalid_pixels;
  std::array<ListsView, kListKinds> lists{};
};

// Points into a slot, and is valid until that slot runs again.
struct BatchView {
  std::span<const absl::Status> frames;  // For each chunk: OK, or what is wrong with it.
  std::vector<PatternsView> patterns;    // For each integrator.
  double staging_seconds = 0;      // The part of the run spent copying and checking on the host.
  size_t host_decoded_frames = 0;  // Those that a GPU left to the host's decoder.
};

// Pinned memory in which the patterns of some consecutive frames are wanted.
struct Destination {
  size_t frames = 0;
  std::vector<uint8_t*> arrays;  // For each integrator in turn, each of its outputs.
};

// The buffers for one batch in flight. One thread at a time uses a slot; slots run concurrently,
// and that is what overlaps upload, kernel and download.
class Slot {
 public:
  virtual ~Slot() = default;

  // Integrates each chunk with each integrator, and returns when all is done. The integrators share
  // a frame shape and a pixel type. A bad chunk fails only its own frame. Any batch works, but
  // memory grows with one that is larger than DeviceTraits asks for. `destinations` are for all
  // frames or for none, and a slot uses them if that spares the host a copy.
  virtual absl::StatusOr<BatchView> Run(
      std::span<const std::shared_ptr<const Integrator>> integrators, std::span<const Chunk> chunks,
      std::span<const Destination> destinations = {}) = 0;
};

// Host memory that every device reads at full speed: pinned, if it comes from a GPU.
class HostBuffer {
 public:
  virtual ~HostBuffer() = default;
  virtual std::span<uint8_t> bytes() = 0;
};

// Keeps someone else's memory pinned. It must be destroyed before that memory is unmapped.
class Pin {
 public:
  virtual ~Pin() = default;
};

struct DeviceTraits {
  std::string name;         // "cuda:0" or "cpu".
  std::string description;  // The hardware.
  int slots = 1;            // How many keep the device busy.
  // A batch should not grow past any of these, unless it is a single frame.
  size_t batch_frames = 1;
  size_t batch_input_bytes = 0;
  size_t batch_result_bytes = 0;
  std::optional<int> numa_node{};  // The one that it is nearest to, if the machine tells.
};

// In bytes a second, one direction at a time.
struct LinkSpeeds {
  double upload = 0;
  double download = 0;
};

// Thread-safe. What a device makes may outlive it.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceTraits& traits() const = 0;
  virtual absl::StatusOr<std::shared_ptr<ResidentGeometry>> MakeResident(
      std::shared_ptr<const ExactGeometry> geometry) = 0;
  virtual absl::StatusOr<std::unique_ptr<Slot>> NewSlot() = 0;
  virtual absl::StatusOr<std::unique_ptr<HostBuffer>> NewHostBuffer(size_t bytes) = 0;
  // Makes `memory` as good as a HostBuffer, for every device. Null if this device gains nothing by
  // it; so ask one device after another, until one gives a pin.
  virtual absl::StatusOr<std::unique_ptr<Pin>> PinMemory(std::span<uint8_t> /*memory*/) {
    return nullptr;
  }

  // Copies `buffer` up, and then down, over and over for about `seconds` each. It keeps its
  // content. Nothing if the device has no link.
  virtual absl::StatusOr<std::optional<LinkSpeeds>> MeasureLink(HostBuffer& buffer,
                                                                double seconds) = 0;
};

}  // namespace powderd
