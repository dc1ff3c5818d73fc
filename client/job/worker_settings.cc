#include "client/job/worker_settings.h"

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <nlohmann/json.hpp>
#include <numbers>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/job/worker_axes.h"
#include "client/job/worker_json.h"
#include "client/job/worker_method.h"
#include "client/job/worker_value.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/units.h"

namespace powderd::job {
namespace {

using worker::Count;
using worker::Number;
using worker::Setting;
using Keys = std::initializer_list<const char*>;

constexpr uint32_t kNewestVersion = 5;

bool IsOff(const Json& value) { return value == false || value == 0; }

// In lower case. Of a method's forms, a text has the split somewhere in it.
std::string SplitOf(const Json& method) {
  Json split = method;
  if (method.is_array()) split = method[method.size() > 3 ? 1 : 0];
  if (method.is_object()) split = method.value("split", method.value("pixel_splitting", Json("")));
  return absl::AsciiStrToLower(Setting{.value = split}.text());
}

// Takes each setting out as it deals with it, so that what is left is unknown.
class Worker {
 public:
  Worker(const Json& keys, Options& options)
      : keys_(keys), left_(WithoutGeometry(keys)), options_(options) {}

  absl::StatusOr<bool> Apply() {
    Take({"application"});
    const Setting version = Take({"version"});
    if (version) {
      POWDERD_ASSIGN_OR_RETURN(version_, Count(version));
    }
    if (version_ > kNewestVersion) {
      return version.Refuse("which is newer than 5; give a PONI file, and the settings as flags");
    }
    const size_t settings = left_.size();
    for (const auto step :
         {&Worker::CheckGeometry, &Worker::ApplyIntegrator, &Worker::ApplyAxes, &Worker::ApplyBins,
          &Worker::ApplySplit, &Worker::ApplySolidAngle, &Worker::ApplyPolarization,
          &Worker::ApplyDummy, &Worker::ApplyErrorModel, &Worker::ApplyImages,
          &Worker::ApplyNormalization}) {
      POWDERD_RETURN_IF_ERROR((this->*step)());
    }
    // A PONI in JSON, perhaps with remarks of its own.
    if (!IsOfWorker(keys_) && left_.size() == settings) return false;
    if (!unit_chosen_ && !Given("--unit")) options_.source.unit = worker::kPyfaiUnit;
    for (const auto& item : left_.items()) {
      if (item.value() == false) continue;
      return Setting{.key = item.key(), .value = item.value()}.Refuse(
          "but is no setting that powder knows; remove it");
    }
    return unit_chosen_;
  }

 private:
  bool Given(const char* flag) const { return options_.given.contains(flag); }

  // Of several names for a setting, the first that is set counts.
  Setting Take(Keys names) {
    Setting setting;
    for (const char* name : names) {
      if (!setting && left_.contains(name)) setting = {.key = name, .value = left_[name]};
      left_.erase(name);
    }
    return setting;
  }

  // Unsets `setting` if a switch such as do_mask is off.
  absl::StatusOr<Setting> Switched(Keys switches, Setting setting) {
    const Setting on = Take(switches);
    if (!setting || !IsOff(on.value)) return setting;
    if (version_ < kNewestVersion) return Setting{};
    return on.Refuse(
        absl::StrCat("which pyFAI disregards in version 5; remove it or ", setting.key));
  }

  absl::StatusOr<std::optional<client::Range>> TakeRange(const char* flag, Keys switches,
                                                         const char* key, Keys lows, Keys highs) {
    Setting range = Take({key});
    const Setting low = Take(lows);
    const Setting high = Take(highs);
    if (low || high) range = {.key = key, .value = Json::array({low.value, high.value})};
    POWDERD_ASSIGN_OR_RETURN(range, Switched(switches, range));
    const Json& ends = range.value;
    if (Given(flag) || !range || ends == Json::array({nullptr, nullptr})) return std::nullopt;
    if (!ends.is_array() || ends.size() != 2 || !ends[0].is_number() || !ends[1].is_number()) {
      return range.Refuse(absl::StrCat("but must be two numbers; give ", flag, " LO HI"));
    }
    return client::Range{.low = ends[0].get<double>(), .high = ends[1].get<double>()};
  }

