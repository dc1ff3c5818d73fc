#include "server/main/devices.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/parallel.h"
#include "kernels/base/status_macros.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/cuda_device.h"
#include "server/log/log.h"

namespace powderd::server {
namespace {

using Devices = std::vector<std::unique_ptr<Device>>;
using Kind = DeviceChoice::Kind;

absl::Status AddGpu(int ordinal, Devices& devices) {
  absl::StatusOr<std::unique_ptr<Device>> device = NewCudaDevice(ordinal);
  POWDERD_RETURN_IF_ERROR(Annotate(device.status(), absl::StrCat("cannot use cuda:", ordinal)));
  devices.push_back(*std::move(device));
  return absl::OkStatus();
}

absl::Status AddAllGpus(Devices& devices) {
  const absl::StatusOr<int> count = CountCudaDevices();
  POWDERD_RETURN_IF_ERROR(Annotate(count.status(), "cannot use cuda"));
  for (int i = 0; i < *count; ++i) POWDERD_RETURN_IF_ERROR(AddGpu(i, devices));
  return absl::OkStatus();
}

void AddBestDevices(Devices& devices) {
  const absl::StatusOr<int> count = CountCudaDevices();
  for (int i = 0; i < count.value_or(0); ++i) {
    const absl::Status status = AddGpu(i, devices);
    if (!status.ok()) Log(LogLevel::kWarning, std::string(status.message()));
  }
  if (!devices.empty()) return;
  Log(LogLevel::kWarning,
      absl::StrCat("falling back to the CPU: ",
                   count.ok() ? "no GPU can be used" : count.status().message()));
  devices.push_back(NewCpuDevice(UsableCores()));
}

}  // namespace

absl::StatusOr<std::vector<DeviceChoice>> ParseDevices(const std::string& text) {
  if (text == "auto") return std::vector<DeviceChoice>{{Kind::kAuto}};
  std::vector<DeviceChoice> choices;
  for (const absl::string_view entry : absl::StrSplit(text, ',')) {
    absl::string_view name = absl::StripAsciiWhitespace(entry);
    int ordinal = 0;
    if (name == "cpu" || name == "cuda") {
      choices.push_back({name == "cpu" ? Kind::kCpu : Kind::kAllGpus});
    } else if (absl::ConsumePrefix(&name, "cuda:") && absl::SimpleAtoi(name, &ordinal) &&
               ordinal >= 0) {
      choices.push_back({Kind::kGpu, ordinal});
    } else {
      return absl::InvalidArgumentError(absl::StrCat(
          "\"", entry, "\" is no device; give auto, or a list of cpu, cuda and cuda:N"));
    }
  }
  constexpr size_t kMaxEntries = 1024;  // Each takes threads and memory.
  if (choices.size() > kMaxEntries) {
    return absl::InvalidArgumentError(
        absl::StrCat("the list has ", choices.size(), " entries but the limit is ", kMaxEntries));
  }
  return choices;
}

absl::StatusOr<Devices> OpenDevices(const std::vector<DeviceChoice>& choices) {
  const auto cpus = static_cast<int>(std::ranges::count(choices, Kind::kCpu, &DeviceChoice::kind));
  Devices devices;
  for (const DeviceChoice& choice : choices) {
    switch (choice.kind) {
      case Kind::kAuto:
        AddBestDevices(devices);
        break;
      case Kind::kCpu:
        devices.push_back(NewCpuDevice(std::max(UsableCores() / cpus, 1)));
        break;
      case Kind::kAllGpus:
        POWDERD_RETURN_IF_ERROR(AddAllGpus(devices));
        break;
      case Kind::kGpu:
        POWDERD_RETURN_IF_ERROR(AddGpu(choice.ordinal, devices));
        break;
    }
  }
  return devices;
}

}  // namespace powderd::server
