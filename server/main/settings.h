// The daemon's options as text, and where each value came from: a flag, a variable or a file.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace powderd::server {

enum class SettingKind : uint8_t {
  kText,
  kNumber,     // With a unit or without. A file may then leave the quotes out.
  kSwitch,     // "true" or "false".
  kRepeated,   // Several values: a flag for each, commas in a variable, or an array in a file.
  kCommaList,  // One value with commas in it, which a file may also give as an array.
};

struct SettingSpec {
  const char* key;  // In a file. The flag and the variable are named after it.
  SettingKind kind;
  const char* default_value;
  const char* value_name;
  const char* help;

  std::string Flag() const;      // --log-level
  std::string Variable() const;  // POWDERD_LOG_LEVEL
};

// Every option. Files that set them must load in every later release: add rows, and change none.
inline constexpr auto kSettingSpecs = std::to_array<SettingSpec>({
    {"listen", SettingKind::kRepeated, "127.0.0.1:50051", "HOST:PORT|unix:PATH",
     "Where to serve gRPC; may be repeated. Port 0 picks a free one."},
    {"allow_insecure", SettingKind::kSwitch, "false", "",
     "Allow --listen beyond loopback without tokens or client certificates."},
    {"published_on", SettingKind::kText, "", "IP",
     "In a container: the host's address at which the port is published. If that is loopback, "
     "--listen counts as loopback."},
    {"metrics_listen", SettingKind::kText, "127.0.0.1:9464", "HOST:PORT|off",
     "Where to serve Prometheus metrics."},
    {"devices", SettingKind::kCommaList, "auto", "auto|cuda|cpu|LIST",
     "One queue for each entry of a list such as cuda:0,cuda:1 or cpu,cpu. cuda is all GPUs; auto "
     "is all GPUs, or the CPU if there is none."},
    {"log_level", SettingKind::kText, "info", "debug|info|warning|error",
     "The least that is logged to standard error."},
    {"log_format", SettingKind::kText, "plain", "plain|json", "json is one object a line."},
    {"tls_cert", SettingKind::kText, "", "FILE",
     "Serve TCP with TLS: the PEM certificate, followed by its chain."},
    {"tls_key", SettingKind::kText, "", "FILE", "Its PEM private key, without a passphrase."},
    {"tls_client_ca", SettingKind::kText, "", "FILE",
     "Mutual TLS: admit only clients that one of these PEM certificates has signed."},
    {"token_file", SettingKind::kText, "", "FILE",
     "Calls over TCP must carry one of these bearer tokens, one a line."},
    {"socket_group", SettingKind::kText, "", "GROUP",
     "Open the Unix sockets to this group. Otherwise they are private to the owner."},
    {"max_message_size", SettingKind::kNumber, "128MiB", "SIZE",
     "The largest request, and so the largest chunk."},
    {"max_pixels", SettingKind::kNumber, "67108864", "N", "The most pixels in a frame."},
    {"max_bins", SettingKind::kNumber, "4194304", "N", "The most bins in a pattern or cake."},
    {"max_matrix_entries", SettingKind::kNumber, "268435456", "N",
     "The most entries in a geometry's matrix."},
    {"max_geometry_memory", SettingKind::kNumber, "8GiB", "SIZE",
     "For the geometries on each device queue. Idle ones are evicted to stay below it."},
    {"max_streams", SettingKind::kNumber, "256", "N", "The most Integrate calls at once."},
    {"max_input_memory", SettingKind::kNumber, "1GiB", "SIZE",
     "For chunks that are not yet integrated. The daemon stops reading near it."},
    {"max_result_memory", SettingKind::kNumber, "512MiB", "SIZE",
     "For results that are not yet sent. The daemon stops reading near it."},
    {"max_ring_memory", SettingKind::kNumber, "4GiB", "SIZE",
     "For all shared-memory rings together. 0 lends none."},
    {"stall_timeout", SettingKind::kNumber, "60s", "TIME",
     "A device that takes longer for one batch has failed. 0 waits for ever."},
    {"drain_timeout", SettingKind::kNumber, "5s", "TIME",
     "How long open calls get to end after SIGTERM."},
});

inline constexpr const char* kConfigVariable = "POWDERD_CONFIG";

struct Setting {
  std::vector<std::string> values;  // One, or at least one for kRepeated.
  std::string origin;  // "--devices", "POWDERD_DEVICES", "FILE:LINE: devices" or "default".
};

// By key. `a.merge(b)` fills in what `a` does not set.
using Settings = std::map<std::string, Setting>;

Settings DefaultSettings();

// Turns 1, yes, 0, no and the like into "true" or "false".
absl::StatusOr<std::string> NormaliseSwitch(const std::string& text);

// The value of a variable without the space around it; empty if it is not set.
std::string ReadVariable(const std::string& name);

// An empty variable counts as unset.
absl::StatusOr<Settings> SettingsFromEnvironment();

// One warning for each variable that looks like a misspelt option. Other POWDERD_* variables are
// none of the daemon's business: Kubernetes, for one, makes some up for a service of that name.
std::vector<std::string> MisspeltVariables();

// Whether `typed` is `name` but for case, dashes and a slip or two.
bool Resembles(std::string_view typed, std::string_view name);

}  // namespace powderd::server
