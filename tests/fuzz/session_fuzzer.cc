// The requests before a batch: a registration, and a stream's settings, which then integrate a
// frame on the CPU device. Input: messages, each after its length in two bytes. The first is an
// OpenStream, and the others are RegisterGeometryRequests.

#include <memory>

#include "kernels/cpu/cpu_device.h"
#include "kernels/exact/exact_geometry.h"
#include "server/rpc/convert.h"
#include "server/rpc/geometry_upload.h"
#include "tests/fuzz/geometry_checks.h"
#include "tests/support/quiet_protobuf.h"

namespace powderd::fuzz {
namespace {

bool Next(Input& input, google::protobuf::Message& message) {
  const ByteSpan bytes = input.Take(input.Number(2));
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

void Integrate(Geometry geometry, const IntegrationOptions& options) {
  static Device& device = *NewCpuDevice(1).release();
  static Slot& slot = *device.NewSlot().value().release();
  const size_t row_bytes = geometry.bins() * FloatBytes(options.float_type);
  std::vector<uint8_t> pixels(geometry.shape.pixels() * PixelBytes(options.pixel_type), 0xFF);
  for (size_t i = 0; i < pixels.size() / 2; ++i) pixels[i] = i * 37;

  const auto exact = ExactGeometry::Create(std::move(geometry));
  if (!exact.ok()) return CheckRefusal(exact.status());
  const auto integrator = device.MakeResident(*exact).value()->Prepare(options);
  if (!integrator.ok()) return CheckRefusal(integrator.status());
  const ByteSpan piece = pixels;
  const Chunk chunk{.encoding = Encoding::kRaw, .pieces = {&piece, 1}};
  const BatchView batch = slot.Run({&*integrator, 1}, {&chunk, 1}).value();
  FUZZ_CHECK(batch.frames[0].ok() && batch.patterns[0].arrays.size() == options.outputs.size());
  for (const ByteSpan array : batch.patterns[0].arrays) FUZZ_CHECK(array.size() == row_bytes);
}

void Test(Input input) {
  QuietenProtobuf();
  v1::OpenStream open;
  if (!Next(input, open)) return;
  const auto settings = server::FromProto(open);
  if (!settings.ok()) return CheckRefusal(settings.status());

  server::Registry registry({}, kSmallLimits, {}, {});
  server::GeometryUpload upload(kSmallLimits, registry);
  for (v1::RegisterGeometryRequest message; !input.rest().empty() && Next(input, message);) {
    if (const absl::Status added = upload.Add(message); !added.ok()) return CheckRefusal(added);
  }
  auto request = upload.Finish();
  if (!request.ok()) return CheckRefusal(request.status());
  if (auto geometry = BuildAndCheck(*std::move(request))) {
    Integrate(*std::move(geometry), settings->options);
  }
}

}  // namespace
}  // namespace powderd::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  powderd::fuzz::Test({data, size});
  return 0;
}
