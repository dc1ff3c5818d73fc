// The streams of one integration. A source needs another whenever its pixel type or mask changes.
#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/stream/merger.h"
#include "powderd/client.h"

namespace powderd::job {

// The handler gets the rows of all streams in turn, and a merged group may span several. For one
// thread.
class Feeder {
 public:
  // `on_open` learns of each stream that has opened.
  Feeder(client::Client client, client::ResultHandler handler, client::NodeHandler on_node,
         std::function<void()> on_open)
      : client_(std::move(client)),
        handler_(std::move(handler)),
        on_node_(std::move(on_node)),
        on_open_(std::move(on_open)) {}

  // Waits for the answers of the last stream, and opens the next, which lives until the next call.
  // If the last has the same pixel type and invalid pixels, it goes on instead. All have the same
  // geometries, outputs and `merge`.
  absl::StatusOr<client::Stream*> Open(client::StreamOptions options);
  // Fails if the stream has, for a source that has nothing to send.
  absl::Status Check() { return stream_ ? stream_->SendMany({}) : absl::OkStatus(); }
  // Waits for all answers.
  absl::Status Finish();

  // For a source that makes the rows itself, of streams that it keeps. Any thread may open one.
  const client::Client& client() const { return client_; }
  absl::StatusOr<client::Stream> OpenApart(client::StreamOptions options,
                                           client::ResultHandler handler) const;
  absl::Status Hand(client::Results results) const;

 private:
  const client::Client client_;
  const client::ResultHandler handler_;
  const client::NodeHandler on_node_;
  const std::function<void()> on_open_;
  client::StreamOptions last_;
  client::StreamOptions merged_;
  std::vector<client::Geometry> geometries_;
  std::optional<client::internal::Merger> merger_;  // Of those two.
  std::optional<client::Stream> stream_;
};

}  // namespace powderd::job
