#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <limits>
#include <new>
#include <vector>

#include "tests/server/fake_device.h"

namespace powderd::server {
namespace {

uint64_t GeometryBytes(const Rig& rig) { return rig.engine->Report().devices[0].geometry_bytes; }

TEST(RegistryTest, ClientsThatRegisterTheSameShareOneBuild) {
  std::atomic<int> builds = 0;
  Rig rig({FakeTraits(1, 4)});
  FakeDevice& device = *rig.devices[0];
  device.on_resident = [&] {
    ++builds;
    return absl::OkStatus();
  };
  device.resident_gate.Close();
  std::vector<std::future<std::string>> names;
  for (int i = 0; i < 4; ++i) {
    names.push_back(std::async(std::launch::async, [&] { return rig.Register(7); }));
  }
  EXPECT_TRUE(Eventually([&] { return device.resident_gate.waiting() > 0; }));
  device.resident_gate.Open();
  for (auto& name : names) EXPECT_EQ(name.get(), rig.Register(7));
  EXPECT_EQ(builds, 1);
  EXPECT_EQ(rig.engine->registry().List().size(), 2);
}

TEST(RegistryTest, DifferentRequestsForOneGeometryShareIt) {
  Rig rig({FakeTraits(1, 4)});
  GeometryRequest request = SmallGeometry(Rig::kBins);
  request.mask = Image<uint8_t>{{2, 2}, {0, 0, 0, 0}};
  EXPECT_EQ(rig.engine->registry().Register(request)->geometry,
            *rig.engine->registry().Find(rig.name));
}

TEST(RegistryTest, BuildsAreBoundedAndStallNothingElse) {
  Rig rig({FakeTraits(1, 4)});
  Gate& gate = rig.devices[0]->resident_gate;
  gate.Close();
  std::vector<std::future<std::string>> names;
  for (uint32_t bins = 10; bins < 15; ++bins) {
    names.push_back(std::async(std::launch::async, [&, bins] { return rig.Register(bins); }));
  }
  EXPECT_TRUE(Eventually([&] { return gate.waiting() >= 2; }));

  EXPECT_EQ(rig.Register(Rig::kBins), rig.name);
  TestStream stream = rig.Open();
  stream->Submit(MakeRequest(0, 100));
  EXPECT_EQ(stream.TakeIds(100), Ids(0, 100));
  EXPECT_EQ(rig.engine->Report().geometries, 1);
  EXPECT_EQ(gate.waiting(), 2);
  gate.Open();
  names.clear();
  EXPECT_EQ(rig.engine->Report().geometries, 6);
}

TEST(RegistryTest, SlowPrepareStallsNoStreamWithOtherOptions) {
  Rig rig({FakeTraits(1, 4)});
  rig.Open();
  Gate& gate = rig.devices[0]->prepare_gate;
  gate.Close();
  const auto slow = std::async(std::launch::async, [&] {
    IntegrationOptions options;
    options.error_model = ErrorModel::kPoisson;
    rig.Open(options);
  });
  EXPECT_TRUE(Eventually([&] { return gate.waiting() == 1; }));
  TestStream stream = rig.Open();
  stream->Submit(MakeRequest(0, 10));
  EXPECT_EQ(stream.TakeIds(10), Ids(0, 10));
  gate.Open();
  slow.wait();
}

TEST(RegistryTest, IntegratorsAreSharedByTheBitsOfTheOptionsWhileInUse) {
  Rig rig({FakeTraits(1, 4)});
  const auto geometry = *rig.engine->registry().Find(rig.name);
  const auto prepare = [&](double empty) {
    IntegrationOptions options;
    options.empty = empty;
    return *geometry->Prepare(options);
  };
  const auto nan = prepare(std::numeric_limits<double>::quiet_NaN());
  const std::weak_ptr<const Integrator> unused = prepare(0.0)->front();
  EXPECT_NE(prepare(-0.0)->front(), unused.lock());
  for (int i = 1; i < 100; ++i) prepare(i);
  EXPECT_EQ(prepare(std::numeric_limits<double>::quiet_NaN())->front(), nan->front());
  EXPECT_TRUE(unused.expired());
}

TEST(RegistryTest, DeletedGeometryServesItsOpenStreamsAndIsThenFreed) {
  Rig rig({FakeTraits(1, 4)});
  TestStream stream = rig.Open();
  EXPECT_TRUE(rig.engine->registry().Delete(rig.name, Owner::Root()).ok());
  EXPECT_TRUE(absl::IsNotFound(rig.engine->registry().Delete(rig.name, Owner::Root())));
  EXPECT_TRUE(absl::IsNotFound(rig.engine->Open({rig.name}, {}, [] {}).status()));

  stream->Submit(MakeRequest(0, 10));
  EXPECT_EQ(stream.TakeIds(10), Ids(0, 10));
  EXPECT_EQ(GeometryBytes(rig), FakeDevice::kGeometryBytes);
  stream.Cancel();
  EXPECT_TRUE(Eventually([&] { return GeometryBytes(rig) == 0; }));

  EXPECT_EQ(rig.Register(Rig::kBins), rig.name);
  EXPECT_TRUE(rig.engine->registry().Find(rig.name).ok());
}

TEST(RegistryTest, OutOfMemoryOnOneDeviceLeavesNothingAndCanBeRetried) {
  Rig rig({FakeTraits(1, 4), FakeTraits(1, 4)});
  Registry& registry = rig.engine->registry();
  const Lease in_use = *registry.Use(rig.name);
  rig.devices[1]->on_resident = [] { return absl::ResourceExhaustedError("out of memory"); };
  EXPECT_EQ(registry.Register(SmallGeometry(7)).status(),
            absl::ResourceExhaustedError("cpu#2: out of memory"));
  rig.devices[1]->on_resident = []() -> absl::Status { throw std::bad_alloc(); };
  EXPECT_TRUE(absl::IsResourceExhausted(registry.Register(SmallGeometry(7)).status()));
  EXPECT_EQ(registry.List().size(), 1);
  rig.devices[1]->on_resident = [] { return absl::OkStatus(); };
  EXPECT_TRUE(registry.Register(SmallGeometry(7)).ok());

  rig.devices[1]->on_prepare = [] { return absl::ResourceExhaustedError("out of memory"); };
  EXPECT_TRUE(absl::IsResourceExhausted(rig.engine->Open({rig.name}, {}, [] {}).status()));
  rig.devices[1]->on_prepare = [] { return absl::OkStatus(); };
  TestStream stream = rig.Open();
  stream->Submit(MakeRequest(0, 10));
  EXPECT_EQ(stream.TakeIds(10), Ids(0, 10));
}

TEST(RegistryTest, DeviceThatIsLostOutsideABatchStopsTheEngineToo) {
  for (const bool in_prepare : {false, true}) {
    Rig rig({FakeTraits(1, 4)});
    TestStream stream = rig.Open();
    FakeDevice& device = *rig.devices[0];
    (in_prepare ? device.on_prepare : device.on_resident) = [] {
      return absl::InternalError("gone");
    };
    const absl::Status status = in_prepare
                                    ? rig.engine->Open({rig.Register(7)}, {}, [] {}).status()
                                    : rig.engine->registry().Register(SmallGeometry(7)).status();
    EXPECT_EQ(status, absl::UnavailableError("device cpu has failed: gone"));
    EXPECT_EQ(stream.WaitForEnd(), status);
  }
}

}  // namespace
}  // namespace powderd::server
