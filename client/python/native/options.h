// What several parts make of Python's options.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/job/frame_source.h"
#include "client/job/geometry_inputs.h"
#include "client/python/native/runtime.h"

namespace powderd::python {

// As Run(), for work whose every failure is the input's.
template <typename Function>
auto Read(Function read) {
  return Run([read = std::move(read)](const std::stop_token& /*stop*/) -> decltype(read()) {
    auto value = read();
    POWDERD_RETURN_IF_ERROR(job::AsInputError(value.status()));
    return value;
  });
}

// For a geometry with no frames at hand. Without a `shape`, the daemon takes the detector's, or
// else that of the images.
absl::StatusOr<job::GeometryInputs> ReadGeometry(const job::Options& given,
                                                 std::optional<client::Shape> shape);

// Those of its remarks, such as that a stack of darks lacks frames, without their prefix.
std::vector<std::string> WarningsOf(const job::GeometryInputs& inputs);

// Raises for a name that is not in kOutputNames.
client::Quantity QuantityOf(const std::string& name);

}  // namespace powderd::python
