// Large tables, built in parallel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/base/parallel.h"
#include "kernels/exact/plan.h"

namespace powderd {

// An array that starts uninitialised, so that the threads that fill it also fault its pages in.
template <typename T>
class Table {
 public:
  using value_type = T;

  Table() = default;
  explicit Table(size_t size) : data_(std::make_unique_for_overwrite<T[]>(size)), size_(size) {}

  T* data() { return data_.get(); }
  const T* data() const { return data_.get(); }
  size_t size() const { return size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }

 private:
  std::unique_ptr<T[]> data_;
  size_t size_ = 0;
};

// Gives the tables' own addresses, to a View() that is used on the host.
inline constexpr auto kInPlace = [](const auto& table) {
  return table.size() == 0 ? nullptr : table.data();
};

// Where part `index` starts when `count` things are cut into `parts`.
inline uint32_t PartStart(uint64_t count, size_t parts, size_t index) {
  return count * index / parts;
}

// Folds a geometry's matrix into one T a bin, by `visit(T&, pixel, bin, weight)` on each entry and
// `merge(T&, const T&)` between threads. Neither may depend on the order.
template <typename T, typename Visit, typename Merge>
std::vector<T> ReduceByBin(const GeometryView& matrix, Visit visit, Merge merge) {
  const size_t pixels = matrix.pixels;
  const uint32_t bins = matrix.bins;
  // Each thread has a T for every bin, which only pays if it has a few entries for each.
  const size_t parts =
      std::clamp<size_t>(matrix.column_starts[pixels] / bins / 4, 1, UsableCores());
  std::vector<std::vector<T>> partial(parts);
  ParallelFor(parts, [&](size_t part) {
    std::vector<T> sums(bins);
    const uint32_t end = PartStart(pixels, parts, part + 1);
    for (uint32_t pixel = PartStart(pixels, parts, part); pixel < end; ++pixel) {
      for (uint32_t i = matrix.column_starts[pixel]; i < matrix.column_starts[pixel + 1]; ++i) {
        visit(sums[matrix.bin_indices[i]], pixel, matrix.bin_indices[i], matrix.weights[i]);
      }
    }
    partial[part] = std::move(sums);
  });
  for (size_t part = 1; part < parts; ++part) {
    for (uint32_t bin = 0; bin < bins; ++bin) merge(partial[0][bin], partial[part][bin]);
  }
  return std::move(partial[0]);
}

}  // namespace powderd
