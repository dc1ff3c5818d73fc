#pragma once

#include <string>

namespace powderd::formats {

// A line of an image's header, such as {"Temperature", "300 K"}.
struct HeaderEntry {
  std::string name;
  std::string text;
};

}  // namespace powderd::formats
