// Puts the messages of a RegisterGeometry call together.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/geometry/build_geometry.h"
#include "powderd/v1/service.pb.h"
#include "server/engine/registry.h"

namespace powderd::server {

// Checks the form of the upload; BuildGeometry checks its content. Memory is taken as the bytes
// arrive, not when they are announced. Used by one thread, and of no more use after an error.
class GeometryUpload {
 public:
  // Idle geometries of `registry` give way to the arrays.
  GeometryUpload(const GeometryLimits& limits, Registry& registry)
      : limits_(limits), registry_(registry) {}
  GeometryUpload(const GeometryUpload&) = delete;
  GeometryUpload& operator=(const GeometryUpload&) = delete;

  absl::Status Add(const v1::RegisterGeometryRequest& message);

  // Fails unless all that was announced has arrived.
  absl::StatusOr<GeometryRequest> Finish();

 private:
  struct Array {
    size_t bytes = 0;
    size_t received = 0;
    // Makes the target hold at least so many bytes, and returns its start.
    std::function<void*(size_t bytes)> grow;
  };

  absl::Status AddSpec(const v1::GeometrySpec& spec);
  absl::Status AddPart(const v1::ArrayPart& part);
  absl::Status Announce(const v1::ArrayHeader& header);
  absl::Status AnnounceWithPoni(const v1::ArrayHeader& header);
  template <typename T>
  absl::Status Expect(const v1::ArrayHeader& header, int rank, uint64_t limit,
                      std::vector<T>& target);
  template <typename T>
  absl::Status ExpectImage(const v1::ArrayHeader& header, std::optional<Image<T>>& target);

  const GeometryLimits limits_;
  Registry& registry_;
  bool has_spec_ = false;
  GeometryRequest request_;
  std::map<v1::ArrayRole, Array> arrays_;
};

}  // namespace powderd::server
