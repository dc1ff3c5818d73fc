// The name of a file that may be packed.
#pragma once

#include <string>

#include "absl/strings/match.h"

namespace powderd::formats {

// Without ".gz" or ".bz2".
inline std::string Unpacked(const std::string& path) {
  const bool packed =
      absl::EndsWithIgnoreCase(path, ".gz") || absl::EndsWithIgnoreCase(path, ".bz2");
  return packed ? path.substr(0, path.rfind('.')) : path;
}

}  // namespace powderd::formats
