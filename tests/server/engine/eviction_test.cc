#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <future>
#include <string>
#include <vector>

#include "tests/server/fake_device.h"

namespace powderd::server {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

constexpr uint32_t kFirst = Rig::kBins;

EngineOptions RoomFor(uint64_t geometries) {
  EngineOptions options = Rig::Options();
  options.residency.max_bytes = geometries * FakeDevice::kGeometryBytes;
  return options;
}

// The geometries that are registered, by their bins.
std::vector<uint32_t> Resident(const Rig& rig) {
  std::vector<uint32_t> bins;
  for (const auto& one : rig.engine->registry().List()) bins.push_back(one->geometry().bins());
  return bins;
}

IntegrationOptions WithErrors() {
  IntegrationOptions options;
  options.error_model = ErrorModel::kPoisson;
  return options;
}

TEST(EvictionTest, LeastRecentlyUsedGoesFirst) {
  Rig rig({FakeTraits(1, 4), FakeTraits(1, 4)}, RoomFor(3));
  TestStream long_running = rig.Open();
  rig.Register(10);
  rig.Register(11);
  rig.Register(10);       // Registering again is a use,
  long_running.Cancel();  // and so is a stream, until its end.
  rig.Register(12);
  EXPECT_THAT(Resident(rig), UnorderedElementsAre(kFirst, 10, 12));
  rig.Register(13);
  EXPECT_THAT(Resident(rig), UnorderedElementsAre(kFirst, 12, 13));
  rig.Register(14);
  EXPECT_TRUE(absl::IsNotFound(rig.engine->Open({rig.name}, {}, [] {}).status()));
  EXPECT_EQ(rig.Register(kFirst), rig.name);
  EXPECT_EQ(rig.engine->Report().evictions, 4);
  EXPECT_EQ(rig.engine->Report().devices[1].geometry_bytes, 3 * FakeDevice::kGeometryBytes);
}

TEST(EvictionTest, GeometriesInUseStayAndCountEvenWhenDeleted) {
  Rig rig({FakeTraits(1, 4)}, RoomFor(1));
  Registry& registry = rig.engine->registry();
  TestStream stream = rig.Open();
  EXPECT_EQ(
      registry.Register(SmallGeometry(10)).status(),
      absl::ResourceExhaustedError("geometry memory is full: 2000 bytes are needed, 1000 of "
                                   "them by geometries in use, which passes the limit of 1000"));
  ASSERT_TRUE(registry.Delete(rig.name, Owner::Root()).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(registry.Register(SmallGeometry(10)).status()));
  stream->Submit(MakeRequest(0, 10));
  EXPECT_EQ(stream.TakeIds(10), Ids(0, 10));
  stream.Cancel();
  EXPECT_TRUE(Eventually([&] { return registry.Register(SmallGeometry(10)).ok(); }));
}

TEST(EvictionTest, GeometryThatCannotFitEvictsNothingAndReachesNoDevice) {
  Rig rig({FakeTraits(1, 4)}, RoomFor(2));
  rig.devices[0]->on_resident = [] { return absl::InternalError("it was uploaded"); };
  const absl::Status status = rig.engine->registry().Register(SmallGeometry(9, {20, 20})).status();
  EXPECT_THAT(status.ToString(), HasSubstr("RESOURCE_EXHAUSTED: geometry memory is full"));
  EXPECT_THAT(Resident(rig), ElementsAre(kFirst));
}

TEST(EvictionTest, NumberOfGeometriesIsBounded) {
  EngineOptions options = Rig::Options();
  options.residency.max_geometries = 2;
  Rig rig({FakeTraits(1, 4)}, options);
  for (uint32_t bins = 10; bins < 15; ++bins) rig.Register(bins);
  EXPECT_THAT(Resident(rig), UnorderedElementsAre(13, 14));
}

TEST(EvictionTest, NewGeometryIsSparedUntilItsStreamHasOpened) {
  EngineOptions options = RoomFor(2);
  options.residency.grace = std::chrono::hours(1);
  Rig rig({FakeTraits(1, 4)}, options);
  const std::string second = rig.Register(10);
  auto third = std::async(std::launch::async, [&] { return rig.Register(11); });
  EXPECT_EQ(third.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  TestStream(*rig.engine, {second}, {}).Cancel();
  third.get();
  EXPECT_THAT(Resident(rig), UnorderedElementsAre(kFirst, 11));
}

TEST(EvictionTest, NewGeometryThatNoStreamOpensIsNotSparedForEver) {
  EngineOptions options = RoomFor(1);
  options.residency.grace = std::chrono::milliseconds(30);
  Rig rig({FakeTraits(1, 4)}, options);
  rig.Register(10);
  EXPECT_THAT(Resident(rig), ElementsAre(10));
}

TEST(EvictionTest, TablesOfAStreamMakeRoomForThemselves) {
  Rig rig({FakeTraits(1, 4)}, RoomFor(2));
  rig.Register(10);
  const TestStream stream = rig.Open(WithErrors());
  EXPECT_THAT(Resident(rig), ElementsAre(kFirst));
}

TEST(EvictionTest, TablesThatDoNotFitAreRefusedAndFreed) {
  Rig rig({FakeTraits(1, 4)}, RoomFor(2));
  const TestStream other(*rig.engine, {rig.Register(10)}, {});
  EXPECT_TRUE(
      absl::IsResourceExhausted(rig.engine->Open({rig.name}, WithErrors(), [] {}).status()));
  EXPECT_EQ(rig.engine->Report().devices[0].geometry_bytes, FakeDevice::kGeometryBytes);
}

TEST(EvictionTest, FullDeviceEvictsNoMoreThanEachAllocationNeeds) {
  Rig rig({FakeTraits(1, 4)});
  for (uint32_t bins = 10; bins < 14; ++bins) rig.Register(bins);
  uint64_t evictions_needed = 1;
  const auto allocate = [&](auto...) {
    return rig.engine->registry().evictions() < evictions_needed
               ? absl::ResourceExhaustedError("out of memory")
               : absl::OkStatus();
  };
  FakeDevice& device = *rig.devices[0];
  device.on_resident = device.on_prepare = allocate;
  device.on_run = allocate;
  const std::string name = rig.Register(14);
  EXPECT_THAT(Resident(rig), UnorderedElementsAre(10, 11, 12, 13, 14));
  evictions_needed = 3;
  TestStream stream(*rig.engine, {name}, {});
  EXPECT_THAT(Resident(rig), UnorderedElementsAre(12, 13, 14));
  evictions_needed = 4;
  stream->Submit(MakeRequest(0, 4));
  EXPECT_EQ(stream.TakeIds(4), Ids(0, 4));
  EXPECT_THAT(Resident(rig), UnorderedElementsAre(13, 14));
}

TEST(EvictionTest, ClientsThatRegisterAgainAllGetThrough) {
  Rig rig({FakeTraits(2, 4)}, RoomFor(4));
  const auto work = [&](uint32_t client) {
    for (uint32_t done = 0; done < 30;) {
      const auto made = rig.engine->registry().Register(SmallGeometry(10 + client * 3 + done % 3));
      if (!made.ok()) continue;
      const auto lease = rig.engine->registry().Use(made->geometry->name());
      if (!lease.ok()) continue;
      TestStream stream(*rig.engine, {lease->geometry->name()}, {});
      stream->Submit(MakeRequest(0, 5));
      EXPECT_EQ(stream.TakeIds(5), Ids(0, 5));
      EXPECT_LE(Resident(rig).size(), 4);
      ++done;
    }
  };
  std::vector<std::future<void>> clients;
  for (uint32_t i = 0; i < 3; ++i) clients.push_back(std::async(std::launch::async, work, i));
  for (auto& client : clients) client.get();
  EXPECT_GE(rig.engine->Report().evictions, 5);
}

}  // namespace
}  // namespace powderd::server
