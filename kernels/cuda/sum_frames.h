// The kernels that sum the frames of a round and finish their patterns.
#pragma once

#include "kernels/cuda/launch.h"

namespace powderd {}  // namespace powderd
