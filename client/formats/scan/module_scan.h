// The modules of one detector, each in files of its own, as one scan of assembled frames.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/scan/scan_reader.h"

namespace powderd::formats {

// A module that skips a sequence number, and yet stores as many frames as the others, runs on after
// their end. If some do, this is the number of frames that all have.
std::optional<uint64_t> FramesBeforeOverrun(std::span<const ScanModule> modules);

// Refuses modules that overlap, that are out of step, or that differ in their pixel type or their
// selection. The `remarks` go before their own.
absl::StatusOr<std::unique_ptr<ScanReader>> JoinModules(std::vector<ScanModule> modules,
                                                        std::vector<std::string> remarks);

// The module's part of an image of the assembled shape.
template <typename T>
client::Image<T> Cut(const client::Image<T>& whole, const ScanModule& module) {
  const client::Shape shape = module.scan->shape();
  client::Image<T> part{shape, std::vector<T>(shape.pixels())};
  for (size_t row = 0; row < shape.rows; ++row) {
    std::copy_n(&whole.pixels[(module.row + row) * whole.shape.columns + module.column],
                shape.columns, &part.pixels[row * shape.columns]);
  }
  return part;
}

// The other way round, for pixels of `size` bytes in a frame of so many `columns`.
void Paste(std::span<const uint8_t> part, const ScanModule& module, size_t size, size_t columns,
           std::span<uint8_t> whole);

}  // namespace powderd::formats
