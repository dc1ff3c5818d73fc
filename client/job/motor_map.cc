#include "client/job/motor_map.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "client/job/row_values.h"

namespace powderd::job {
namespace {

using formats::FrameValues;
using formats::MapShape;
using Values = std::span<const double>;

constexpr size_t kPointsForEachStray = 100;
constexpr size_t kLinesTriedFirst = 16;
// For motors that nobody has named: the most scatter, in steps, which a steady drift exceeds; and
// how likely noise may be to lie so close to a grid.
constexpr double kMostScatter = 0.2;
constexpr double kChance = 1e-6;
// With a counter for the columns, the slow motor is the only witness.
constexpr double kMostLoneScatter = 0.02;

enum class Role : uint8_t { kRows, kColumns, kSnakeColumns };

// One motor, taken for one axis of a grid.
struct Fit {
  std::vector<double> positions{};
  size_t strays = 0;   // The points that are half a step or more from their positions.
  double scatter = 0;  // Of the others, in steps.
  bool clear = false;  // That is too little for chance or drift.
};

// Fills in the unknown positions linearly. False unless there are two, and all rise or all fall.
bool CompleteAxis(std::vector<double>& positions) {
  std::vector<size_t> known;
  for (size_t i = 0; i < positions.size(); ++i) {
    if (std::isfinite(positions[i])) known.push_back(i);
  }
  if (known.size() < 2) return false;
  const double direction = positions[known.back()] - positions[known.front()];
  for (size_t k = 1; k < known.size(); ++k) {
    const size_t from = known[k - 1];
    const double step = (positions[known[k]] - positions[from]) / (known[k] - from);
    if (!(step * direction > 0)) return false;
    const size_t end = k + 1 < known.size() ? known[k] : positions.size();
    for (size_t i = k > 1 ? from : 0; i < end; ++i) {
      if (std::isfinite(positions[i])) continue;
      positions[i] = positions[from] + step * (static_cast<double>(i) - static_cast<double>(from));
    }
  }
  return true;
}

// Calls visit(value, its place on the axis, whether its line ran backwards) for each known value.
template <typename Visit>
void VisitPoints(Values values, size_t columns, Role role, Visit visit) {
  for (size_t line = 0, start = 0; start < values.size(); ++line, start += columns) {
    const bool back = role == Role::kSnakeColumns && line % 2 == 1;
    for (size_t i = 0; i < columns && start + i < values.size(); ++i) {
      const size_t column = back ? columns - 1 - i : i;
      const double value = values[start + i];
      if (std::isfinite(value)) visit(value, role == Role::kRows ? line : column, back);
    }
  }
}

// How far backlash, or the lag of a fly scan, shifts the lines that ran backwards.
double SnakeOffset(Values values, size_t columns) {
  std::vector<Mean> means(2 * columns);
  VisitPoints(values, columns, Role::kSnakeColumns, [&](double value, size_t at, bool back) {
    means[back ? columns + at : at].Add(value);
  });
  Mean offset;
  for (size_t i = 0; i < columns; ++i) offset.Add(means[columns + i].value() - means[i].value());
  return std::isfinite(offset.value()) ? offset.value() : 0;
}

// The last line may be short. Empty if the values make no axis, or if more than `most_strays` do
// not keep to it.
std::optional<Fit> FitAxis(Values values, size_t columns, Role role, size_t most_strays) {
  const size_t lines = (values.size() + columns - 1) / columns;
  const double offset = role == Role::kSnakeColumns ? SnakeOffset(values, columns) : 0;
  std::vector<Mean> means(role == Role::kRows ? lines : columns);
  size_t known = 0;
  VisitPoints(values, columns, role, [&](double value, size_t at, bool back) {
    means[at].Add(back ? value - offset : value);
    ++known;
  });
  Fit fit;
  std::vector<double>& positions = fit.positions;
  for (const Mean& mean : means) positions.push_back(mean.value());
  if (2 * known < values.size() || !CompleteAxis(positions)) return std::nullopt;
  const double travel = positions.back() - positions.front();
  if (std::abs(offset) >= std::abs(travel)) return std::nullopt;

  double squares = 0;
  VisitPoints(values, columns, role, [&](double value, size_t at, bool back) {
    const double miss = (back ? value - offset : value) - positions[at];
    const bool onwards = at == 0 || (at + 1 < positions.size() && miss * travel > 0);
    const double steps = std::abs(miss / (positions[onwards ? at + 1 : at - 1] - positions[at]));
    if (steps < 0.5) {
      squares += steps * steps;
    } else {
      ++fit.strays;
    }
  });
  if (fit.strays > most_strays) return std::nullopt;
  const double freedom = static_cast<double>(known) - static_cast<double>(positions.size()) -
                         (role == Role::kSnakeColumns ? 1 : 0);
  if (freedom > 0) {
    fit.scatter = std::sqrt(squares / freedom);
    fit.clear = fit.scatter <= std::min(kMostScatter, std::pow(kChance, 1 / freedom));
  }
  const size_t lines_back = lines / 2;
  for (double& position : positions) position += offset * lines_back / lines;
  return fit;
}

// How long the lines may be, by where the motor first turns back from the far end of its travel.
std::set<size_t> LineLengths(Values values) {
  const auto first = std::ranges::find_if(values, [](double v) { return std::isfinite(v); });
  if (first == values.end()) return {};
  double near = *first;
  double far = *first;
  for (const double value : values) {
    near = std::fmin(near, value);
    far = std::fmax(far, value);
  }
  if (far - *first < *first - near) std::swap(near, far);
  size_t turn = 0;
  double furthest = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double along = (values[i] - near) / (far - near);
    if (along > furthest) std::tie(turn, furthest) = std::pair(i, along);
    if (furthest > 0.6 && along < furthest - 0.25) break;
  }
  // Jitter and unknown values blur the turn, or hide the first one.
  std::set<size_t> lengths = {turn - 2, turn - 1, turn,     turn + 1,
                              turn + 2, turn + 3, turn / 2, turn / 2 + 1};
  std::erase_if(lengths, [&](size_t length) { return length < 2 || length >= values.size(); });
  return lengths;
}

// The differences between successive known values.
std::vector<double> Steps(Values values) {
  std::vector<double> steps;
  double last = NAN;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    if (std::isfinite(last)) steps.push_back(value - last);
    last = value;
  }
  return steps;
}

