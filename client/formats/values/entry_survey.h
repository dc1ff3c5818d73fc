// Finds the datasets around HDF5 frames that may be values of theirs. The caller holds an Hdf5Lock.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/hdf5/links.h"
#include "client/formats/values/value_source.h"

namespace powderd::formats {

// The groups above the frames at one of a scan's locations.
class Surroundings {
 public:
  static absl::StatusOr<Surroundings> Of(const Location& location);

  // Opens the offer's key. Without a level, that is tried in the frames' NXentry, and then in each
  // group from the root down to the frames.
  absl::StatusOr<Object> Open(const Offer& offer, FileSet* files) const;

  // What the frames' own NXentry has, or without one their file, nearest first. Among them are
  // `time` and `exposure`. Returns false if there was too much to look at all of it.
  bool Survey(const Scope& scope, client::Shape frames, std::vector<Offer>& offers) const;

 private:
  Found frames_;
  std::vector<Object> groups_;  // Nearest first.
  size_t entry_ = 0;            // Among them. Their number, if there is none.
};

// Whether this is a Dectris detector that was triggered once, and so took its images at even steps.
// If nothing else gives `time`, the offer has the key of its kFrameTime.
bool IsOneBurst(const Object& detector);
inline constexpr char kFrameTime[] = "frame_time";

// "i0" of both /entry/i0 and /entry/i0/data.
std::string ShortName(const std::string& path);

}  // namespace powderd::formats
