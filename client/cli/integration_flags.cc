#include "client/cli/integration_flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace powderd::cli {
namespace {

constexpr char kDaemonGroup[] = "Daemon";
constexpr char kBuildGroup[] = "Geometry, built from --poni";

// Text in the API is UTF-8.
std::string RefuseAllButUtf8(const std::string& text) {
  try {
    std::ignore = std::filesystem::path(text).u32string();
    return "";
  } catch (const std::filesystem::filesystem_error&) {
    return "the value is not UTF-8";
  }
}

template <typename T>
CLI::Option* AddOptional(CLI::App& app, const char* name, std::optional<T>& value,
                         const char* help) {
  return app.add_option_function<T>(name, [&value](const T& given) { value = given; }, help);
}

CLI::Option* AddRange(CLI::App& app, const char* name, std::optional<client::Range>& range,
                      const char* help) {
  const auto set = [&range](const std::pair<double, double>& given) {
    range = client::Range{.low = given.first, .high = given.second};
  };
  return app.add_option_function<std::pair<double, double>>(name, set, help)->type_name("LO HI");
}

template <typename Enum, size_t N>
CLI::Option* AddChoice(CLI::App& app, const char* name, Enum& value,
                       const std::array<const char*, N>& names, const char* help) {
  const std::vector<std::string> words(names.begin(), names.end());
  const auto set = [&value, words](const std::string& given) {
    value = static_cast<Enum>(std::ranges::find(words, given) - words.begin());
  };
  return app.add_option_function<std::string>(name, set, help)
      ->check(CLI::IsMember(words).description(""))
      ->type_name(absl::StrJoin(words, "|"))
      ->default_str(words[static_cast<size_t>(value)]);
}

void AddBuildFlags(CLI::App& app, IntegrateOptions& options) {
  client::PoniSource& source = options.source;
  app.option_defaults()->group(kBuildGroup);
  app.add_option("--poni", options.poni, "pyFAI calibration")->type_name("FILE");
  app.add_option("--mask", options.masks,
                 "Non-zero is masked. Adds to the masks of the detector and of the file or stream; "
                 "may be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false);
  AddOptional(app, "--orientation", source.orientation,
              "pyFAI's, in place of the PONI's: 2 for frames that fit it upside down, 3 as stored")
      ->check(CLI::IsMember({"1", "2", "3", "4"}).description(""))
      ->type_name("1|2|3|4");
  app.add_option("--bins", source.bins, "Radial bins")
      ->check(RefuseAllButCount)
      ->capture_default_str();
  app.add_option("--unit", source.unit, "Radial unit, by pyFAI's name")->capture_default_str();
  AddChoice(app, "--split", source.split, kSplitNames, "How pixels are shared between bins");
  AddRange(app, "--radial-range", source.radial_range, "In the radial unit");
  AddRange(app, "--azimuth-range", source.azimuth_range, "In degrees, from LO upwards to HI");
  CLI::Option* cake = AddOptional(app, "--azimuth-bins", source.azimuth_bins, "Make a cake")
                          ->check(RefuseAllButCount);
  app.add_flag("--with-pattern", options.with_pattern, "Make the 1-D pattern as well as the cake")
      ->needs(cake);
  app.add_flag_callback(
      "--no-solid-angle", [&source] { source.solid_angle = false; },
      "Do not correct for solid angle");
  AddOptional(app, "--polarization", source.polarization_factor, "Polarization factor, -1 to 1")
      ->check(CLI::Range(-1.0, 1.0).description(""));
  app.add_option("--dark", options.dark, "Subtracted from each frame")->type_name("FILE");
  app.add_option("--flat", options.flat, "Flat field")->type_name("FILE");
  app.add_option("--absorption", options.absorption, "Absorption factors")->type_name("FILE");
}

void AddFrameFlags(CLI::App& app, IntegrateOptions& options) {
  client::StreamOptions& stream = options.stream;
  app.option_defaults()->group(kFrameGroup);
  CLI::Option* dummy = app.add_option_function<double>(
      "--dummy", [&stream](double value) { stream.dummy = client::Dummy{.value = value}; },
      "Pixel value that is invalid, beside the markers");
  // CLI11 runs the callbacks in this order, but checks `needs` only afterwards.
  app.add_option_function<double>(
         "--delta-dummy",
         [&stream](double delta) {
           if (stream.dummy) stream.dummy->delta = delta;
         },
         "So are the values this close to --dummy")
      ->needs(dummy);
  app.add_flag("--no-dummy", stream.no_dummy, "Count even the markers of invalid pixels")
      ->excludes(dummy);
  AddOptional(app, "--min-valid", stream.min_valid,
              "Pixels below this value are invalid: 0 makes negative values markers, -inf data");
  AddOptional(app, "--max-valid", stream.max_valid, "Pixels above this value are invalid");
  app.add_flag("--mask-only", options.mask_only,
               "Apply only what --mask names; 'detector' and 'scan' name the other two masks");
  app.add_option("--merge", stream.merge, "Make one pattern of every N frames")
      ->type_name("N")
      ->check(RefuseAllButCount);
}

void AddResultFlags(CLI::App& app, IntegrateOptions& options) {
  app.option_defaults()->group(kResultGroup);
  app.add_flag("--sums", options.sums, "Also store the sums of signal, normalization and count");
  AddChoice(app, "--error-model", options.stream.error_model, kErrorModelNames,
            "Also store error bars");
  AddChoice(app, "--float-type", options.stream.float_type, kFloatTypeNames,
            "Type of the intensity and its errors");
  AddOptional(app, "--empty", options.stream.empty,
              "Intensity of a bin with no valid pixel. Default: NaN, or 0 if no pixel reaches it");
}

// Returns --geometry.
CLI::Option* AddDaemonFlags(CLI::App& app, IntegrateOptions& options) {
  app.option_defaults()->group(kDaemonGroup);
  CLI::Option* server =
      app.add_option("--server", options.server,
                     "HOST:PORT or unix:PATH of a daemon, or several with commas between them; may "
                     "be repeated. Default: start a private one")
          ->type_name("ADDR")
          ->join(',');
  AddSecurityFlags(app, options.security);
  app.add_option_function<double>(
         "--outage-timeout",
         [&options](double seconds) {
           constexpr double kLongest = 1e9;
           if (std::isnan(seconds) || seconds < 0) {
             throw CLI::ValidationError("--outage-timeout", "give 0 or more seconds");
           }
           options.connection.outage_timeout =
               std::chrono::milliseconds(std::llround(1000 * std::min(seconds, kLongest)));
         },
         "How long to wait for a node to come back once all are lost")
      ->type_name("SECONDS")
      ->default_str(std::to_string(options.connection.outage_timeout.count() / 1000))
      ->needs(server);
  app.add_option("--devices", options.devices, "For the private daemon: auto, cuda, cpu or a list")
      ->capture_default_str()
      ->excludes(server);
  AddChoice(app, "--priority", options.stream.priority, kPriorityNames,
            "Bulk streams take what live ones leave of the devices");
  app.add_option("--name", options.stream.name,
                 "Of the stream, for the daemon's log and for `python -m powderd watch`")
      ->type_name("NAME")
      ->check(RefuseAllButUtf8);
  app.add_flag("--shared", options.stream.shared, "Let other users list and watch the stream")
      ->needs(server);
  return app
      .add_option("--geometry", options.stream.geometries,
                  "A geometry registered with the daemon, in place of --poni; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false)
      ->needs(server);
}

}  // namespace

void AddIntegrationFlags(CLI::App& app, IntegrateOptions& options) {
  CLI::Option* geometry = AddDaemonFlags(app, options);
  AddBuildFlags(app, options);
  AddFrameFlags(app, options);
  AddResultFlags(app, options);

  for (CLI::Option* option : app.get_options()) {
    if (option->get_group() == kBuildGroup && !option->check_name("--orientation")) {
      option->excludes(geometry);
    }
    // An unset shell variable would otherwise pass for 0, or for a flag that was not given.
    option->check(
        [](const std::string& value) { return value.empty() ? "the value is empty" : ""; });
  }
}

void AddScanFieldFlags(CLI::App& app, IntegrateOptions& options) {
  app.add_option_function<std::string>(
         "--wavelength",
         [&options](const std::string& whose) {
           options.wavelength = whose == "poni" ? WavelengthOf::kPoni : WavelengthOf::kFile;
         },
         "Whose wavelength counts, where the two disagree")
      ->check(CLI::IsMember({"poni", "file"}).description(""))
      ->type_name("poni|file")
      ->group(kFrameGroup);
  app.add_flag("--as-stored", options.as_stored,
               "Apply no offset or scale of the file's, and overlook what cannot be applied")
      ->group(kFrameGroup);
}

void RequireGeometry(const IntegrateOptions& options) {
  if (options.poni.empty() && options.stream.geometries.empty()) {
    throw CLI::RequiredError("--poni or --geometry");
  }
  if (options.poni.empty() && options.source.orientation.value_or(3) != 3) {
    throw CLI::ValidationError("--orientation", "a --geometry cannot be turned; give --poni");
  }
}

std::string RefuseAllButCount(const std::string& number) {
  if (uint32_t count = 0; !absl::SimpleAtoi(number, &count) || count == 0) {
    return absl::StrCat("'", number, "' is not a whole number from 1 to ", UINT32_MAX);
  }
  return RefuseLeadingZero(number);
}

}  // namespace powderd::cli
