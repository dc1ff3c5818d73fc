#include "server/main/options.h"

#include <CLI/CLI.hpp>
#include <iostream>
#include <limits>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/version.h"
#include "server/main/config_file.h"
#include "server/main/quantities.h"
#include "server/main/security.h"
#include "server/main/settings.h"

namespace powderd::server {
namespace {

struct CommandLine {
  Settings settings;
  std::string config_file;
  bool print_config = false;
};

absl::StatusOr<std::vector<Address>> ParseListen(const std::vector<std::string>& texts) {
  std::vector<Address> addresses;
  std::set<std::string> seen;
  for (const std::string& text : texts) {
    POWDERD_ASSIGN_OR_RETURN(Address address, ParseAddress(text));
    if ((address.is_unix() || address.port != 0) && !seen.insert(address.ToString()).second) {
      return absl::InvalidArgumentError(absl::StrCat(address.ToString(), " is given twice"));
    }
    addresses.push_back(std::move(address));
  }
  return addresses;
}

absl::StatusOr<std::optional<Address>> ParseMetricsListen(const std::string& text) {
  if (text == "off") return std::nullopt;
  POWDERD_ASSIGN_OR_RETURN(Address address, ParseAddress(text));
  if (address.is_unix()) return absl::InvalidArgumentError("give HOST:PORT or off");
  return address;
}

absl::StatusOr<LogLevel> ParseLogLevel(const std::string& text) {
  if (text == "debug") return LogLevel::kDebug;
  if (text == "info") return LogLevel::kInfo;
  if (text == "warning") return LogLevel::kWarning;
  if (text == "error") return LogLevel::kError;
  return absl::InvalidArgumentError(
      absl::StrCat("\"", text, "\" is none of debug, info, warning and error"));
}

absl::StatusOr<LogFormat> ParseLogFormat(const std::string& text) {
  if (text == "plain") return LogFormat::kPlain;
  if (text == "json") return LogFormat::kJson;
  return absl::InvalidArgumentError(absl::StrCat("\"", text, "\" is neither plain nor json"));
}

template <typename Value, typename Target>
absl::Status Store(const Setting& setting, absl::StatusOr<Value> value, Target& target) {
  POWDERD_RETURN_IF_ERROR(Annotate(value.status(), setting.origin));
  target = *std::move(value);
  return absl::OkStatus();
}

// Stores what `parser` makes of a setting's text and of `bounds`.
template <typename Target, typename Parser, typename... Bounds>
absl::Status Parse(const Setting& setting, Target& target, Parser parser, Bounds... bounds) {
  return Store(setting, parser(setting.values.front(), bounds...), target);
}

absl::Status InterpretLimits(const Settings& settings, Options& options) {
  // gRPC counts a message's bytes in an int, and so does much of the geometry code its indices.
  constexpr uint64_t kMaxInt = std::numeric_limits<int32_t>::max();
  constexpr uint64_t kMiB = 1 << 20;
  constexpr uint64_t kMaxMemory = uint64_t{1} << 50;
  EngineOptions& engine = options.engine;
  GeometryLimits& geometry = engine.geometry_limits;
  RpcOptions& rpc = options.rpc;
  absl::Status status;
  const auto parse = [&](const char* key, auto& target, auto parser, auto... bounds) {
    status.Update(Parse(settings.at(key), target, parser, bounds...));
  };
  // The clients pack messages of a few megabytes before they know the limit.
  parse("max_message_size", rpc.max_message_bytes, ParseSize, 4 * kMiB, kMaxInt);
  parse("max_pixels", geometry.max_pixels, ParseCount, 1, kMaxInt / 4);
  parse("max_bins", geometry.max_bins, ParseCount, 1, kMaxInt / 32);
  parse("max_matrix_entries", geometry.max_matrix_entries, ParseCount, 1, kMaxInt);
  parse("max_geometry_memory", engine.residency.max_bytes, ParseSize, 1024, kMaxMemory);
  parse("max_streams", rpc.max_streams, ParseCount, 1, 65536);
  parse("max_input_memory", engine.input_credit.total, ParseSize, kMiB, kMaxMemory);
  parse("max_result_memory", engine.result_credit.total, ParseSize, kMiB, kMaxMemory);
  parse("max_ring_memory", rpc.max_ring_bytes, ParseSize, 0, kMaxMemory);
  parse("stall_timeout", engine.times.stall_timeout, ParseTime);
  parse("drain_timeout", options.drain_timeout, ParseTime);
  engine.set_up_timeout = 5 * engine.times.stall_timeout;  // Large tables take long to build.
  engine.input_credit = CreditLimits::Of(engine.input_credit.total);
  engine.result_credit = CreditLimits::Of(engine.result_credit.total);
  return status;
}

absl::StatusOr<Options> Interpret(const Settings& settings) {
  Options options;
  POWDERD_RETURN_IF_ERROR(InterpretSecurity(settings, options.rpc));
  const Setting& listen = settings.at("listen");
  POWDERD_RETURN_IF_ERROR(Store(listen, ParseListen(listen.values), options.listen));
  POWDERD_RETURN_IF_ERROR(CheckReach(settings, options.listen, options.rpc.access));
  POWDERD_RETURN_IF_ERROR(
      Parse(settings.at("metrics_listen"), options.metrics_listen, ParseMetricsListen));
  POWDERD_RETURN_IF_ERROR(Parse(settings.at("devices"), options.devices, ParseDevices));
  POWDERD_RETURN_IF_ERROR(Parse(settings.at("log_level"), options.log_level, ParseLogLevel));
  POWDERD_RETURN_IF_ERROR(Parse(settings.at("log_format"), options.log_format, ParseLogFormat));
  POWDERD_RETURN_IF_ERROR(InterpretLimits(settings, options));
  return options;
}

void AddFlag(const SettingSpec& spec, CLI::App& app, Settings& settings) {
  const auto set = [&spec, &settings](const std::vector<std::string>& values) {
    settings[spec.key] = {.values = values, .origin = spec.Flag()};
  };
  if (spec.kind == SettingKind::kSwitch) {
    app.add_flag(spec.Flag())->description(spec.help)->each([set](const std::string& text) {
      const absl::StatusOr<std::string> value = NormaliseSwitch(text);
      if (!value.ok()) throw CLI::ValidationError(std::string(value.status().message()));
      set({*value});
    });
    return;
  }
  CLI::Option* option =
      spec.kind == SettingKind::kRepeated
          ? app.add_option_function<std::vector<std::string>>(spec.Flag(), set, spec.help)
          : app.add_option_function<std::string>(
                spec.Flag(), [set](const std::string& value) { set({value}); }, spec.help);
  option->type_name(spec.value_name)->default_str(spec.default_value)->allow_extra_args(false);
}

std::variant<CommandLine, ExitCode> ParseCommandLine(int argc, char** argv) {
  CommandLine line;
  line.config_file = ReadVariable(kConfigVariable);
  CLI::App app("Turns compressed detector frames into powder patterns, over gRPC.", "powderd");
  app.set_version_flag("--version", std::string("powderd ") + Version());
  for (const SettingSpec& spec : kSettingSpecs) AddFlag(spec, app, line.settings);
  app.add_option("--config", line.config_file, "A TOML file of options; or set POWDERD_CONFIG.")
      ->type_name("FILE");
  app.add_flag("--print-config", line.print_config,
               "Check the options, print each with its origin, and exit.");
  app.footer(
      "An option such as --log-level is also the variable POWDERD_LOG_LEVEL and the key log_level\n"
      "in the file. A flag overrides a variable, and a variable overrides the file.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitOk : kExitUsage;
  }
  return line;
}

// Takes each setting from the first source that has it.
absl::StatusOr<Settings> Gather(const CommandLine& line) {
  Settings settings = line.settings;
  POWDERD_ASSIGN_OR_RETURN(Settings variables, SettingsFromEnvironment());
  settings.merge(variables);
  if (!line.config_file.empty()) {
    POWDERD_ASSIGN_OR_RETURN(Settings file, ReadConfigFile(line.config_file));
    settings.merge(file);
  }
  settings.merge(DefaultSettings());
  return settings;
}

ExitCode UsageError(const absl::Status& status) {
  std::cerr << status.message() << "\nRun with --help for more information.\n";
  return kExitUsage;
}

}  // namespace

std::variant<Options, ExitCode> ParseOptions(int argc, char** argv) {
  const auto parsed = ParseCommandLine(argc, argv);
  if (const auto* code = std::get_if<ExitCode>(&parsed)) return *code;
  const auto& line = std::get<CommandLine>(parsed);
  const absl::StatusOr<Settings> settings = Gather(line);
  if (!settings.ok()) return UsageError(settings.status());
  absl::StatusOr<Options> options = Interpret(*settings);
  if (!options.ok()) return UsageError(options.status());
  if (!line.print_config) return *std::move(options);

  for (const std::string& warning : MisspeltVariables()) std::cerr << warning << "\n";
  std::cout << FormatConfigFile(*settings) << std::flush;
  return std::cout ? kExitOk : kExitFailure;
}

}  // namespace powderd::server