  absl::StatusOr<std::vector<std::string>> FilesOf(const Setting& setting) const {
    std::vector<std::string> names;
    if (!setting) return names;
    if (setting.value.is_array()) {
      for (const Json& name : setting.value) names.push_back(Setting{.value = name}.text());
    } else if (version_ == 1 && setting.key != "mask_file") {
      names = absl::StrSplit(setting.text(), ',');
      for (std::string& name : names) absl::StripAsciiWhitespace(&name);
    } else {
      names = {setting.text()};
    }
    for (std::string& name : names) {
      if (name.empty()) return setting.Refuse("but must be written as FILE or FILE::DATASET");
      const bool is_url = name.starts_with("silx:") || name.starts_with("fabio:");
      formats::Location location =
          is_url ? formats::Location::Parse(name) : formats::Location{name};
      location.file = std::filesystem::absolute(options_.poni).parent_path() / location.file;
      name = location.ToString();
    }
    return names;
  }

  // Old versions have forms of the geometry that ParsePoni() does not read.
  absl::Status CheckGeometry() {
    if (version_ > 3) return absl::OkStatus();
    const auto has = [this](const char* key) { return keys_.contains(key); };
    const Keys placement = {"dist", "poni1", "poni2", "rot1", "rot2", "rot3", "wavelength"};
    Setting cause = {.key = "poni", .value = keys_.value("poni", Json())};
    const std::string detector = Setting{.value = keys_.value("detector", Json("detector"))}.text();
    if (cause.value.is_object()) {
      if (std::ranges::none_of(placement, has)) return absl::OkStatus();
    } else if (has("pixel1") && !has("detector_config") &&
               absl::EqualsIgnoreCase(detector, "detector")) {
      cause = {.key = "pixel1", .value = keys_["pixel1"]};
    } else if (!cause || version_ > 1 || (std::ranges::all_of(placement, has) && has("detector"))) {
      return absl::OkStatus();
    }
    return cause.Refuse(
        "an old form of the geometry; have pyFAI save the file anew: python -c \"from "
        "pyFAI.io.integration_config import WorkerConfig as W; "
        "W.from_file('OLD.json').save('NEW.json')\"");
  }

  absl::Status ApplyIntegrator() {
    if (const Setting kind = Take({"integrator_class"}); kind.text() == "FiberIntegrator") {
      POWDERD_RETURN_IF_ERROR(worker::TranslateFiber(left_, options_));
    } else if (kind && kind.text() != "AzimuthalIntegrator") {
      return kind.Refuse("but only AzimuthalIntegrator and FiberIntegrator can be applied");
    }
    const Setting method = Take({"integrator_method", "integrator_name"});
    POWDERD_ASSIGN_OR_RETURN(extra_model_,
                             worker::ApplyMethod(method, Take({"extra_options"}), options_));
    return absl::OkStatus();
  }

  absl::Status ApplyBins() {
    if (const Setting bins = Take({"nbpt_rad"}); bins && !Given("--bins")) {
      POWDERD_ASSIGN_OR_RETURN(options_.source.bins, Count(bins));
    }
    client::PoniSource& source = options_.source;
    const absl::StatusOr<AxisUnit> unit = FindUnit(source.unit);
    const bool round_ring = unit.ok() && unit->periodic();
    Setting rows = Take({"nbpt_azim"});
    if (rows.value == 0 || rows.value == 1) rows = {};
    POWDERD_ASSIGN_OR_RETURN(rows, Switched({"do_2D"}, rows));
    if (rows && !Given("--azimuth-bins") && !Given("--sectors") &&
        !(round_ring && Given("--unit"))) {
      POWDERD_ASSIGN_OR_RETURN(source.azimuth_bins, Count(rows));
    }
    // A range may cross the cut, so its place matters only to an automatic axis.
    const Setting cut = Take({"chi_discontinuity_at_0"});
    if (cut && !IsOff(cut.value) && (source.azimuth_bins || round_ring) && !source.azimuth_range) {
      return cut.Refuse("but a cake's own axis is cut at 180 degrees; give --azimuth-range 0 360");
    }
    return absl::OkStatus();
  }

  absl::Status ApplyAxes() {
    const Setting unit = Take({"unit"});
    POWDERD_ASSIGN_OR_RETURN(std::optional<client::Range> radial,
                             TakeRange("--radial-range", {"do_radial_range"}, "radial_range",
                                       {"radial_range_min"}, {"radial_range_max"}));
    POWDERD_ASSIGN_OR_RETURN(
        std::optional<client::Range> azimuth,
        TakeRange("--azimuth-range", {"do_azimuthal_range", "do_azimuth_range"}, "azimuth_range",
                  {"azimuth_range_min", "azimuthal_range_min"},
                  {"azimuth_range_max", "azimuthal_range_max"}));
    if (Given("--edges")) radial.reset();
    if (!options_.source.sectors.empty() || options_.equal_sectors.centered) azimuth.reset();
    unit_chosen_ = unit || radial;
    return worker::ApplyUnits(unit, radial, azimuth, options_);
  }

