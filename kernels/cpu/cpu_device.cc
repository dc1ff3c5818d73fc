#include "kernels/cpu/cpu_device.h"

#include <array>
#include <atomic>
#include <fstream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "kernels/base/mutex.h"
#include "kernels/base/status_macros.h"
#include "kernels/cpu/cpu_slot.h"
#include "kernels/exact/exact_geometry.h"

namespace powderd {
namespace {

std::string ProcessorName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (absl::StartsWith(line, "model name")) {
      return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
    }
  }
  return "CPU";
}

// Uses the host's tables where they are, and adds those of its own as streams need them.
class CpuGeometry final : public ResidentGeometry,
                          public std::enable_shared_from_this<CpuGeometry> {
 public:
  explicit CpuGeometry(std::shared_ptr<const ExactGeometry> exact) : exact_(std::move(exact)) {
    resident_.geometry = exact_->View(InPlace{&bytes_});
    resident_.matrices[kPlainWeights] = (*exact_->matrix(kPlainWeights))->View(InPlace{&bytes_});
  }

  absl::StatusOr<std::shared_ptr<const Integrator>> Prepare(
      const IntegrationOptions& options) override {
    POWDERD_ASSIGN_OR_RETURN(Planner made, Planner::Create(*exact_, options));
    auto integrator = std::make_shared<cpu::CpuIntegrator>(std::move(made));
    integrator->geometry = shared_from_this();
    Planner& planner = integrator->planner;
    const Lock lock(mutex_);
    planner.AddTables(resident_, InPlace{&bytes_});
    integrator->reduction = planner.Finish(resident_, kInPlace);
    integrator->mean = {integrator->reduction.plan};
    if (options.pixel_type != PixelType::kFloat32 &&
        integrator->reduction.average == Average::kMean) {
      AddOwnTables(planner, integrator->mean);
    }
    return integrator;
  }

  uint64_t bytes() const override { return bytes_; }

 private:
  struct InPlace {
    std::atomic<uint64_t>* bytes;

    template <typename T>
    const typename T::value_type* operator()(const T& table) const {
      *bytes += table.size() * sizeof(*table.data());
      return table.size() == 0 ? nullptr : table.data();
    }
  };

  void AddOwnTables(const Planner& planner, cpu::CpuPlan& plan)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!short_columns_) {
      short_columns_ = cpu::MakeShortColumns(plan.geometry.pixels, plan.signal);
      bytes_ += short_columns_->size() * sizeof(cpu::ShortColumn);
    }
    plan.short_columns = short_columns_->data();
    for (size_t kind = 0; kind < kWeightKinds; ++kind) {
      if (planner.matrix(kind) == nullptr) continue;
      std::optional<cpu::StripMatrix>& strips = strips_[kind];
      if (!strips) bytes_ += strips.emplace(resident_.geometry, resident_.matrices[kind]).bytes();
      plan.strips[kind] = &*strips;
    }
  }

  std::shared_ptr<const ExactGeometry> exact_;
  std::atomic<uint64_t> bytes_ = 0;
  Mutex mutex_;  // What it guards is set only once, so plans may point into it.
  ResidentTables resident_ ABSL_GUARDED_BY(mutex_);
  std::optional<Table<cpu::ShortColumn>> short_columns_ ABSL_GUARDED_BY(mutex_);
  std::array<std::optional<cpu::StripMatrix>, kWeightKinds> strips_ ABSL_GUARDED_BY(mutex_);
};

class PlainBuffer final : public HostBuffer {
 public:
  explicit PlainBuffer(size_t bytes) : bytes_(bytes) {}
  std::span<uint8_t> bytes() override { return bytes_; }

 private:
  std::vector<uint8_t> bytes_;
};

class CpuDevice final : public Device {
 public:
  // A batch is one pass. A thread gains nothing from more, and the others would wait for it.
  explicit CpuDevice(int threads)
      : kernels_(cpu::BestVectorKernels()),
        traits_{.name = "cpu",
                .description = absl::StrCat(ProcessorName(), " (", kernels_.name, "), ", threads,
                                            threads == 1 ? " thread" : " threads"),
                .slots = threads,
                .batch_frames = cpu::kPassFrames,
                .batch_input_bytes = size_t{32} << 20,
                .batch_result_bytes = size_t{8} << 20} {}

  const DeviceTraits& traits() const override { return traits_; }

  absl::StatusOr<std::shared_ptr<ResidentGeometry>> MakeResident(
      std::shared_ptr<const ExactGeometry> geometry) override {
    return std::make_shared<CpuGeometry>(std::move(geometry));
  }

  absl::StatusOr<std::unique_ptr<Slot>> NewSlot() override { return cpu::NewCpuSlot(kernels_); }

  absl::StatusOr<std::unique_ptr<HostBuffer>> NewHostBuffer(size_t bytes) override {
    return std::make_unique<PlainBuffer>(bytes);
  }

  absl::StatusOr<std::optional<LinkSpeeds>> MeasureLink(HostBuffer& /*buffer*/,
                                                        double /*seconds*/) override {
    return std::nullopt;
  }

 private:
  const cpu::VectorKernels& kernels_;
  DeviceTraits traits_;
};

}  // namespace

std::unique_ptr<Device> NewCpuDevice(int threads) { return std::make_unique<CpuDevice>(threads); }

}  // namespace powderd
