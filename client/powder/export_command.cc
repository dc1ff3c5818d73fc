#include "client/powder/commands.h"
namespace powderd::cli {
Command AddExportCommand(CLI::App&) { return {}; }
}  // namespace powderd::cli
