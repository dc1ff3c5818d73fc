// The text in an image's header, as names and values.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/formats/header_entry.h"

namespace powderd::formats {

// Each name is there once, in the order in which they came.
class ImageHeader {
 public:
  // Strips both, and replaces an earlier value. It ignores an empty name.
  void Set(absl::string_view name, absl::string_view text);
  bool Has(absl::string_view name) const { return places_.contains(std::string(name)); }

  // Lines such as "# Exposure_time 0.1 s" and "key=value". A bare date is named "Date". Returns
  // whether there was any.
  bool AddLines(absl::string_view text);
  // The members of an object, with dots between the names of nested ones. False if it is none.
  bool AddJson(absl::string_view text);
  // The items of a CIF, and the lines of its _array_data.header_contents.
  void AddCif(absl::string_view text);

  const std::vector<HeaderEntry>& entries() const { return entries_; }
  std::vector<HeaderEntry> Take() && { return std::move(entries_); }

 private:
  std::vector<HeaderEntry> entries_;
  std::unordered_map<std::string, size_t> places_;
};

// The text of the last entry with that name, in either case. Empty if there is none.
absl::string_view FindEntry(const std::vector<HeaderEntry>& header, absl::string_view name);

// Seconds since 1970. A date without a zone is taken for UTC.
std::optional<double> ParseDate(absl::string_view text);

}  // namespace powderd::formats
