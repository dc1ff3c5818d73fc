#include "kernels/cuda/cuda_geometry.h"

#include <atomic>
#include <map>
#include <utility>
#include <vector>

#include "kernels/base/mutex.h"
#include "kernels/base/status_macros.h"
#include "kernels/cuda/gather_matrix.h"
#include "kernels/cuda/resources.h"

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
    const Lock lock(mutex_);
    POWDERD_RETURN_IF_ERROR(Upload(*exact_, geometry_));
    return Upload(exact_->signal(), signal_.columns);
  }

  absl::StatusOr<std::shared_ptr<const Integrator>> Prepare(
      const IntegrationOptions& options) override {
    auto integrator = std::make_shared<CudaIntegrator>();
    integrator->geometry = shared_from_this();
    integrator->device = device_;
    GpuPlan& gpu = integrator->plan;
    integrator->stream_mask = options.mask;
    gpu.stream_mask = options.mask.bits.get();
    MatrixView signal;
    {
      const Lock lock(mutex_);
      POWDERD_ASSIGN_OR_RETURN(gpu.signal, Complete(exact_->signal(), options.pixel_type, signal_));
      signal = signal_.columns;
    }
    MatrixView variance;
    if (options.error_model != ErrorModel::kNone) {
      POWDERD_ASSIGN_OR_RETURN(const IntegerMatrix* matrix, exact_->variance());
      const Lock lock(mutex_);
      POWDERD_ASSIGN_OR_RETURN(gpu.variance, Complete(*matrix, options.pixel_type, variance_));
      variance = variance_.columns;
    }
    POWDERD_ASSIGN_OR_RETURN(gpu.plan, exact_->MakePlan(options, geometry_, signal, variance));
    POWDERD_ASSIGN_OR_RETURN(const MaskTables mask, exact_->MakeMaskTables(options.mask));
    if (!mask.keep.empty()) {
      POWDERD_ASSIGN_OR_RETURN(integrator->mask,
                               Transfer([&](Uploader& place) { mask.ApplyTo(gpu.plan, place); }));
    }
    return integrator;
  }

  uint64_t bytes() const override { return bytes_; }

 private:
  // The forms of a matrix that are on the device. None changes once it is set.
  struct Forms {
    MatrixView columns;
    std::map<uint32_t, GatherView> by_pixel_bytes;
  };

  // Uploads whichever forms the pixel type needs and are not there yet.
  absl::StatusOr<GatherView> Complete(const IntegerMatrix& matrix, PixelType type, Forms& forms)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (forms.columns.rows == 0) POWDERD_RETURN_IF_ERROR(Upload(matrix, forms.columns));
    GatherView view;
    if (type == PixelType::kFloat32) return view;
    if (!forms.by_pixel_bytes.contains(PixelBytes(type))) {
      POWDERD_RETURN_IF_ERROR(Upload(ToGatherMatrix(matrix, PixelBytes(type)), view));
      forms.by_pixel_bytes[PixelBytes(type)] = view;
    }
    return forms.by_pixel_bytes[PixelBytes(type)];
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

  // Keeps the tables of `owner` for as long as the geometry, and sets `view`.
  template <typename Owner, typename View>
  absl::Status Upload(const Owner& owner, View& view) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    View uploaded;
    POWDERD_ASSIGN_OR_RETURN(std::vector<DeviceBuffer> buffers,
                             Transfer([&](Uploader& place) { uploaded = owner.View(place); }));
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
  GeometryView geometry_;
  Mutex mutex_;
  std::vector<DeviceBuffer> buffers_ ABSL_GUARDED_BY(mutex_);
  Forms signal_ ABSL_GUARDED_BY(mutex_);
  Forms variance_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::shared_ptr<ResidentGeometry>> UploadGeometry(
    int device, std::shared_ptr<const ExactGeometry> geometry) {
  auto resident = std::make_shared<CudaGeometry>(device, std::move(geometry));
  POWDERD_RETURN_IF_ERROR(resident->UploadBase());
  return resident;
}

}  // namespace powderd
