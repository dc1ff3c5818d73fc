// The fixed limits of the network layer. RpcOptions and EngineOptions have the others.
#pragma once

#include <cstddef>

namespace powderd::server {

inline constexpr size_t kMaxBatchChunks = 1 << 20;
// What a client may send on a call before the daemon reads it.
inline constexpr size_t kCallWindowBytes = 8 << 20;
// After so long a silence the daemon pings a client, and waits as long again for the answer.
inline constexpr int kKeepaliveMs = 300'000;
inline constexpr size_t kMaxHealthRequestBytes = 1024;
inline constexpr size_t kMaxViewers = 64;
inline constexpr size_t kMaxRegistrations = 64;
// Each call but Integrate and health takes one.
inline constexpr int kMaxCallThreads = 512;
// Beside the most Integrate calls. A client's gRPC holds further ones back until one has ended.
inline constexpr size_t kMaxOtherCallsOfAConnection = 256;
// For all registrations in progress together. It grows with the limits on a geometry, so that the
// largest one fits.
inline constexpr size_t kMaxUploadBytes = size_t{4} << 30;

// Where tokens are required: connections that have shown none, and what each may bring. The bytes
// cover a TLS handshake, and the TLS record that holds a call's headers.
inline constexpr size_t kMaxStrangers = 128;
inline constexpr size_t kMaxStrangerBytes = 64 << 10;
inline constexpr size_t kMaxStrangerCalls = 8;

}  // namespace powderd::server
