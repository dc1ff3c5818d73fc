// Names of input files and of datasets in them.
//
// formats/ turns bytes into frames and results into bytes, and knows no daemon. Its own files hold
// what the folders share. Each of these uses only those above it:
//
//   hdf5/     datasets of any layout, as arrays that never give a value which was not stored
//   image/    the parsers of image files, and masks, darks and flats
//   result/   NeXus and text results
//   scan/     which frames a scan has, and what its files say about them
//   values/   monitors and metadata, from datasets, headers, sidecars and tables
//   dectris/  a detector's ZeroMQ stream
#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace powderd::formats {

struct Location {
  std::string file{};
  std::string dataset{};  // Empty for the only one that fits.

  // Splits FILE::DATASET, unless a file has that very name.
  static Location Parse(const std::string& text);
  bool operator==(const Location&) const = default;
  std::string ToString() const { return dataset.empty() ? file : file + "::" + dataset; }
};

// "data" of "/entry/data".
inline std::string LastName(const std::string& path) { return path.substr(path.rfind('/') + 1); }
// Whether `name` is `prefix` and then digits.
bool IsNumbered(std::string_view name, std::string_view prefix);
// Orders names as people do, with each run of digits as a number: scan_9 comes before scan_10.
bool NaturallyBefore(const std::string& a, const std::string& b);

// The failure in `errno` of a system call on `path`.
absl::Status FileError(const std::string& path);

// Reads a regular file, or its first `limit` bytes. Anything else, such as a FIFO, is refused at
// once. Errors name the file.
absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     size_t limit = std::numeric_limits<size_t>::max());

// Reads the text of a PONI file, and refuses a file far too large to be one.
absl::StatusOr<std::string> ReadPoni(const std::string& path);

}  // namespace powderd::formats
