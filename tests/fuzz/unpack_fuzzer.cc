// The GPU's decoders of zstd and of LZ4 blocks of any size, against the libraries. Input: the
// codec, the decoded size in three bytes, and one block.
#include "tests/fuzz/fuzz.h"
#include "tests/kernels/cuda/host_unpacker.h"
#include "tests/kernels/cuda/host_wide_lz4.h"

namespace powderd::fuzz {
namespace {

void Test(Input input) {
  const BlockCodec codec = input.Number(1) == 0 ? BlockCodec::kLz4 : BlockCodec::kZstd;
  const uint32_t size = std::clamp(input.Number(3), 1U, 300000U);
  const std::vector<uint8_t> block(input.rest().begin(), input.rest().end());
  const test::Unpacked got = test::UnpackOnHost(codec, block, size);
  if (got) FUZZ_CHECK(got == test::UnpackWithLibrary(codec, block, size));
  if (codec == BlockCodec::kLz4 && block.size() <= kMostPackedBytes) {
    FUZZ_CHECK(got == test::UnpackWideOnHost(block, size));
  }
}

}  // namespace
}  // namespace powderd::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  powderd::fuzz::Test({data, size});
  return 0;
}
