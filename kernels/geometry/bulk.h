// Loops and allocations over millions of elements, on all cores.
//
// Work is cut into pieces of a fixed size, so that nothing depends on the number of threads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <type_traits>
#include <vector>

#include "kernels/base/huge_pages.h"
#include "kernels/base/parallel.h"

namespace powderd {

// The elements from `begin` up to `end`.
struct Piece {
  size_t number;
  size_t begin;
  size_t end;
};

inline constexpr size_t kPieceElements = size_t{1} << 14;

constexpr size_t PieceCount(size_t elements) {
  return (elements + kPieceElements - 1) / kPieceElements;
}

// Calls `task(piece)` for each piece of `elements` elements.
template <typename Task>
void ForEachPiece(size_t elements, const Task& task) {
  ParallelFor(PieceCount(elements), [&](size_t i) {
    task(Piece{i, i * kPieceElements, std::min(elements, (i + 1) * kPieceElements)});
  });
}

// Likewise, and returns the results in order.
template <typename Task>
auto MapPieces(size_t elements, const Task& task) {
  std::vector<std::invoke_result_t<Task, Piece>> results(PieceCount(elements));
  ForEachPiece(elements, [&](const Piece& piece) { results[piece.number] = task(piece); });
  return results;
}

// Adds up `term(i)` for each i below `elements`.
template <typename Term>
uint64_t ParallelSum(size_t elements, const Term& term) {
  const std::vector<uint64_t> sums = MapPieces(elements, [&](const Piece& piece) {
    uint64_t sum = 0;
    for (size_t i = piece.begin; i < piece.end; ++i) sum += term(i);
    return sum;
  });
  return std::reduce(sums.begin(), sums.end());
}

// An element of a row-major grid.
struct Cell {
  size_t index;
  size_t row;
  size_t column;
};

// Calls `visit(cell)` for each element of `piece`, in order.
template <typename Visit>
void ForEachCell(const Piece& piece, size_t columns, const Visit& visit) {
  Cell cell{piece.begin, piece.begin / columns, piece.begin % columns};
  for (; cell.index < piece.end; ++cell.index) {
    visit(cell);
    if (++cell.column == columns) {
      cell.column = 0;
      ++cell.row;
    }
  }
}

// A vector of zeros. Page faults are most of the cost of a large one, and all cores share them.
template <typename T>
std::vector<T> LargeVector(size_t size) {
  std::vector<T> vector;
  vector.reserve(size);
  Prefault(vector.data(), size * sizeof(T));
  vector.resize(size);
  return vector;
}

}  // namespace powderd
