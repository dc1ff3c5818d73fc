#include "kernels/geometry/pixel_places.h"

#include <cmath>

namespace powderd {

Projection::Projection(const Poni& poni)
    : cos2_(std::cos(poni.rot2)),
      sin2_(std::sin(poni.rot2)),
      cos3_(std::cos(poni.rot3)),
      sin3_(std::sin(poni.rot3)) {
  const double cos1 = std::cos(poni.rot1);
  const double sin1 = std::sin(poni.rot1);
  // The signs of zeros matter here: they put a corner on the cut at +180 or at -180 degrees.
  per_v_ = {cos1 * cos3_ + sin1 * sin2_ * sin3_, cos3_ * sin1 * sin2_ - cos1 * sin3_,
            -(cos2_ * sin1)};
  normal_ = {cos3_ * sin1 - cos1 * sin2_ * sin3_, -(cos1 * cos3_ * sin2_ + sin1 * sin3_),
             cos1 * cos2_};
  origin_ = {-(poni.distance * (cos1 * sin2_ * sin3_ - cos3_ * sin1)),
             -(poni.distance * (cos1 * cos3_ * sin2_ + sin1 * sin3_)),
             poni.distance * cos1 * cos2_};
}

PixelPlaces::PixelPlaces(const Poni& poni, const Detector& detector, bool rounded)
    : projection_(poni),
      distance_(poni.distance),
      poni1_(poni.poni1),
      poni2_(poni.poni2),
      rows_(detector.rows),
      columns_(detector.columns),
      layout_(LayOut(detector, rounded || detector.parallax)) {
  if (detector.parallax) parallax_.emplace(*detector.parallax, poni.distance);
}

Point PixelPlaces::Plain(const Place& place) const {
  return projection_.Moved(projection_.At(place.y - poni1_, place.x - poni2_), place.z);
}

// Where the ray that is recorded at `place` enters the sensor, in the arithmetic of T. `sine` gives
// that of its incidence, from u, v and their hypotenuse.
template <typename T, typename Sine>
Point PixelPlaces::Entry(const Place& place, const Sine& sine) const {
  const T u = static_cast<T>(place.y) - static_cast<T>(poni1_);
  const T v = static_cast<T>(place.x) - static_cast<T>(poni2_);
  const T radius = std::sqrt(u * u + v * v);
  if (radius == 0 || !parallax_) return projection_.At(u, v);
  const double shift = parallax_->Shift(sine(u, v, radius));
  return projection_.At(static_cast<T>(u + shift * (u / radius)),
                        static_cast<T>(v + shift * (v / radius)));
}

Point PixelPlaces::Center(size_t row, size_t column) const {
  const Place place = layout_->Center(rows_.OnDetector(row), columns_.OnDetector(column));
  if (!parallax_) return Plain(place);
  const auto sine = [this](double u, double v, double /*radius*/) {
    return std::sqrt((u * u + v * v) / (distance_ * distance_ + u * u + v * v));
  };
  return layout_->traits().float_centers ? Entry<float>(place, sine) : Entry<double>(place, sine);
}

Point PixelPlaces::Corner(const Place& place) const {
  if (!parallax_) return Plain(place);
  const auto distance = static_cast<float>(distance_);
  const Point point = Entry<float>(place, [distance](float /*u*/, float /*v*/, float radius) {
    const float tangent = radius / distance;
    return tangent / std::sqrt(1.0 + tangent * tangent);
  });
  // pyFAI has rounded the distance too.
  return projection_.Moved(point, distance - distance_);
}

void PixelPlaces::Centers(const Piece& piece, std::span<Point> points) const {
  ForEachCell(piece, columns_.length, [&](const Cell& cell) {
    points[cell.index - piece.begin] = Center(cell.row, cell.column);
  });
}

void PixelPlaces::Corners(const Piece& piece, std::span<Point> points) const {
  const uint32_t own = own_corners();
  if (own == 0) {
    ForEachCell(piece, size_t{columns_.length} + 1, [&](const Cell& cell) {
      const size_t row = rows_.mirrored ? rows_.length - cell.row : cell.row;
      const size_t column = columns_.mirrored ? columns_.length - cell.column : cell.column;
      points[cell.index - piece.begin] = Corner(layout_->Corner(row, column, 0));
    });
    return;
  }
  // A mirror swaps the four corners in pairs, as it does those of a grid.
  const uint32_t swap = own == 4 ? (rows_.mirrored ? 1U : 0U) ^ (columns_.mirrored ? 3U : 0U) : 0;
  ForEachCell(piece, size_t{columns_.length} * own, [&](const Cell& cell) {
    points[cell.index - piece.begin] =
        Corner(layout_->Corner(rows_.OnDetector(cell.row), columns_.OnDetector(cell.column / own),
                               static_cast<uint32_t>(cell.column % own) ^ swap));
  });
}

}  // namespace powderd
