// The flags that the commands that integrate share.
#pragma once

#include "client/cli/command.h"
#include "client/cli/integrate_options.h"

namespace powderd::cli {

// The headings in --help under which a command may add flags of its own.
inline constexpr char kFrameGroup[] = "Frames";
inline constexpr char kResultGroup[] = "Results";

// Adds the flags for the daemon, the stream, the geometry, invalid pixels, merging and what is
// stored; none for a scan, a monitor or an output. The defaults shown are those in `options`, which
// must outlive `app`. Call it after adding the command's own flags: it makes every flag refuse an
// empty value.
void AddIntegrationFlags(CLI::App& app, IntegrateOptions& options);

// Adds the flags that decide about what a scan's files say.
void AddScanFieldFlags(CLI::App& app, IntegrateOptions& options);

// For the command's callback. Throws CLI11's error unless the flags give a geometry.
void RequireGeometry(const IntegrateOptions& options);

// A check for CLI11 of a count: a whole number from 1 to 2^32 - 1. Returns what is wrong, or
// nothing.
std::string RefuseAllButCount(const std::string& number);

}  // namespace powderd::cli
