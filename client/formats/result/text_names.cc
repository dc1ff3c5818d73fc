#include "client/formats/result/text_names.h"

#include <linux/limits.h>

#include <algorithm>
#include <unordered_map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/formats/printable.h"
#include "client/formats/result/output_format.h"
#include "client/formats/unpacked_name.h"

namespace powderd::formats {
namespace {

constexpr size_t kMinDigits = 5;

bool AllDigits(std::string_view text) { return std::ranges::all_of(text, absl::ascii_isdigit); }

// "a.1" of "a.1.tif.gz". An ending of digits numbers the file, and stays.
std::string WithoutEndings(const std::string& file) {
  std::string name = Unpacked(file);
  const size_t dot = name.rfind('.');
  if (dot != std::string::npos && !AllDigits(name.substr(dot + 1))) name.erase(dot);
  return name;
}

}  // namespace

std::string_view FirstBytes(std::string_view text, size_t bytes) {
  if (bytes >= text.size()) return text;
  while (bytes > 0 && (text[bytes] & 0xC0) == 0x80) --bytes;
  return text.substr(0, bytes);
}

TextNames::TextNames(const std::string& path, const ResultDescription& description)
    : description_(description) {
  const size_t name = path.rfind('/') + 1;
  const size_t dot = path.size() - FindTextFormat(path)->ending.size();
  folder_ = path.substr(0, name);
  stem_ = path.substr(name, dot - name);
  prefix_ = stem_.empty() ? "" : stem_ + "_";
  ending_ = path.substr(dot);
  uint64_t last = 0;
  if (description.groups) {
    for (uint64_t row = 0; row < description.rows(); ++row) {
      last = std::max(last, description.FrameId(description.Start(row)));
    }
  } else if (description.frames > 0) {
    last = description.FrameId(description.Start(description.rows() - 1));
  }
  digits_ = std::max(kMinDigits, absl::StrCat(last).size());

  const auto files = std::ranges::find(description.metadata, kFileField, &MetadataField::name);
  if (files == description.metadata.end()) return;
  for (const uint64_t image : description.row_images) {
    images_.push_back(AfterImage(image < files->texts.size() ? files->texts[image] : ""));
  }
  // A name that has got a number may be another image's. Once all end in theirs, none is.
  if (const std::vector<std::string> plain = images_; NumberRepeats() && NumberRepeats()) {
    for (uint64_t row = 0; row < plain.size(); ++row) images_[row] = plain[row] + "_" + Number(row);
  }
}

std::string TextNames::Number(uint64_t row) const {
  return absl::StrFormat("%0*d", digits_, description_.FrameId(description_.Start(row)));
}

std::string TextNames::AfterImage(const std::string& file) const {
  std::string name = WithoutEndings(Printable(file));
  std::ranges::replace_if(name, [](char c) { return c == '/' || c == '\\'; }, '_');
  if (!name.starts_with(stem_) || absl::ascii_isalpha(name[stem_.size()])) name = prefix_ + name;
  if (stem_.empty() && (name.empty() || name[0] == '.')) name = "_" + name;
  // Leaves room for a number.
  return std::string(FirstBytes(name, NAME_MAX - ending_.size() - digits_ - 1));
}

bool TextNames::NumberRepeats() {
  std::unordered_map<std::string, uint64_t> uses = {{absl::AsciiStrToLower(table()), 1}};
  const auto key = [this](uint64_t row) { return absl::AsciiStrToLower(images_[row] + ending_); };
  for (uint64_t row = 0; row < images_.size(); ++row) ++uses[key(row)];
  for (uint64_t row = 0; row < images_.size(); ++row) {
    if (uses[key(row)] > 1) images_[row] += "_" + Number(row);
  }
  return uses.size() <= images_.size();
}

std::string TextNames::Of(uint64_t row) const {
  if (description_.rows() == 1 && !stem_.empty()) return stem_ + ending_;
  return (after_images() ? images_[row] : prefix_ + Number(row)) + ending_;
}

bool TextNames::IsOfAFrame(std::string_view name) const {
  if (!IsOfAnImage(name)) return false;
  // A longer number is more likely a date.
  const size_t digits = name.size() - prefix_.size() - ending_.size();
  return (digits == kMinDigits || digits == kMinDigits + 1 || digits == digits_) &&
         AllDigits(name.substr(prefix_.size(), digits));
}

bool TextNames::IsOfAnImage(std::string_view name) const {
  return name.starts_with(prefix_) && name.ends_with(ending_);
}

}  // namespace powderd::formats
