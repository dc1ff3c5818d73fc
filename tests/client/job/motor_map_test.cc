#include "client/job/motor_map.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace powderd::job {
namespace {

using formats::FrameValues;
using formats::MapShape;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pointwise;

FrameValues Motor(const std::string& name, size_t count, const std::function<double(size_t)>& at,
                  const std::string& units = "mm") {
  FrameValues motor{.field = {.name = name, .units = units}};
  for (size_t i = 0; i < count; ++i) motor.values.push_back(at(i));
  return motor;
}

// y and x, for the first `count` points of a mesh.
std::vector<FrameValues> Mesh(size_t count, size_t columns, bool snake) {
  const auto row = [=](size_t i) { return i / columns; };
  const auto column = [=](size_t i) {
    return snake && row(i) % 2 == 1 ? columns - 1 - i % columns : i % columns;
  };
  return {Motor("y", count, [&](size_t i) { return 0.2 * row(i); }),
          Motor("x", count, [&](size_t i) { return 0.1 * column(i); })};
}

Options Named() {
  Options options;
  options.map_motors = {"y", "x"};
  options.map.emplace();
  return options;
}

Options Counted(uint64_t rows, uint64_t columns, bool snake = false) {
  Options options;
  options.map = {rows, columns, snake};
  return options;
}

struct Found {
  std::string text;  // The map, or the refusal.
  MapShape map{};
  std::vector<std::string> remarks{};
};

std::string Text(uint64_t rows, uint64_t columns, bool snake) {
  return absl::StrCat(rows, " x ", columns, snake ? " snake" : "");
}

Found Find(const Options& options, const std::vector<FrameValues>& motors) {
  Found found{"none"};
  const auto map = FindMap(options, motors[0].values.size(), motors, found.remarks);
  if (!map.ok()) {
    EXPECT_TRUE(IsUsageError(map.status()));
    found.text = std::string(map.status().message());
  } else if (map->has_value()) {
    found.map = **map;
    found.text = Text(found.map.rows, found.map.columns, found.map.snake);
    for (const formats::MapAxis& axis : found.map.axes) found.text += " " + axis.name;
  }
  return found;
}

class Draw {
 public:
  explicit Draw(uint32_t seed) : engine_(seed) {}

  double Between(double low, double high) { return low + (high - low) * engine_() / 0x1p32; }
  size_t Count(size_t low, size_t high) { return low + engine_() % (high - low + 1); }
  bool Toss() { return Count(0, 1) == 1; }
  // Its steps are from 1 to 3 long.
  std::vector<double> Axis(size_t count) {
    std::vector<double> axis = {Between(-1000, 1000)};
    const double direction = Toss() ? 1 : -1;
    const double longest = Toss() ? 1 : 3;
    while (axis.size() < count) axis.push_back(axis.back() + direction * Between(1, longest));
    return axis;
  }
  // What a beamline records beside the motors of a mesh.
  std::vector<FrameValues> Bystanders(size_t count, size_t columns) {
    const size_t file = Count(2, 12);
    const double overhead = Between(0, 100);
    double walk = 0;
    const auto lines = [=](size_t i) { return std::floor(1.0 * i / columns); };
    return {Motor("noise", count, [&](size_t) { return Between(0, 1); }),
            Motor("walk", count, [&](size_t) { return walk += Between(-1, 1); }),
            Motor("ramp", count, [&](size_t i) { return i + Between(-0.7, 0.7); }),
            Motor("clock", count, [&](size_t i) { return 0.1 * i + overhead * lines(i); }),
            Motor(
                "point", count, [](size_t i) { return i; }, ""),
            Motor(
                "file", count, [&](size_t i) { return i / file; }, ""),
            Motor("in_file", count, [&](size_t i) { return 1 + i % file; }, "")};
  }

 private:
  std::mt19937 engine_;
};

struct RandomMesh {
  RandomMesh(Draw& draw, size_t fewest)
      : ys(draw.Axis(draw.Count(fewest, 12))),
        xs(draw.Axis(draw.Count(fewest, 40))),
        snake(draw.Toss()) {
    const double jitter = draw.Between(0, 0.1);
    const double lag = snake ? draw.Between(-0.3, 0.3) * std::min<size_t>(xs.size() / 2, 5) : 0;
    motors = Mesh(count(), xs.size(), snake);
    for (size_t i = 0; i < count(); ++i) {
      double& y = motors[0].values[i];
      double& x = motors[1].values[i];
      y = ys[std::lround(y / 0.2)] + draw.Between(-jitter, jitter);
      x = xs[std::lround(x / 0.1)] + draw.Between(-jitter, jitter);
      x += i / xs.size() % 2 == 1 ? lag : -lag;
    }
    if (ys.size() % 2 == 1) {
      for (double& x : xs) x -= lag / ys.size();
    }
    for (size_t lost = 0; std::min(xs.size(), ys.size()) > 3 && lost < 2; ++lost) {
      motors[draw.Count(0, 1)].values[draw.Count(0, count() - 1)] = NAN;
    }
  }

