// For tests that give protobuf damaged messages, of each of which it complains.
#pragma once

#include <google/protobuf/stubs/common.h>

#if GOOGLE_PROTOBUF_VERSION >= 4022000
#include "absl/log/globals.h"
#else
#include <google/protobuf/stubs/logging.h>
#endif

namespace powderd {

// For the rest of the process.
inline void QuietenProtobuf() {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
#else
  google::protobuf::SetLogHandler(nullptr);
#endif
}

}  // namespace powderd
