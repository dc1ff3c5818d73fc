#include "client/powder/option_flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>
#include <variant>

#include "absl/strings/str_cat.h"
#include "client/job/several_options.h"

namespace powderd::cli {
namespace {

std::string Shown(const std::optional<formats::Value>& value) {
  if (!value) return "";
  if (const auto* count = std::get_if<int64_t>(&*value)) return absl::StrCat(*count);
  if (const auto* number = std::get_if<double>(&*value)) return absl::StrCat(*number);
  return std::get<std::string>(*value);
}

// The words of `flag`: those before the first --detector, and then those after each.
std::vector<CLI::results_t> ByDetector(const CLI::App& app, const job::Option& option) {
  const CLI::Option* const flag = app.get_option(option.Flag());
  const CLI::Option* const detector = app.get_option("--detector");
  std::vector<CLI::results_t> words(1 + detector->count() / 2);
  size_t place = 0;
  size_t detector_words = 0;
  for (const CLI::Option* each : app.parse_order()) {
    if (each == detector) ++detector_words;
    if (each != flag) continue;
    CLI::results_t& own = words.at(detector_words / 2);
    if (option.field.type == "bool") {
      own = {"true"};
    } else {
      own.push_back(flag->results().at(place++));
    }
  }
  return words;
}

void RefuseRepeat(const CLI::App& app, const job::Option& option) {
  const char* hint = "";
  if (option.name == "sectors") hint = "; list the sectors with commas, as in -10:10,80:100";
  if (option.name == "poni" && app.get_option_no_throw("--detector") != nullptr) {
    hint = "; for several detectors, give --detector SCAN PONI for each";
  }
  throw CLI::ValidationError(absl::StrCat(option.Flag(), " may be given only once", hint));
}

// With `by_detector`, the words after a --detector are its own.
CLI::Option* AddFlag(CLI::App& app, job::Options& options, const job::Option& option,
                     bool by_detector) {
  const job::Field& field = option.field;
  const auto set = [&app, option, &options, by_detector](CLI::results_t words) {
    if (by_detector && app.count("--detector") > 0) {
      CLI::Option* const detector = app.get_option("--detector");
      if (!detector->get_callback_run()) detector->run_callback();
      const std::vector<CLI::results_t> all = ByDetector(app, option);
      for (size_t i = 1; i < all.size(); ++i) {
        if (!all[i].empty()) options.detectors.at(i - 1)[option.name] = all[i];
      }
      words = all[0];
      if (words.empty()) return true;
    }
    if (!option.field.repeats && words.size() > option.field.words) RefuseRepeat(app, option);
    const absl::Status status = option.Set(words, options);
    if (!status.ok()) throw CLI::ValidationError(std::string(status.message()));
    return true;
  };
  const std::string flag = (option.name == "output" ? "-o," : "") + option.Flag();
  if (field.type == "bool") {
    const std::string word = field.on_by_default ? "false" : "true";
    return app.add_flag_callback(flag, [set, word] { set({word}); }, option.help);
  }
  const bool positional = !flag.starts_with('-');
  const std::string help =
      absl::StrCat(option.help, field.repeats && !positional ? ". May be repeated" : "");
  CLI::Option* added = app.add_option(flag, CLI::callback_t(set), help)->take_all();
  if (positional) return added->expected(-1)->allow_extra_args()->type_name(field.placeholder);
  // A wildcard after it must not add to the scan.
  if (field.repeats && field.type == "path") {
    return added->expected(-1)->allow_extra_args()->option_text(field.placeholder + "...");
  }
  const std::string shown = Shown(field.get());
  return added->expected(static_cast<int>(field.words))
      ->option_text(field.placeholder + (shown.empty() ? "" : " [" + shown + "]"));
}

}  // namespace

void AddOptions(CLI::App& app, job::Options& options, std::initializer_list<job::Group> groups,
                std::initializer_list<std::string_view> names) {
  const bool several = std::ranges::count(groups, job::Group::kSeveral) > 0;
  for (const job::Option& option : job::OptionTable(options)) {
    if (std::ranges::count(groups, option.group) + std::ranges::count(names, option.name) > 0) {
      AddFlag(app, options, option, several && job::IsOfDetector(option.name))
          ->group(job::HeadingOf(option.group));
    }
  }
}

}  // namespace powderd::cli