// It never turns back, and does not wait for the end of a line.
bool IsClock(Values values, size_t lines) {
  const std::vector<double> steps = Steps(values);
  const size_t rises = std::ranges::count_if(steps, [](double step) { return step > 0; });
  const size_t falls = std::ranges::count_if(steps, [](double step) { return step < 0; });
  return (rises == 0 || falls == 0) && rises + falls >= lines;
}

formats::MapAxis AxisOf(const FrameValues& motor, std::vector<double> positions) {
  return {motor.field.name, motor.field.units, std::move(positions)};
}

// Pairs fast motors with slow ones. It fits each motor once for each length of a line that is in
// question, and those are few.
class GridFinder {
 public:
  // `motors` have numbers, two or more each.
  GridFinder(std::vector<const FrameValues*> motors, bool named)
      : motors_(std::move(motors)), named_(named) {}

  // The best grid that has `fast` for its columns. Its last row may be short.
  std::optional<MapShape> GridOf(const FrameValues& fast) {
    const bool doubtful = !named_ && IsCounter(fast);
    std::optional<MapShape> best;
    std::pair<size_t, bool> least_faults;
    for (const size_t columns : LineLengths(fast.values)) {
      for (const Role role : {Role::kColumns, Role::kSnakeColumns}) {
        const std::optional<Fit> fit = FitMotor(fast.values, columns, role);
        const Slow* slow = fit ? SlowMotor(columns) : nullptr;
        if (slow == nullptr) continue;
        const bool only_count = slow->counter && !(fast.field.asked && slow->motor->field.asked);
        if (doubtful && (only_count || slow->fit.scatter > kMostLoneScatter)) continue;
        const std::pair faults(fit->strays + slow->fit.strays, fast.values.size() % columns != 0);
        if (best && faults >= least_faults) continue;
        least_faults = faults;
        best = {slow->fit.positions.size(),
                columns,
                role == Role::kSnakeColumns,
                {AxisOf(*slow->motor, slow->fit.positions), AxisOf(fast, fit->positions)}};
      }
    }
    return best;
  }

