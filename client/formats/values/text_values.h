// Values as headers, sidecars and tables write them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/formats/frame_values.h"

namespace powderd::formats {

// Gathers the texts of one name, such as "300 K". It keeps no more than it must: a number takes
// eight bytes, and a text is held once. Thread-safe.
class TextValues {
 public:
  TextValues(std::string name, uint64_t count);
  ~TextValues();

  // Each index at most once, in any order.
  void Add(uint64_t index, std::string_view text);
  // Numbers with their units, if that is what the texts are, and else texts. Fails, naming the
  // value, for what could be misread.
  absl::StatusOr<FrameValues> Finish() &&;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace powderd::formats
