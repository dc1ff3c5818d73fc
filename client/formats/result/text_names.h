// The names of the files of a text result.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "client/formats/result/result_description.h"

namespace powderd::formats {

// The longest start of UTF-8 text that has at most so many bytes and splits no character.
std::string_view FirstBytes(std::string_view text, size_t bytes);

// For the output FOLDER/STEM.ENDING they are FOLDER/STEM_IMAGE.ENDING, or STEM_FRAME.ENDING for a
// scan that has no image files. All differ, also in a folder that ignores letter case.
class TextNames {
 public:
  // `path` has a text format's ending. `description` must outlive this.
  TextNames(const std::string& path, const ResultDescription& description);

  // Empty, or with its slash.
  const std::string& folder() const { return folder_; }
  const std::string& ending() const { return ending_; }
  bool after_images() const { return !images_.empty(); }

  // These are without the folder.
  std::string Of(uint64_t row) const;
  std::string table() const { return prefix_ + "rows.csv"; }
  // Whether a run with this output is likely to give some frame that name, or some image.
  bool IsOfAFrame(std::string_view name) const;
  bool IsOfAnImage(std::string_view name) const;

 private:
  std::string Number(uint64_t row) const;
  std::string AfterImage(const std::string& file) const;
  // Adds its frame's number to each name that is taken twice, and returns whether one was.
  bool NumberRepeats();

  const ResultDescription& description_;
  std::string folder_;
  std::string stem_;
  std::string prefix_;  // The stem and an underscore, or empty.
  std::string ending_;
  size_t digits_ = 0;
  std::vector<std::string> images_;  // For each row, its name without the ending.
};

}  // namespace powderd::formats
