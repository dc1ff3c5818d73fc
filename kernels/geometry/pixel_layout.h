// Where pixels lie on their detector, before it is mirrored and placed.
//
// Each layout rounds to float where pyFAI does; pixel_places.h says why.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernels/geometry/detector.h"

namespace powderd {

// In metres. y runs along axis 1, x along axis 2, and z away from the sample.
struct Place {
  double y = 0;
  double x = 0;
  double z = 0;
};

// Immutable.
class PixelLayout {
 public:
  struct Traits {
    uint32_t own_corners = 0;    // As in PixelPlaces.
    bool float_centers = false;  // pyFAI goes on in float with them.
  };

  PixelLayout(const PixelLayout&) = delete;
  PixelLayout& operator=(const PixelLayout&) = delete;
  virtual ~PixelLayout() = default;

  const Traits& traits() const { return traits_; }

  virtual Place Center(size_t row, size_t column) const = 0;
  // Corner 0 is at the start of a pixel's row and column, and 1 to 3 follow it round by way of the
  // next row. Where neighbours share theirs, there is one more row and column of corners 0.
  virtual Place Corner(size_t row, size_t column, uint32_t corner) const = 0;

 protected:
  explicit PixelLayout(Traits traits) : traits_(traits) {}

 private:
  Traits traits_;
};

// `detector` must outlive the result. `rounded` is as for PixelPlaces.
std::unique_ptr<const PixelLayout> LayOut(const Detector& detector, bool rounded = false);

}  // namespace powderd