 private:
  struct Slow {
    const FrameValues* motor = nullptr;
    Fit fit{};
    bool counter = false;

    std::pair<bool, double> rank() const { return {counter, fit.scatter}; }
  };

  std::optional<Fit> FitMotor(Values values, size_t columns, Role role) const {
    if (!named_ && values.size() < 2 * columns) return std::nullopt;
    // Most motors are none of the grid's, which their first lines show.
    if (const size_t few = kLinesTriedFirst * columns; !named_ && few < values.size()) {
      if (!FitAxis(values.first(few), columns, role, few / 4)) return std::nullopt;
    }
    std::optional<Fit> fit = FitAxis(values, columns, role, values.size() / kPointsForEachStray);
    return fit && (named_ || fit->clear) ? fit : std::nullopt;
  }

  // The one that stands stillest within each line. A counter is the last resort.
  const Slow* SlowMotor(size_t columns) {
    const auto [found, is_new] = slow_.try_emplace(columns);
    Slow& slow = found->second;
    for (size_t i = 0; is_new && i < motors_.size(); ++i) {
      const FrameValues& motor = *motors_[i];
      std::optional<Fit> fit = FitMotor(motor.values, columns, Role::kRows);
      if (!fit || (!named_ && IsClock(motor.values, fit->positions.size()))) continue;
      Slow other{&motor, *std::move(fit), IsCounter(motor)};
      if (slow.motor == nullptr || other.rank() < slow.rank()) slow = std::move(other);
    }
    return slow.motor != nullptr ? &slow : nullptr;
  }

  const std::vector<const FrameValues*> motors_;
  const bool named_;
  std::map<size_t, Slow> slow_;  // By the length of a line.
};

}  // namespace

bool IsCounter(const FrameValues& motor) {
  const Values values = motor.values;
  const auto jumps = [&](double a, double b) {
    return std::isfinite(b - a) && b != a && b != a + 1 && b != values[0];
  };
  return motor.field.units.empty() && (values[0] == 0 || values[0] == 1) &&
         std::ranges::adjacent_find(values, jumps) == values.end();
}

std::optional<MapShape> FindLine(const FrameValues& still, const FrameValues& moving,
                                 uint64_t points) {
  std::vector<double> positions;
  Mean place;
  for (uint64_t i = 0; i < points; ++i) {
    positions.push_back(moving[i]);
    place.Add(still[i]);
  }
  if (!std::isfinite(place.value()) || (points > 1 && !CompleteAxis(positions)))
    return std::nullopt;
  double reach = 0;
  for (const double value : still.values) reach = std::fmax(reach, std::abs(value - place.value()));
  double path = 0;
  for (const double step : Steps(still.values)) path += std::abs(step);
  // In another unit, a small move may be a real one, unless it goes to and fro.
  const bool comparable = still.field.units == moving.field.units || path >= 3 * reach;
  const auto is_small = [reach](double step) { return std::abs(step) < 2 * reach; };
  if (!comparable || std::ranges::any_of(Steps(positions), is_small)) return std::nullopt;
  return MapShape{1, points, false, {AxisOf(still, {place.value()}), AxisOf(moving, positions)}};
}

std::optional<MapShape> FindGrid(std::span<const FrameValues> all, bool named) {
  std::vector<const FrameValues*> motors;
  for (const FrameValues& motor : all) {
    if (motor.field.texts.empty() && !motor.field.constant && motor.values.size() > 1) {
      motors.push_back(&motor);
    }
  }
  GridFinder finder(motors, named);
  std::optional<MapShape> agreed;
  // A counter runs the same way in each line, whatever the motors do, so they go first.
  for (const bool counters : {false, true}) {
    for (const FrameValues* motor : motors) {
      if (IsCounter(*motor) != counters) continue;
      std::optional<MapShape> grid = finder.GridOf(*motor);
      if (!grid) continue;
      if (!agreed) agreed = grid;
      if (grid->columns != agreed->columns || grid->snake != agreed->snake) return std::nullopt;
    }
    if (agreed) break;
  }
  return agreed;
}

}  // namespace powderd::job
