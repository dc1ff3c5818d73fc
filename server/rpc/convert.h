// Between the proto's messages and the engine's types.
#pragma once

#include <grpcpp/support/status.h>

#include <array>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/base/options.h"
#include "powderd/v1/integration.pb.h"
#include "server/engine/job.h"
#include "server/engine/messages.h"
#include "server/engine/registered_geometry.h"

namespace powderd::server {

// What `required_features` may name.
inline constexpr std::array kFeatures = {"bitshuffle_lz4",
                                         "raw",
                                         "bitshuffle_zstd",
                                         "bitshuffle",
                                         "bitshuffle_lz4_headerless",
                                         "lz4",
                                         "lz4_block",
                                         "multi_frame_chunks",
                                         "ring",
                                         "ring_results",
                                         "priority",
                                         "watch",
                                         "owners",
                                         "pixel_rule",
                                         "reductions",
                                         "axes"};

grpc::Status ToGrpc(const absl::Status& status);

// Fails with Unimplemented if `message`, at any depth, has a field or an enum value that is not in
// this daemon's proto.
absl::Status CheckAllKnown(const google::protobuf::Message& message);

absl::Status CheckFeatures(const google::protobuf::RepeatedPtrField<std::string>& required);

struct StreamSettings {
  std::vector<std::string> geometries;
  IntegrationOptions options;
  StreamLabel label;
};

// A client's name for a stream, cut to 200 bytes between two characters.
std::string StreamName(const std::string& given);

// Applies the defaults. Whether the options agree with each other is for the devices to say.
absl::StatusOr<StreamSettings> FromProto(const v1::OpenStream& open);

v1::Quantity ToProto(Quantity quantity);
v1::FrameStatus ToProto(FrameFault fault);

enum class AxisValues : bool { kLeaveOut, kInclude };
v1::Geometry ToProto(const RegisteredGeometry& registered, AxisValues axis_values);

}  // namespace powderd::server