  size_t count() const { return xs.size() * ys.size(); }
  std::string text() const { return Text(ys.size(), xs.size(), snake) + " y x"; }

  std::vector<double> ys;
  std::vector<double> xs;
  bool snake;
  std::vector<FrameValues> motors;
};

TEST(MotorMap, NamedMotorsGiveTheirGridInEitherOrder) {
  for (uint32_t seed = 0; seed < 1500; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    RandomMesh mesh(draw, 2);
    if (draw.Toss()) std::swap(mesh.motors[0], mesh.motors[1]);
    const Found found = Find(Named(), mesh.motors);
    ASSERT_EQ(found.text, mesh.text());
    EXPECT_THAT(found.map.axes[0].positions, Pointwise(DoubleNear(0.1), mesh.ys));
    EXPECT_THAT(found.map.axes[1].positions, Pointwise(DoubleNear(0.15), mesh.xs));
  }
}

TEST(MotorMap, CountsAreHeldToTheMotorsAmongBystanders) {
  for (uint32_t seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    const RandomMesh mesh(draw, 4);
    const size_t rows = mesh.ys.size();
    const size_t columns = mesh.xs.size();
    std::vector<FrameValues> motors = draw.Bystanders(mesh.count(), columns);
    motors.insert(motors.end(), mesh.motors.begin(), mesh.motors.end());
    const Found found = Find(Counted(rows, columns), motors);
    ASSERT_EQ(found.text, mesh.text());
    EXPECT_EQ(found.remarks.size(), mesh.snake ? 1 : 0);
    EXPECT_THAT(
        Find(Counted(1, mesh.count()), motors).text,
        EndsWith(absl::StrCat("give --map ", rows, " ", columns, mesh.snake ? " --snake" : "")));
  }
}

TEST(MotorMap, BystandersAloneRefuseNoMap) {
  for (uint32_t seed = 0; seed < 3000; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    const size_t rows = draw.Count(1, 6);
    const size_t columns = draw.Count(2, 9);
    const bool snake = draw.Toss();
    const std::vector<FrameValues> motors = draw.Bystanders(rows * columns, columns);
    ASSERT_EQ(Find(Counted(rows, columns, snake), motors).text, Text(rows, columns, snake));
  }
}

TEST(MotorMap, AnAbortedScanIsToldItsFrames) {
  for (uint32_t seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    RandomMesh mesh(draw, 3);
    const size_t whole = mesh.count() - mesh.xs.size();
    const size_t count = whole + draw.Count(2, mesh.xs.size() - 1);
    for (FrameValues& motor : mesh.motors) motor.values.resize(count);
    ASSERT_THAT(Find(Named(), mesh.motors).text, EndsWith(absl::StrCat("give --frames 0:", whole)));
  }
  Options options = Counted(2, 9);
  options.stream.merge = 2;
  options.scan.frames = {.start = -200, .step = 3};
  EXPECT_THAT(Find(options, Mesh(18, 5, true)).text,
              EndsWith("the last has only 3; give --map 3 5 --snake --frames=-200:-110:3"));
  EXPECT_THAT(Find(Named(), Mesh(6, 5, true)).text, EndsWith("give --frames 0:5"));
}

TEST(MotorMap, ExactPositionsStayExact) {
  const Found found = Find(Named(), Mesh(9, 3, true));
  EXPECT_THAT(found.map.axes[0].positions, ElementsAre(0, 0.2, 0.4));
  EXPECT_THAT(found.map.axes[1].positions, ElementsAre(0, 0.1, 0.2));
  EXPECT_EQ(found.map.axes[1].units, "mm");
}

TEST(MotorMap, ALineWithNoPositionsLiesBetweenItsNeighbours) {
  std::vector<FrameValues> motors = Mesh(20, 5, true);
  for (FrameValues& motor : motors) std::fill_n(motor.values.begin() + 10, 5, NAN);
  const Found found = Find(Named(), motors);
  ASSERT_EQ(found.text, "4 x 5 snake y x");
  EXPECT_NEAR(found.map.axes[0].positions[2], 0.4, 1e-12);
}

TEST(MotorMap, OneLineIsOneRow) {
  for (uint32_t seed = 0; seed < 300; ++seed) {
    Draw draw(seed);
    const size_t count = draw.Count(3, 50);
    const std::vector<double> xs = draw.Axis(count);
    const double jitter = draw.Toss() ? 0.1 : 0;
    const Found found =
        Find(Named(), {Motor("x", count, [&](size_t i) { return xs[i]; }),
                       Motor("y", count, [&](size_t) { return 7 + draw.Between(0, jitter); })});
    ASSERT_EQ(found.text, Text(1, count, false) + " y x") << seed;
    EXPECT_EQ(found.map.axes[1].positions, xs);
  }
}

TEST(MotorMap, OtherPathsAreRefused) {
  const auto refusal = [](const std::function<double(size_t)>& y,
                          const std::function<double(size_t)>& x) {
    return Find(Named(), {Motor("y", 60, y), Motor("x", 60, x)}).text;
  };
  const auto no_grid = HasSubstr("the 60 points are not the rows of a grid");
  EXPECT_THAT(refusal([](size_t i) { return i * std::sin(0.6 * i); },
                      [](size_t i) { return i * std::cos(0.6 * i); }),
              no_grid);
  EXPECT_THAT(refusal([](size_t i) { return i; }, [](size_t i) { return i; }), no_grid);
  // Two frames at each point, a point left out, and two layers.
  EXPECT_THAT(refusal([](size_t i) { return i / 10; }, [](size_t i) { return i / 2 % 5; }),
              no_grid);
  const auto skipping = [](size_t i) { return i < 23 ? i : i + 1; };
  EXPECT_THAT(refusal([&](size_t i) { return skipping(i) / 10; },
                      [&](size_t i) { return skipping(i) % 10; }),
              no_grid);
  EXPECT_THAT(refusal([](size_t i) { return i / 5 % 6; }, [](size_t i) { return i % 5; }), no_grid);

  std::vector<FrameValues> motors = Mesh(4, 2, false);
  motors[1].field.texts = {"in", "out"};
  EXPECT_THAT(Find(Named(), motors).text, HasSubstr("x is text"));
}

TEST(MotorMap, SnakeMustNotContradictTheMotors) {
  EXPECT_THAT(Find(Counted(4, 5, true), Mesh(20, 5, false)).text, EndsWith("give --map 4 5 alone"));
  EXPECT_THAT(Find(Counted(4, 5, true), Mesh(20, 5, true)).remarks, IsEmpty());
  // A counter knows nothing of the direction.
  const std::vector<FrameValues> motors = {Mesh(20, 5, true)[0],
                                           Motor("n", 20, [](size_t i) { return i % 5; }, "")};
  EXPECT_EQ(Find(Counted(4, 5, true), motors).text, "4 x 5 snake y n");
}

TEST(MotorMap, GridsThatDisagreeLeaveTheMapAlone) {
  std::vector<FrameValues> motors = Mesh(24, 4, false);
  for (FrameValues& motor : Mesh(24, 6, false)) {
    motor.field.name += "2";
    motors.push_back(motor);
  }
  EXPECT_EQ(Find(Counted(3, 8), motors).text, "3 x 8");
  EXPECT_THAT(Find({}, motors).remarks, IsEmpty());
}

TEST(MotorMap, LayersMayLieSideBySide) {
  const std::vector<FrameValues> motors = {Motor("z", 60, [](size_t i) { return i / 20; }),
                                           Motor("y", 60, [](size_t i) { return i / 5 % 4; }),
                                           Motor("x", 60, [](size_t i) { return i % 5; }),
                                           Motor("clock", 60, [](size_t i) { return i / 2; }, "s")};
  EXPECT_EQ(Find(Counted(3, 20), motors).text, "3 x 20");
  EXPECT_EQ(Find(Counted(12, 5), motors).text, "12 x 5");
}

TEST(MotorMap, AMeshWithoutAMapGetsANote) {
  const Found found = Find({}, Mesh(20, 5, false));
  EXPECT_EQ(found.text, "none");
  EXPECT_THAT(found.remarks, ElementsAre(HasSubstr("4 rows of 5 points; --map y x stores")));
  EXPECT_THAT(Find({}, Mesh(5, 5, false)).remarks, IsEmpty());
}

TEST(MotorMap, GroupsAreCounted) {
  Options options = Counted(2, 3);
  options.group_by = {"x"};
  EXPECT_THAT(Find(options, Mesh(5, 5, false)).text, HasSubstr("6 points, but --group-by makes 5"));
  EXPECT_EQ(Find(options, Mesh(6, 6, false)).text, "2 x 3");
}

}  // namespace
}  // namespace powderd::job
