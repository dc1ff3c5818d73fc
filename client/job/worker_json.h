// Reads pyFAI's worker JSON. worker_settings.h applies it.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "absl/status/statusor.h"

namespace powderd::job {

using Json = nlohmann::json;

// pyFAI writes null, or an empty text or list, for a setting that is not used.
bool IsUnset(const Json& value);

// The file's keys that are set. A PONI in lines has none.
absl::StatusOr<Json> ParseWorkerJson(const std::string& text);

// Whether the file says that it is a worker's, and no PONI in JSON.
bool IsOfWorker(const Json& keys);

Json WithoutGeometry(const Json& keys);

}  // namespace powderd::job
