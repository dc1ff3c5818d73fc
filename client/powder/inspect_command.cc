#include "client/powder/commands.h"
namespace powderd::cli {
Command AddInspectCommand(CLI::App&) { return {}; }
}  // namespace powderd::cli