  // The algorithm, its implementation and the device do not change the numbers.
  absl::Status ApplySplit() {
    Take({"opencl_device", "do_OpenCL"});
    const Setting method = Take({"method"});
    if (!method || Given("--split")) return absl::OkStatus();
    const std::string name = SplitOf(method.value);
    const auto has = [&name](const char* part) { return absl::StrContains(name, part); };
    client::Split& split = options_.source.split;
    // As in pyFAI, whose pseudo split is for cakes only.
    if (has("bbox") || (has("pseudo") && !options_.source.azimuth_bins)) {
      split = client::Split::kBbox;
    } else if (has("full") || has("splitpixel")) {
      split = client::Split::kFull;
    } else if (has("no") || name == "numpy" || name == "python" || name == "cython") {
      split = client::Split::kNo;
    } else if (!has("csr") && !has("csc") && !has("lut") && !has("ocl") &&
               std::ranges::count(Keys{"", "*", "any", "all"}, name) == 0) {
      return method.Refuse("which cannot be applied; give --split no, bbox or full");
    } else {
      return absl::OkStatus();
    }
    if (options_.spots.clips() && split != client::Split::kNo) {
      return method.Refuse("but clipping keeps or drops whole pixels; give --split no");
    }
    options_.given.insert("--split");  // It is no default, which a unit might change.
    return absl::OkStatus();
  }

  absl::Status ApplySolidAngle() {
    const Setting on = Take({"correct_solid_angle", "do_solid_angle"});
    if (on.value.is_string()) return on.Refuse("but must be true or false");
    if (IsOff(on.value) && !Given("--no-solid-angle")) options_.source.solid_angle = false;
    return absl::OkStatus();
  }

  absl::Status ApplyPolarization() {
    Setting factor = Take({"polarization_description", "polarization_factor"});
    Setting offset = Take({"polarization_offset"});
    if (factor.value.is_array() && factor.value.size() == 2) {
      offset = {.key = "the offset in " + factor.key, .value = factor.value[1]};
      factor.value = Json(factor.value[0]);
    }
    POWDERD_ASSIGN_OR_RETURN(factor, Switched({"do_polarization"}, factor));
    if (!factor) return absl::OkStatus();
    if (!Given("--polarization")) {
      POWDERD_ASSIGN_OR_RETURN(options_.source.polarization_factor, Number(factor));
    }
    if (!offset || offset.value == 0 || Given("--polarization-offset")) return absl::OkStatus();
    POWDERD_ASSIGN_OR_RETURN(const double radians, Number(offset));
    options_.source.polarization_offset = radians * 180 / std::numbers::pi;
    return absl::OkStatus();
  }

  absl::Status ApplyDummy() {
    POWDERD_ASSIGN_OR_RETURN(const Setting value,
                             Switched({"do_dummy"}, Take({"val_dummy", "dummy"})));
    const Setting delta = Take({"delta_dummy"});
    if (!value || Given("--dummy") || Given("--no-dummy")) return absl::OkStatus();
    client::Dummy dummy;
    POWDERD_ASSIGN_OR_RETURN(dummy.value, Number(value));
    if (delta) {
      POWDERD_ASSIGN_OR_RETURN(dummy.delta, Number(delta));
    }
    options_.stream.dummy = dummy;
    return absl::OkStatus();
  }

  // pyFAI takes a model's number, or the start of its name.
  absl::Status ApplyErrorModel() {
    Setting model = Take({"error_model"});
    const Setting poisson = Take({"do_poisson"});
    if (Given("--error-model")) return absl::OkStatus();
    const auto is = [&model](const char* name, int number) {
      return model.value == number ||
             (model.value.is_string() && absl::StartsWithIgnoreCase(name, model.text()));
    };
    if (!model || is("none", 0)) model = extra_model_;
    if ((poisson && !IsOff(poisson.value)) || is("poisson", 2)) {
      options_.stream.error_model = client::ErrorModel::kPoisson;
    } else if (model && is("azimuthal", 3)) {
      options_.stream.error_model = client::ErrorModel::kAzimuthal;
    } else if (model && is("hybrid", 4)) {
      options_.stream.error_model = client::ErrorModel::kHybrid;
    } else if (model && !is("none", 0)) {
      return model.Refuse(
          "which cannot be applied; give --error-model poisson-counts, poisson, azimuthal or none");
    }
    return absl::OkStatus();
  }

