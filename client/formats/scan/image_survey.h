// Which frames image files hold, by their headers. It keeps a few numbers for each.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/image/header_facts.h"
#include "powderd/types.h"

namespace powderd::formats {

// A file that unpacks to more is a large one, of which only one is looked into at a time.
inline constexpr uint64_t kUsualUnpackedBytes = uint64_t{128} << 20;

struct ImageSurvey {
  // What most frames have in common.
  struct Form {
    client::Shape shape{};  // Empty for frames that cannot be read.
    NumberType type{};
    InvalidValues invalid{};
    Setup setup{};
  };

  // The frames under one header. A file that cannot be read has one too.
  struct Page {
    uint64_t first = 0;  // Its first frame.
    uint64_t place = 0;  // In the file.
    uint32_t file = 0;
    uint32_t form = 0;
    double time = 0;  // Or NaN.
    double exposure = 0;
  };

  struct File {
    uint64_t stamp = 0;
    uint32_t first = 0;  // Its first frame.
    bool packed = false;
    bool large = false;
  };

  std::vector<Form> forms;
  std::vector<Page> pages;
  std::vector<File> files;
  uint64_t frames = 0;
  absl::Status first_problem;  // With the name of its file.

  // Reads on all cores. A packed file is not unpacked past an image of over `most_pixels`.
  static absl::StatusOr<ImageSurvey> Of(const std::vector<std::string>& paths,
                                        uint64_t most_pixels);

  const Page& PageOf(uint64_t frame) const;
  // The frame after the last.
  uint64_t EndOf(const Page& page) const;
  uint64_t EndOfFile(size_t file) const;
};

}  // namespace powderd::formats
