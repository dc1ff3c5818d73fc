// The bridge's lines for the user. Any thread may print, but for the one that forwards: a full
// pipe would stop it.
#pragma once

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "client/io/printable.h"

namespace powderd::bridge {

// Prints one line, so the pieces may quote any text.
template <typename... Pieces>
void Print(std::FILE* file, const Pieces&... pieces) {
  std::fputs((io::Printable(absl::StrCat(pieces...)) + "\n").c_str(), file);
  std::fflush(file);
}

template <typename... Pieces>
void Note(const Pieces&... pieces) {
  Print(stderr, "powder: note: ", pieces...);
}

template <typename... Pieces>
void Warn(const Pieces&... pieces) {
  Print(stderr, "powder: warning: ", pieces...);
}

}  // namespace powderd::bridge
