#include "server/main/security.h"

#include <grp.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"
#include "server/main/config_file.h"

namespace powderd::server {
namespace {

// The text of the file that a setting names, once `check` has passed it. Empty if it names none.
template <typename Check>
absl::StatusOr<std::string> Load(const Setting& setting, Check check) {
  const std::string& path = setting.values.front();
  if (path.empty()) return "";
  absl::StatusOr<std::string> text = ReadTextFile(path);
  POWDERD_RETURN_IF_ERROR(
      Annotate(text.ok() ? Annotate(check(*text), path) : text.status(), setting.origin));
  return text;
}

absl::Status Requires(const Setting& setting, const Setting& other, const char* flag) {
  if (setting.values.front().empty() || !other.values.front().empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(setting.origin, ": give ", flag, " too"));
}

absl::StatusOr<std::optional<gid_t>> FindGroup(const Setting& setting) {
  const std::string& name = setting.values.front();
  if (name.empty()) return std::nullopt;
  if (const group* found = getgrnam(name.c_str())) return found->gr_gid;
  gid_t number = 0;
  if (absl::SimpleAtoi(name, &number) && number != std::numeric_limits<gid_t>::max()) return number;
  return absl::InvalidArgumentError(absl::StrCat(setting.origin, ": \"", name, "\" is no group"));
}

}  // namespace

absl::Status InterpretSecurity(const Settings& settings, RpcOptions& options) {
  const Setting& certificate = settings.at("tls_cert");
  const Setting& key = settings.at("tls_key");
  const Setting& client_ca = settings.at("tls_client_ca");
  POWDERD_RETURN_IF_ERROR(Requires(certificate, key, "--tls-key"));
  POWDERD_RETURN_IF_ERROR(Requires(key, certificate, "--tls-cert"));
  POWDERD_RETURN_IF_ERROR(Requires(client_ca, certificate, "--tls-cert and --tls-key"));

  Access& access = options.access;
  const auto check_key = [&](const std::string& pem) { return CheckKey(pem, access.certificate); };
  const auto take_tokens = [&](const std::string& text) -> absl::Status {
    POWDERD_ASSIGN_OR_RETURN(access.tokens, TokenSet::Parse(text));
    return absl::OkStatus();
  };
  POWDERD_ASSIGN_OR_RETURN(access.certificate, Load(certificate, CheckCertificates));
  POWDERD_ASSIGN_OR_RETURN(access.key, Load(key, check_key));
  POWDERD_ASSIGN_OR_RETURN(access.client_ca, Load(client_ca, CheckCertificates));
  POWDERD_RETURN_IF_ERROR(Load(settings.at("token_file"), take_tokens).status());
  POWDERD_ASSIGN_OR_RETURN(options.socket_group, FindGroup(settings.at("socket_group")));
  return absl::OkStatus();
}

absl::Status CheckReach(const Settings& settings, const std::vector<Address>& listen,
                        const Access& access) {
  const auto wide = std::ranges::find(listen, false, &Address::loopback);
  if (wide == listen.end() || access.authenticates() ||
      settings.at("allow_insecure").values.front() == "true") {
    return absl::OkStatus();
  }
  std::string reached = absl::StrCat(settings.at("listen").origin, ": ", wide->ToString());
  const Setting& published = settings.at("published_on");
  if (const std::string& ip = published.values.front(); !ip.empty()) {
    const bool needs_brackets = absl::StrContains(ip, ':') && !ip.starts_with('[');
    const absl::StatusOr<Address> host =
        ParseAddress(needs_brackets ? "[" + ip + "]:0" : ip + ":0");
    if (!host.ok() || host->is_unix()) {
      return absl::InvalidArgumentError(
          absl::StrCat(published.origin, ": \"", ip, "\" is no IP address, such as 127.0.0.1"));
    }
    if (host->loopback) return absl::OkStatus();
    reached = absl::StrCat(published.origin, ": ", ip);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      reached, " can be reached from other machines, and the daemon would admit anyone",
      access.encrypts() ? ", with TLS too" : "",
      "; give --token-file, or --tls-client-ca with TLS (in Compose, add compose.tls.yaml); or, if"
      " the network is trusted, --allow-insecure, POWDERD_ALLOW_INSECURE=true, or allow_insecure = "
      "true in the file"));
}

std::string Exposure(const Address& address, const Access& access) {
  if (address.loopback || (access.encrypts() && access.authenticates())) return "";
  if (access.authenticates()) {
    return absl::StrCat("tokens and frames reach ", address.ToString(),
                        " unencrypted; add --tls-cert and --tls-key");
  }
  return absl::StrCat("whoever reaches ", address.ToString(),
                      " can use the daemon; add --token-file or --tls-client-ca");
}

}  // namespace powderd::server
