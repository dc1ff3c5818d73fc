#pragma once

#include <charconv>
#include <string>

namespace powderd::formats {

// With the fewest digits that give the same number back.
template <typename T>
std::string Digits(T value) {
  char digits[32];
  return {digits, std::to_chars(digits, digits + sizeof(digits), value).ptr};
}

}  // namespace powderd::formats
