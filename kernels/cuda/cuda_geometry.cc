#include "kernels/cuda/cuda_geometry.h"

#include <array>
#include <atomic>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "kernels/base/mutex.h"
#include "kernels/base/status_macros.h"
#include "kernels/cuda/gather_matrix.h"
#include "kernels/cuda/resources.h"
#include "kernels/reduce/planner.h"

namespace powderd {
namespace {

// Copies tables to the current device. After a failure it does nothing more.
struct Uploader {
  Stream stream;
  std::vector<DeviceBuffer> buffers;
  absl::Status status;

  template <typename T>
  const typename T::value_type* operator()(const T& table) {
    const size_t bytes = table.size() * sizeof(*table.data());
    if (!status.ok() || bytes == 0) return nullptr;
    DeviceBuffer& buffer = buffers.emplace_back();
    status = buffer.Reserve(bytes);
    if (!status.ok()) return nullptr;
    status = CudaStatus(
        cudaMemcpyAsync(buffer.data(), table.data(), bytes, cudaMemcpyHostToDevice, stream.get()),
        "uploading a geometry");
    return buffer.data<typename T::value_type>();
  }
};

class CudaGeometry final : public ResidentGeometry,
                           public std::enable_shared_from_this<CudaGeometry> {
 public:
  CudaGeometry(int device, std::shared_ptr<const ExactGeometry> exact)
      : device_(device), exact_(std::move(exact)) {}

  absl::Status UploadBase() {
    POWDERD_ASSIGN_OR_RETURN(const IntegerMatrix* signal, exact_->matrix(kPlainWeights));
    const Lock lock(mutex_);
    return Upload(resident_, [&](ResidentTables& tables, Uploader& place) {
      tables.geometry = exact_->View(place);
      tables.matrices[kPlainWeights] = signal->View(place);
    });
  }

  absl::StatusOr<std::shared_ptr<const Integrator>> Prepare(
      const IntegrationOptions& options) override {
    POWDERD_ASSIGN_OR_RETURN(Planner planner, Planner::Create(*exact_, options));
    auto integrator = std::make_shared<CudaIntegrator>();
    integrator->geometry = shared_from_this();
    integrator->device = device_;
    integrator->stream_mask = options.mask;
    std::array<GatherView, kWeightKinds> gathers;
    ResidentTables resident;
    {
      const Lock lock(mutex_);
      POWDERD_RETURN_IF_ERROR(Upload(resident_, [&](ResidentTables& tables, Uploader& place) {
        planner.AddTables(tables, place);
      }));
      resident = resident_;
      for (size_t kind = 0; kind < kWeightKinds; ++kind) {
        if (planner.matrix(kind) == nullptr || options.pixel_type == PixelType::kFloat32) continue;
        POWDERD_ASSIGN_OR_RETURN(gathers[kind],
                                 Gather(*planner.matrix(kind), PixelBytes(options.pixel_type)));
      }
    }
    const bool azimuthal = planner.matrix(kNormalizedWeights) != nullptr;
    const std::span moments = std::span(gathers).last(azimuthal ? 2 : 0);
    POWDERD_ASSIGN_OR_RETURN(integrator->tables, Transfer([&](Uploader& place) {
                               integrator->reduction = planner.Finish(resident, place);
                               integrator->mean = {.plan = integrator->reduction.plan,
                                                   .signal = gathers[kPlainWeights],
                                                   .variance = gathers[kSquaredWeights],
                                                   .moments = place(moments),
                                                   .stream_mask = options.mask.bits.get()};
                             }));
    return integrator;
  }

  uint64_t bytes() const override { return bytes_; }

 private:
  // Uploads the matrix in this form, unless it is there.
  absl::StatusOr<GatherView> Gather(const IntegerMatrix& matrix, uint32_t pixel_bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    GatherView& view = gathers_[{&matrix, pixel_bytes}];
    if (view.tile_slices != nullptr) return view;
    const GatherMatrix built = ToGatherMatrix(matrix, pixel_bytes);
    POWDERD_RETURN_IF_ERROR(
        Upload(view, [&](GatherView& placed, Uploader& place) { placed = built.View(place); }));
    return view;
  }

  // Uploads all tables that `list` places, or none of them.
  template <typename List>
  absl::StatusOr<std::vector<DeviceBuffer>> Transfer(const List& list) const {
    const DeviceGuard guard(device_);
    Uploader uploader;
    POWDERD_ASSIGN_OR_RETURN(uploader.stream, NewStream());
    list(uploader);
    POWDERD_RETURN_IF_ERROR(
        CudaStatus(cudaStreamSynchronize(uploader.stream.get()), "uploading a geometry"));
    POWDERD_RETURN_IF_ERROR(uploader.status);
    return std::move(uploader.buffers);
  }

  // Keeps what `list(view, place)` places for as long as the geometry. A failure leaves `view` as
  // it was.
  template <typename View, typename List>
  absl::Status Upload(View& view, const List& list) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    View uploaded = view;
    POWDERD_ASSIGN_OR_RETURN(std::vector<DeviceBuffer> buffers,
                             Transfer([&](Uploader& place) { list(uploaded, place); }));
    for (DeviceBuffer& buffer : buffers) {
      bytes_ += buffer.size();
      buffers_.push_back(std::move(buffer));
    }
    view = uploaded;
    return absl::OkStatus();
  }

  const int device_;
  const std::shared_ptr<const ExactGeometry> exact_;
  std::atomic<uint64_t> bytes_ = 0;
  Mutex mutex_;
  std::vector<DeviceBuffer> buffers_ ABSL_GUARDED_BY(mutex_);
  ResidentTables resident_ ABSL_GUARDED_BY(mutex_);
  // By matrix and pixel size.
  std::map<std::pair<const IntegerMatrix*, uint32_t>, GatherView> gathers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::shared_ptr<ResidentGeometry>> UploadGeometry(
    int device, std::shared_ptr<const ExactGeometry> geometry) {
  auto resident = std::make_shared<CudaGeometry>(device, std::move(geometry));
  POWDERD_RETURN_IF_ERROR(resident->UploadBase());
  return resident;
}

}  // namespace powderd
