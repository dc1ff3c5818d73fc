// Values as headers, sidecars and tables write them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/formats/frame_values.h"

namespace powderd::formats {

struct Quantity {
  double value = 0;
  absl::string_view units{};  // In the text that was read.
};

// Reads "-1.5e3", "1.5D+03", "300 K" or "300K", but no name such as "3a", no date and no list.
std::optional<Quantity> ReadQuantity(absl::string_view text);
// Whether it is one of the symbols that beamlines use most.
bool IsCommonUnit(absl::string_view text);
// Whether it stands for a number that is not there, as "", "n/a" and "#DIV/0!" do.
bool IsPlaceholder(absl::string_view text);
// For a message: one of the field's texts, and if possible one that is no number.
const std::string& SomeWord(const MetadataField& field);
// Printable(), and cut short, since each row of a result has room for the longest text.
std::string FitToKeep(absl::string_view text);

// Gathers the texts of one name, such as "300 K", in little more memory than their bytes.
// Thread-safe.
class TextValues {
 public:
  TextValues(std::string name, uint64_t count);
  ~TextValues();

  // Each index at most once, in any order. One that is left out has no value.
  void Add(uint64_t index, std::string_view text);
  // Numbers with their units, if that is what the texts are, and else texts. Numbers in different
  // units stay texts. Fails, naming the value, for a misspelt number among numbers. With `odd`, any
  // texts among mostly numbers are NaN instead, and it gets their indices.
  absl::StatusOr<FrameValues> Finish(std::vector<uint64_t>* odd = nullptr) &&;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace powderd::formats
