// What a result file records under `reduction/input`.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "client/cli/geometry_inputs.h"
#include "client/cli/integrate_inputs.h"
#include "client/io/result_description.h"

namespace powderd::cli {

using SettingList = std::vector<std::pair<std::string, io::Value>>;

// Those that do not depend on where the frames come from.
SettingList Settings(const IntegrateOptions& options, const GeometryInputs& inputs,
                     const job::PixelRule& rule);

// All those of a scan.
SettingList Settings(const IntegrateOptions& options, const IntegrateInputs& inputs);

}  // namespace powderd::cli
