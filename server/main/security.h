// From the options about security to what the server enforces.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/main/settings.h"
#include "server/rpc/address.h"
#include "server/rpc/options.h"

namespace powderd::server {

// Reads and checks the certificates, the key and the tokens, and looks the socket group up. An
// error starts with the origin of the setting.
absl::Status InterpretSecurity(const Settings& settings, RpcOptions& options);

// Refuses to let anyone in from other machines, unless the settings allow it in so many words.
absl::Status CheckReach(const Settings& settings, const std::vector<Address>& listen,
                        const Access& access);

// What `access` leaves open at an address beyond loopback; empty if nothing.
std::string Exposure(const Address& address, const Access& access);

}  // namespace powderd::server
