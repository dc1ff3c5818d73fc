// An HDF5 dataset as a list of numbers or texts. The caller holds an Hdf5Lock.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_values.h"
#include "client/formats/hdf5/links.h"
#include "client/formats/values/value_source.h"

namespace powderd::formats {

// Gives each text one place among those of a field.
class TextPlaces {
 public:
  double Of(const std::string& text, MetadataField& field);

 private:
  std::unordered_map<std::string, double> places_;
};

// Whether it holds numbers, booleans, enums or texts.
bool HoldsValues(const Object& dataset);
// A scalar has no axis, and neither has one value that cannot grow to more.
ListShape ShapeOfList(const Object& dataset);
// Offer::cost.
uint64_t CostOfList(const Object& dataset);

// The values of `dataset` for `frames`, by the request's slice. It reads little else. What was
// never stored is NaN. A boolean is a number, and any other enum is its name. Errors have the
// `name`.
absl::StatusOr<FrameValues> ReadList(const Object& dataset, const std::string& name,
                                     const ValueRequest& request, const Scope& scope,
                                     const FrameSelection& frames, FileSet& files);

// The same for a list in a file of its own. If `location` names no dataset, it is the only one that
// fits the scan.
absl::StatusOr<FrameValues> ReadListAt(const Location& location, const ValueRequest& request,
                                       const ScanReader& scan, std::vector<std::string>& files);

}  // namespace powderd::formats
