#include "client/powder/option_flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <variant>

#include "absl/strings/str_cat.h"

namespace powderd::cli {
namespace {

std::string Shown(const std::optional<formats::Value>& value) {
  if (!value) return "";
  if (const auto* count = std::get_if<int64_t>(&*value)) return absl::StrCat(*count);
  if (const auto* number = std::get_if<double>(&*value)) return absl::StrCat(*number);
  return std::get<std::string>(*value);
}

CLI::Option* AddFlag(CLI::App& app, job::Options& options, const job::Option& option) {
  const job::Field& field = option.field;
  const auto set = [option, &options](const CLI::results_t& words) {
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
  CLI::Option* added = app.add_option(flag, CLI::callback_t(set), help);
  if (field.repeats) added->take_all();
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
  for (const job::Option& option : job::OptionTable(options)) {
    if (std::ranges::count(groups, option.group) + std::ranges::count(names, option.name) > 0) {
      AddFlag(app, options, option)->group(job::HeadingOf(option.group));
    }
  }
}

}  // namespace powderd::cli
