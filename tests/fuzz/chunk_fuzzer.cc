// Chunks of every encoding, through DecodeChunk and through the CPU device, against a plain
// decoder. Input: a byte each for the encoding, pixel type, frame size, frames in the chunk, wanted
// frame and manner of arrival; two for the block size; then the chunk.
#include <cmath>
#include <cstring>
#include <iterator>
#include <map>
#include <memory>

#include "kernels/chunk/codec.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/exact/exact_geometry.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/plain_decoder.h"

namespace powderd::fuzz {
namespace {

// Only a tail; a block and a tail; only a block; several standard blocks without a tail, and with.
constexpr uint32_t kPixels[] = {7, 75, 256, 4104, 8269};
constexpr uint32_t kBins = 61;

bool Masked(uint32_t pixel) { return pixel % 97 == 5 || (pixel >= 2048 && pixel < 4096); }

// Pixel p goes to bin p mod kBins, with weight 1.
Geometry Comb(uint32_t pixels) {
  Geometry geometry;
  geometry.shape = {1, pixels};
  geometry.radial.centers.resize(kBins);
  CscMatrix& matrix = geometry.matrix;
  matrix.column_starts = {0};
  for (uint32_t pixel = 0; pixel < pixels; ++pixel) {
    geometry.mask.push_back(Masked(pixel) ? 1 : 0);
    if (!Masked(pixel)) matrix.bin_indices.push_back(pixel % kBins);
    matrix.column_starts.push_back(matrix.bin_indices.size());
  }
  matrix.weights.assign(matrix.bin_indices.size(), 1);
  return geometry;
}

std::vector<double> IntegerSums(ByteSpan bytes, PixelType type) {
  const uint32_t size = PixelBytes(type);
  std::vector<double> sums(kBins);
  for (uint32_t pixel = 0; pixel < bytes.size() / size; ++pixel) {
    int64_t value = 0;
    std::memcpy(&value, &bytes[size_t{pixel} * size], size);
    if (IsSignedInteger(type) && value >> (8 * size - 1) != 0) value -= int64_t{1} << (8 * size);
    if (!Masked(pixel)) sums[pixel % kBins] += static_cast<double>(value);
  }
  return sums;
}

// One slot serves all inputs, so that whatever a bad chunk leaves behind is met by the next.
struct Bench {
  struct Setting {
    std::shared_ptr<const Integrator> integrator;
    std::vector<uint8_t> good_chunk;
    std::vector<double> good_sums;  // For integer pixels.
  };

  const Setting& For(uint32_t pixels, PixelType type) {
    Setting& setting = settings[{pixels, type}];
    if (setting.integrator != nullptr) return setting;
    IntegrationOptions options;
    options.pixel_type = type;
    options.no_dummy = true;
    options.outputs = {Quantity::kSumSignal};
    options.float_type = FloatType::kFloat64;
    const auto resident = device->MakeResident(ExactGeometry::Create(Comb(pixels)).value());
    setting.integrator = resident.value()->Prepare(options).value();
    std::vector<uint8_t> good(size_t{pixels} * PixelBytes(type));
    for (size_t i = 0; i < good.size(); i += 1012) good[i] = 3;
    setting.good_chunk = EncodeBitshuffleLz4(good, PixelBytes(type));
    setting.good_sums = IntegerSums(good, type);
    return setting;
  }

  std::unique_ptr<Device> device = NewCpuDevice(1);
  std::unique_ptr<Slot> slot = device->NewSlot().value();
  std::map<std::pair<uint32_t, PixelType>, Setting> settings;
};

void CheckVerdict(const absl::Status& status, Verdict expected) {
  FUZZ_CHECK(status.ok() || (absl::IsInvalidArgument(status) && !status.message().empty()));
  FUZZ_CHECK(expected != (status.ok() ? Verdict::kBad : Verdict::kGood));
}

std::vector<double> Row(const BatchView& batch, size_t frame) {
  std::vector<double> row(kBins);
  constexpr size_t kBytes = kBins * sizeof(double);
  std::memcpy(row.data(), &batch.patterns[0].arrays[0][frame * kBytes], kBytes);
  return row;
}

void Test(Input input) {
  static Bench& bench = *new Bench;
  Chunk chunk;
  chunk.encoding = static_cast<Encoding>(input.Number(1) % 7);
  const auto type = static_cast<PixelType>(input.Number(1) % 7);
  const uint32_t pixels = kPixels[input.Number(1) % std::size(kPixels)];
  chunk.frames_in_chunk = input.Number(1) % 4;
  chunk.index_in_chunk = input.Number(1) % 4;
  const uint32_t arrival = input.Number(1);
  chunk.block_bytes = input.Number(2);
  chunk.pinned = arrival == 1;
  const Pieces pieces(input.rest(), arrival < 2 ? 0 : arrival);
  chunk.pieces = pieces.spans();
  const Decoded expected = DecodePlainly(chunk, input.rest(), pixels, PixelBytes(type));

  if (chunk.frames_in_chunk == 1 && chunk.index_in_chunk == 0) {
    std::vector<uint8_t> out(size_t{pixels} * PixelBytes(type));
    const absl::Status status =
        DecodeChunk(input.rest(), chunk.encoding, PixelBytes(type), out, chunk.block_bytes);
    CheckVerdict(status, expected.verdict);
    FUZZ_CHECK(!status.ok() || out == expected.pixels);
  }

  const Bench::Setting& setting = bench.For(pixels, type);
  const ByteSpan good = setting.good_chunk;
  const ByteSpan plain = expected.pixels;
  // Plain pixels stand in for the sums of floats, which depend on their order.
  const Chunk neighbour = type == PixelType::kFloat32
                              ? Chunk{.encoding = Encoding::kRaw, .pieces = {&plain, 1}}
                              : Chunk{.pieces = {&good, 1}};
  const Chunk chunks[] = {chunk, neighbour};
  const BatchView batch = bench.slot->Run({&setting.integrator, 1}, chunks).value();
  // A frame of NaN fails, however it is stored.
  const bool unusable = type == PixelType::kFloat32 && !batch.frames[1].ok();
  CheckVerdict(batch.frames[0], unusable ? Verdict::kBad : expected.verdict);
  const std::vector<double> sums = Row(batch, 0);
  if (!batch.frames[0].ok()) {
    FUZZ_CHECK(std::ranges::all_of(sums, [](double sum) { return std::isnan(sum); }));
  } else if (type == PixelType::kFloat32) {
    FUZZ_CHECK(std::ranges::equal(sums, Row(batch, 1), [](double a, double b) {
      return a == b || (std::isnan(a) && std::isnan(b));
    }));
  } else {
    FUZZ_CHECK(sums == IntegerSums(expected.pixels, type));
  }
  FUZZ_CHECK(type == PixelType::kFloat32 || Row(batch, 1) == setting.good_sums);
}

}  // namespace
}  // namespace powderd::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  powderd::fuzz::Test({data, size});
  return 0;
}
