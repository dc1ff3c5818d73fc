#include "client/job/feeder.h"

#include <tuple>

#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

bool SameRule(const client::StreamOptions& a, const client::StreamOptions& b) {
  const auto values = [](const client::StreamOptions& of) {
    return std::tie(of.pixel_type, of.dummy, of.no_dummy, of.min_valid, of.max_valid,
                    of.invalid_values);
  };
  return values(a) == values(b) &&
         (a.mask && b.mask ? a.mask->pixels == b.mask->pixels : !a.mask && !b.mask);
}

}  // namespace

absl::StatusOr<client::Stream*> Feeder::Open(client::StreamOptions options) {
  if (stream_ && SameRule(options, last_)) return &*stream_;
  if (stream_) POWDERD_RETURN_IF_ERROR(stream_->Finish());
  stream_.reset();
  const bool first_merged = options.merge > 1 && !merger_;
  if (first_merged) merged_ = options;
  if (options.merge > 1) options = client::internal::Merger::SingleFrames(std::move(options));
  options.on_node = on_node_;
  POWDERD_ASSIGN_OR_RETURN(stream_, client_.OpenStream(options, [this](client::Results results) {
    return Hand(merger_ ? merger_->Add(results) : std::move(results));
  }));
  if (first_merged) merger_.emplace(merged_, geometries_ = stream_->geometries());
  last_ = std::move(options);
  on_open_();
  return &*stream_;
}

absl::StatusOr<client::Stream> Feeder::OpenApart(client::StreamOptions options,
                                                 client::ResultHandler handler) const {
  options.on_node = on_node_;
  absl::StatusOr<client::Stream> stream = client_.OpenStream(options, std::move(handler));
  if (stream.ok()) on_open_();
  return stream;
}

absl::Status Feeder::Finish() {
  if (stream_) POWDERD_RETURN_IF_ERROR(stream_->Finish());
  return merger_ ? Hand(merger_->Flush()) : absl::OkStatus();
}

absl::Status Feeder::Hand(client::Results results) const {
  return results.rows.empty() ? absl::OkStatus() : handler_(std::move(results));
}

}  // namespace powderd::job
