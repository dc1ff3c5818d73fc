// The bounds that only a long outage reaches.
#include "client/bridge/backlog.h"

#include <gtest/gtest.h>

#include <memory>
#include <variant>

namespace powderd::bridge {
namespace {

constexpr uint64_t kMiB = 1 << 20;

class BacklogTest : public testing::Test {
 protected:
  void PushFrame(uint64_t number) {
    backlog_.Push({.message = dectris::Frame{.number = number}, .parts = owner_}, kMiB);
  }
  Arrival Pop() { return backlog_.Pop({}).value(); }

  const std::shared_ptr<Parts> owner_ = std::make_shared<Parts>();
  Metrics metrics_;
  Backlog backlog_{
      Overload::kDrop, {.buffer = 1, .starts = 512 * kMiB, .notes = 64 * kMiB}, metrics_};
};

TEST_F(BacklogTest, RemembersMoreDroppedFramesThanItHasEntries) {
  constexpr uint64_t kFrames = 140'000;
  constexpr uint64_t kAbsent = 100'000;
  for (uint64_t number = 0; number <= kFrames; ++number) {
    if (number != kAbsent) PushFrame(number);
  }
  backlog_.Push({.message = dectris::End{}}, 0);
  EXPECT_EQ(owner_.use_count(), 2);
  EXPECT_EQ(metrics_.dropped.Value(), kFrames - 1);
  for (uint64_t number = 0; number <= kFrames; number += number + 1 == kAbsent ? 2 : 1) {
    const Arrival next = Pop();
    ASSERT_EQ(std::get<dectris::Frame>(next.message).number, number);
    ASSERT_EQ(next.dropped, number > 0);
  }
  EXPECT_TRUE(std::holds_alternative<dectris::End>(Pop().message));
}

TEST_F(BacklogTest, KeepsAStartWithoutItsMaskOnceMasksHaveNoRoom) {
  PushFrame(0);
  for (int i = 0; i < 3; ++i) {
    backlog_.Push({.message = dectris::Start{.masks = {dectris::Array{}}}, .parts = owner_},
                  200 * kMiB);
  }
  Pop();
  for (const bool dropped : {false, false, true}) {
    const Arrival next = Pop();
    EXPECT_EQ(next.dropped, dropped);
    EXPECT_EQ(std::get<dectris::Start>(next.message).masks.empty(), dropped);
    EXPECT_EQ(next.parts == nullptr, dropped);
  }
}

}  // namespace
}  // namespace powderd::bridge
