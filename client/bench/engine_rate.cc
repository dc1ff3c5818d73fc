#include "client/bench/engine_rate.h"

#include "absl/strings/str_cat.h"
#include "client/cpp/transport/channels.h"
#include "client/cpp/transport/convert.h"
#include "client/cpp/transport/result_decoder.h"
#include "kernels/base/status_macros.h"
#include "powderd/v1/benchmark.grpc.pb.h"

namespace powderd::bench {
namespace {

namespace internal = client::internal;

// Room for what a message holds besides its chunks.
constexpr uint64_t kMessageOverhead = 4096;
constexpr uint64_t kChunkOverhead = 64;
constexpr uint64_t kMaxResultBytes = uint64_t{256} << 20;

// As many of the workload's frames as fit in one call, and at least one.
v1::MeasureEngineRequest MakeRequest(const Trial& trial, const internal::ResultLayout& layout,
                                     uint64_t max_message_bytes) {
  v1::MeasureEngineRequest request;
  *request.mutable_open() = internal::ToProto(trial.options);
  uint64_t bytes = kMessageOverhead;
  uint64_t id = 0;
  for (const WorkloadFrame& frame : trial.workload->frames) {
    bytes += frame.chunk.bytes.size() + kChunkOverhead;
    const uint64_t result_bytes = (id + 1) * (layout.BytesPerFrame() + layout.ListBytesPerFrame());
    if (id > 0 && (bytes > max_message_bytes || result_bytes > kMaxResultBytes)) break;
    v1::Chunk& chunk = *request.mutable_batch()->add_chunks();
    chunk.set_frame_id(id++);
    chunk.set_encoding(internal::ToProto<v1::Encoding>(frame.frame.EncodingOrDefault()));
    chunk.set_block_bytes(frame.frame.block_bytes);
    chunk.set_frames_in_chunk(frame.frame.frames_in_chunk);
    chunk.set_index_in_chunk(frame.frame.index_in_chunk);
    chunk.set_data(frame.chunk.bytes.data(), frame.chunk.bytes.size());
  }
  return request;
}

absl::Status CheckAnswers(const v1::MeasureEngineResponse& response, uint64_t frames_sent,
                          const internal::ResultLayout& layout, const Trial& trial) {
  uint64_t answered = 0;
  for (const v1::ResultBatch& batch : response.results()) {
    POWDERD_ASSIGN_OR_RETURN(const auto checked, internal::CheckedResults::Of(batch, layout));
    const client::Results results = checked.Decode(0, batch.frame_ids_size());
    POWDERD_RETURN_IF_ERROR(CheckOrder(results, answered));
    POWDERD_RETURN_IF_ERROR(trial.checker->Check(results));
  }
  if (answered != frames_sent) {
    return absl::DataLossError(
        absl::StrCat(answered, " answers came for ", frames_sent, " frames"));
  }
  if (response.differing_frames() != 0 && trial.options.pixel_type != client::PixelType::kFloat32) {
    return absl::DataLossError(absl::StrCat("wrong answers: ", response.differing_frames(), " of ",
                                            response.frames(),
                                            " differ from the first answer to their frame"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<EngineRate> MeasureEngine(const internal::Channels& channels,
                                         const client::Limits& limits, const Trial& trial,
                                         double seconds) {
  internal::ResultLayout layout{.bins = trial.bins, .outputs = internal::Outputs(trial.options)};
  for (const client::Reduction& reduction : trial.options.reductions) {
    layout.lists.push_back(internal::ListLimits::Of(reduction, trial.shape));
  }
  v1::MeasureEngineRequest request = MakeRequest(trial, layout, limits.max_message_bytes);
  request.set_seconds(seconds);

  grpc::ClientContext context;
  v1::MeasureEngineResponse response;
  const auto stub = v1::BenchmarkService::NewStub(channels.at(0));
  POWDERD_RETURN_IF_ERROR(channels.ToStatus(stub->MeasureEngine(&context, request, &response)));
  POWDERD_RETURN_IF_ERROR(CheckAnswers(response, request.batch().chunks_size(), layout, trial));

  EngineRate rate;
  if (response.has_link_bytes_per_second()) {
    rate.link_bytes_per_second = response.link_bytes_per_second();
  }
  if (response.has_download_bytes_per_second()) {
    rate.download_bytes_per_second = response.download_bytes_per_second();
  }
  if (response.seconds() > 0) {
    rate.frames_per_second = static_cast<double>(response.frames()) / response.seconds();
  }
  return rate;
}

}  // namespace powderd::bench
