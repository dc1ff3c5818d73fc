// When the bytes of a batch stop counting as in flight.
#include "client/cpp/stream/reorder_buffer.h"

#include <gtest/gtest.h>

#include <memory>
#include <vector>

namespace powderd::client::internal {
namespace {

// Four batches of two frames fill it. Of the 100 bytes of each, 90 are its chunks.
class ReorderBufferTest : public ::testing::Test {
 protected:
  ReorderBufferTest() {
    while (buffer_.Fits(100)) {
      Batch& batch = *batches_.emplace_back(std::make_shared<Batch>());
      batch.frames.resize(2);
      batch.cost = 100;
      batch.chunk_cost = 90;
      buffer_.Charge(batch.cost);
      buffer_.Append(batches_.back());
    }
  }

  void Answer(size_t index, size_t frames = 2) {
    Batch& batch = *batches_.at(index);
    buffer_.Store(batch, {{.rows = std::vector<Row>(frames), .errors = {}, .patterns = {}}});
    batch.answered += frames;
    if (batch.answered == batch.frames.size()) buffer_.Answered(batch);
  }

  // 1000 once nothing is in flight, since any one frame fits then.
  size_t Room() const {
    size_t room = 0;
    while (room < 1000 && buffer_.Fits(room + 1)) ++room;
    return room;
  }

  ReorderBuffer buffer_{400};
  std::vector<std::shared_ptr<Batch>> batches_;
};

TEST_F(ReorderBufferTest, ChunksThatWaitForAnEarlierAnswerAreFreedAtOnceAndOnlyOnce) {
  Answer(1);
  Answer(3);
  EXPECT_EQ(Room(), 180U);
  Answer(0);
  Answer(2);
  for (const size_t room : {280, 290, 390, 1000}) {
    ASSERT_TRUE(buffer_.Pop());
    ASSERT_TRUE(buffer_.Release());
    EXPECT_EQ(Room(), room);
  }
}

TEST_F(ReorderBufferTest, NothingIsFreedWhileTheHandlerIsBehind) {
  Answer(0, /*frames=*/1);
  Answer(1);
  ASSERT_TRUE(buffer_.Pop());
  Answer(2);
  Answer(0, /*frames=*/1);
  EXPECT_FALSE(buffer_.Release());
  EXPECT_EQ(Room(), 0U);
}

}  // namespace
}  // namespace powderd::client::internal