  absl::Status ApplyImages() {
    POWDERD_ASSIGN_OR_RETURN(const Setting mask,
                             Switched({"do_mask"}, Take({"mask_file", "mask_image"})));
    POWDERD_ASSIGN_OR_RETURN(const std::vector<std::string> masks, FilesOf(mask));
    if (masks.size() > 1) {
      return mask.Refuse("but only one file can be applied; remove it, and give --mask for each");
    }
    if (!masks.empty()) options_.masks.push_back(masks[0]);
    POWDERD_RETURN_IF_ERROR(ApplyCorrection(
        "--dark", "do_dark", Take({"dark_current", "dark_current_image"}), options_.dark));
    return ApplyCorrection("--flat", "do_flat", Take({"flat_field", "flat_field_image"}),
                           options_.flat);
  }

  absl::Status ApplyCorrection(const char* flag, const char* on, Setting files, std::string& file) {
    POWDERD_ASSIGN_OR_RETURN(files, Switched({on}, files));
    if (Given(flag)) return absl::OkStatus();
    POWDERD_ASSIGN_OR_RETURN(const std::vector<std::string> names, FilesOf(files));
    file = absl::StrJoin(names, ", ");
    if (names.size() < 2) return absl::OkStatus();
    // They make one stack, which is averaged as in pyFAI.
    const auto open = [names](formats::ScanRequest request) {
      request.locations.clear();
      for (const std::string& name : names)
        request.locations.push_back(formats::Location::Parse(name));
      return formats::ScanReader::Open(request);
    };
    options_.contents[file] = std::make_shared<const Content>(Content{.scan = open});
    return absl::OkStatus();
  }

  // As in pyFAI, a frame is divided by both, and a factor of 0 is none. Only a scan has monitors.
  absl::Status ApplyNormalization() {
    Setting factor = Take({"normalization_factor"});
    if (factor.value == 0 || factor.value == 1) factor = {};
    const Setting monitor = Take({"monitor_name"});
    if (options_.scan.locations.empty() && (factor || monitor)) {
      return (factor ? factor : monitor)
          .Refuse("which only `powder integrate` can apply; remove it");
    }
    if (monitor && options_.monitors.empty()) {
      if (monitor.text().empty() || absl::StrContains(monitor.text(), '}')) {
        return monitor.Refuse("but must be a name; give --monitor");
      }
      options_.monitors.push_back(absl::StrCat("{", monitor.text(), "}"));
    }
    if (!factor) return absl::OkStatus();
    POWDERD_ASSIGN_OR_RETURN(const double number, Number(factor));
    if (number < 0) return factor.Refuse("but must be positive");
    options_.monitors.push_back(factor.value.dump());
    if (!options_.background_monitors.empty()) {
      options_.background_monitors.push_back(options_.monitors.back());
    }
    return absl::OkStatus();
  }

  const Json& keys_;
  Json left_;
  Options& options_;
  uint32_t version_ = 1;
  Setting extra_model_;
  bool unit_chosen_ = false;
};

}  // namespace

absl::StatusOr<bool> ApplyWorkerSettings(Options& options) {
  if (options.poni.empty()) return false;
  POWDERD_ASSIGN_OR_RETURN(const std::string text, options.ReadPoni());
  const absl::StatusOr<Json> keys = ParseWorkerJson(text);
  absl::StatusOr<bool> unit = keys.ok() ? Worker(*keys, options).Apply() : keys.status();
  if (!unit.ok()) return Annotate(unit.status(), options.poni);
  return unit;
}

bool SameWorkerSettings(const std::string& a, const std::string& b) {
  const absl::StatusOr<Json> one = ParseWorkerJson(a);
  const absl::StatusOr<Json> other = ParseWorkerJson(b);
  return one.ok() && other.ok() && WithoutGeometry(*one) == WithoutGeometry(*other);
}

absl::Status RefuseWorkerSettings(const Options& options) {
  POWDERD_ASSIGN_OR_RETURN(const std::string text, options.ReadPoni());
  const absl::StatusOr<Json> keys = ParseWorkerJson(text);
  if (!keys.ok() || !(IsOfWorker(*keys) || keys->contains("nbpt_rad"))) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "this is pyFAI's worker JSON, whose settings only `powder integrate`, `powder bridge` and "
      "powderd.integrate apply; register a PONI file, and give the settings as options");
}

}  // namespace powderd::job
