// An acquisition program in small: it sends frames as they arrive, and gets patterns meanwhile.
//
//   acquire ADDRESS PONI_FILE < FRAMES
//
// Standard input stands in for the detector: uint16 frames of the PONI's shape, back to back. Each
// line of the output is a frame's number and its intensities.
#include <powderd/client.h>

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

namespace {

namespace pd = powderd::client;

constexpr uint32_t kBins = 100;

// Runs on a thread of the stream, in the order of sending.
absl::Status Print(const pd::Results& results) {
  const pd::ResultArray& intensity = results.patterns[0].arrays[0];
  for (size_t row = 0; row < results.rows.size(); ++row) {
    std::cout << results.rows[row].frame_id;
    for (size_t bin = 0; bin < kBins; ++bin) std::cout << ' ' << intensity[row * kBins + bin];
    std::cout << '\n';
  }
  // A bad frame has a row of NaN, and does not end the stream.
  for (const pd::FrameError& error : results.errors) std::cerr << error.message << '\n';
  return std::cout.flush() ? absl::OkStatus() : absl::DataLossError("cannot write the patterns");
}

absl::Status Acquire(const std::string& address, const std::string& poni_path) {
  std::ostringstream poni;
  if (!(poni << std::ifstream(poni_path).rdbuf())) {
    return absl::NotFoundError("cannot read " + poni_path);
  }
  const auto client = pd::Client::Connect(address);
  if (!client.ok()) return client.status();
  const auto registered = client->Register({.text = poni.str(), .bins = kBins});
  if (!registered.ok()) return registered.status();
  for (const std::string& warning : registered->warnings) std::cerr << warning << '\n';
  const pd::Geometry& geometry = registered->geometry;

  auto stream = client->OpenStream(
      {.geometries = {geometry.name}, .pixel_type = pd::PixelType::kUint16}, Print);
  if (!stream.ok()) return stream.status();

  for (uint64_t id = 0;; ++id) {
    auto buffer = std::make_shared<std::vector<uint8_t>>(geometry.shape.pixels() * 2);
    buffer->resize(std::fread(buffer->data(), 1, buffer->size(), stdin));
    if (buffer->empty()) break;
    // The stream keeps the buffer until it is sent, so nothing is copied. A detector's compressed
    // chunks go the same way, as Encoding::kBitshuffleLz4.
    const pd::Frame frame{.id = id, .encoding = pd::Encoding::kRaw};
    if (!stream->Send(frame, pd::SharedBytes{buffer, *buffer}).ok()) break;  // Finish() says why.
  }
  return stream->Finish();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: acquire ADDRESS PONI_FILE < FRAMES\n";
    return 2;
  }
  const absl::Status status = Acquire(argv[1], argv[2]);
  if (!status.ok()) std::cerr << status.ToString() << '\n';
  return status.ok() ? 0 : 1;
}
