#include "client/job/scan_values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <map>
#include <span>
#include <string_view>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/formats/result/job_record.h"
#include "client/formats/values/unasked.h"
#include "client/job/report.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

using formats::NamedValues;

constexpr std::string_view kMotorUnits[] = {"m",  "cm",  "mm",     "um",      "\u00b5m", "micron",
                                            "nm", "deg", "degree", "degrees", "rad",     "mrad"};
constexpr std::string_view kMotorWords[] = {"row",   "column",   "col",   "theta", "th",
                                            "omega", "phi",      "chi",   "rot",   "rotation",
                                            "pos",   "position", "motor", "mot"};
constexpr std::string_view kNoMotors[] = {"flux", "index", "idx", "delay",
                                          "max",  "day",   "key", "hz"};

formats::ValueCatalog CatalogOf(const Options& options, const formats::ScanReader& scan,
                                std::vector<std::string>& files) {
  const auto arrays = [&options](const std::string& name) {
    const Content* content = options.ContentOf(name);
    return content != nullptr ? &content->values : nullptr;
  };
  return {scan, files, options.tables, arrays};
}

// Such as x, samy, sample_z or anything in millimetres.
bool MayBeMotor(const formats::MetadataField& field) {
  if (std::ranges::count(kMotorUnits, field.units) > 0) return true;
  if (!field.units.empty()) return false;
  const std::vector<std::string> words = absl::StrSplit(
      absl::AsciiStrToLower(field.name), absl::ByAnyChar("_ .-0123456789"), absl::SkipEmpty());
  return std::ranges::any_of(words, [](const std::string& word) {
    if (std::ranges::count(kMotorWords, word) > 0) return true;
    return word.back() >= 'x' && word.back() <= 'z' && std::ranges::count(kNoMotors, word) == 0 &&
           (word.size() <= 5 || word.starts_with("sam"));
  });
}

// Those that the files call motors, or else those that look it.
std::vector<size_t> MovingMotors(std::span<const NamedValues> all) {
  std::vector<size_t> named;
  std::vector<size_t> likely;
  for (size_t i = 0; i < all.size(); ++i) {
    const formats::MetadataField& field = all[i].values.field;
    // BLISS has its clocks among the positioners.
    if (field.constant || !field.texts.empty() || field.units == "s" || field.name == "epoch" ||
        absl::StrContains(absl::AsciiStrToLower(field.name), "time")) {
      continue;
    }
    if (all[i].role == formats::Offer::kMotor) named.push_back(i);
    if (MayBeMotor(field)) likely.push_back(i);
  }
  return named.empty() ? likely : named;
}

// The name is empty unless the word is NAME=VALUE.
std::pair<std::string, std::string> SplitName(const std::string& word) {
  const size_t at = word.find_first_of("=<>!?:{[(/");
  if (at == 0 || at == std::string::npos || word[at] != '=' || word[at + 1] == '=')
    return {"", word};
  return {std::string(absl::StripAsciiWhitespace(word.substr(0, at))),
          std::string(absl::StripAsciiWhitespace(word.substr(at + 1)))};
}

// Returns the place in `asked` of each word. One that is the NAME of another stands for it.
absl::StatusOr<std::vector<size_t>> ReadAsked(formats::ValueCatalog& catalog,
                                              std::span<const std::string> words,
                                              std::vector<NamedValues>& asked) {
  std::vector<std::string> names;
  std::vector<std::string> values;
  std::map<std::string, std::string> defined;
  for (const std::string& word : words) {
    auto [name, value] = SplitName(word);
    if (name.empty() && defined.contains(value)) name = std::exchange(value, defined[value]);
    if (!name.empty()) defined[name] = value;
    if (value.empty()) return UsageError(word + ": the value is missing");
    names.push_back(std::move(name));
    values.push_back(std::move(value));
  }
  POWDERD_ASSIGN_OR_RETURN(std::vector<NamedValues> read, catalog.Evaluate(values));
  std::vector<size_t> places;
  for (size_t i = 0; i < read.size(); ++i) {
    formats::MetadataField& field = read[i].values.field;
    if (!names[i].empty()) field.name = formats::StoredName(names[i]);
    field.asked = true;
    formats::Collapse(read[i].values);
    const auto same = std::ranges::find(
        asked, field.name, [](const NamedValues& other) { return other.values.field.name; });
    const bool taken =
        same != asked.end()
            ? !formats::AreSame(same->values, read[i].values, catalog.scan().frames())
            : field.name == formats::kFileField && values[i] != formats::kFileField;
    if (taken) {
      return UsageError(absl::StrCat(words[i], ": another value has the name ", field.name,
                                     "; give it its own, as in 'other=", values[i], "'"));
    }
    places.push_back(same - asked.begin());
    if (same == asked.end()) asked.push_back(std::move(read[i]));
  }
  return places;
}

absl::Status CheckMonitor(const std::string& word, const formats::FrameValues& monitor) {
  const formats::MetadataField& field = monitor.field;
  if (!field.texts.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the monitor ", word, " is text, such as '", field.texts[0], "'"));
  }
  const double value = field.constant.value_or(1);
  if (value > 0 && std::isfinite(value)) return absl::OkStatus();
  return UsageError(absl::StrCat("the monitor ", word, " is ", value,
                                 " for every frame, but must be positive and finite"));
}

}  // namespace

absl::StatusOr<std::vector<double>> ReadMonitor(const Options& options,
                                                const formats::ScanReader& scan,
                                                std::vector<std::string>& files) {
  if (options.monitors.empty()) return std::vector<double>();
  POWDERD_ASSIGN_OR_RETURN(const std::vector<NamedValues> factors,
                           CatalogOf(options, scan, files).Evaluate(options.monitors));
  for (size_t i = 0; i < factors.size(); ++i) {
    POWDERD_RETURN_IF_ERROR(CheckMonitor(options.monitors[i], factors[i].values));
  }
  const formats::FrameSelection& frames = scan.selection();
  std::vector<double> monitor(frames[frames.count - 1] + 1, NAN);
  for (uint64_t place = 0; place < frames.count; ++place) {
    double& product = monitor[frames[place]] = 1;
    // Two negative factors must not make a good monitor.
    for (size_t i = 0; i < factors.size() && product > 0; ++i) product *= factors[i].values[place];
  }
  return monitor;
}

absl::StatusOr<Metadata> ReadMetadata(const Options& options, const formats::ScanReader& scan,
                                      std::vector<std::string>& files) {
  std::vector<std::string> words = options.keep;
  words.insert(words.end(), options.group_by.begin(), options.group_by.end());
  words.insert(words.end(), options.map_motors.begin(), options.map_motors.end());
  formats::ValueCatalog catalog = CatalogOf(options, scan, files);
  POWDERD_RETURN_IF_ERROR(catalog.Load());
  if (!options.tables.empty() && words.empty() && options.monitors.empty() &&
      options.background_monitors.empty()) {
    return UsageError("--table: name its columns with --keep, --monitor, --group-by or --map");
  }
  std::vector<NamedValues> all;
  POWDERD_ASSIGN_OR_RETURN(const std::vector<size_t> places, ReadAsked(catalog, words, all));
  const std::span<const size_t> rest = std::span(places).subspan(options.keep.size());
  const auto motors = rest.begin() + std::ssize(options.group_by);
  Metadata metadata{.group_by = {rest.begin(), motors},
                    .map_motors = {motors, rest.end()},
                    .remarks = catalog.remarks()};
  for (size_t i = 0; i < all.size(); ++i) {
    const auto lacking =
        std::ranges::count_if(all[i].values.values, [](double value) { return std::isnan(value); });
    if (lacking == 0 || std::ranges::count(rest, i) > 0) continue;
    metadata.remarks.push_back(absl::StrCat("warning: ", all[i].values.field.name,
                                            " is not known for ", lacking, " of the frames"));
  }
  for (formats::UnaskedValues& unasked : formats::ReadUnasked(catalog, all, metadata.remarks)) {
    all.push_back(std::move(unasked.named));
  }
  metadata.motors = MovingMotors(all);
  for (NamedValues& named : all) metadata.kept.push_back(std::move(named.values));
  return metadata;
}

formats::FrameValues ReadExposure(const formats::ScanReader& scan) {
  std::vector<std::string> files;
  formats::ValueCatalog catalog(scan, files);
  catalog.Load().IgnoreError();  // Only a table can fail.
  for (const formats::Offer& offer : catalog.offers()) {
    if (offer.rank != formats::Offer::kStandard || offer.names[0] != formats::kExposureField)
      continue;
    absl::StatusOr<formats::FrameValues> read =
        std::move(catalog.Read(std::array{formats::ValueRequest{offer}}, scan.selection())[0]);
    if (!read.ok()) break;
    formats::Collapse(*read);
    return *std::move(read);
  }
  return {.field = {.constant = NAN}};
}

absl::StatusOr<std::string> RewriteValue(const Options& options, const std::string& value,
                                         OperandRewriter rewrite) {
  const auto operand = [&](std::string text) -> absl::StatusOr<std::string> {
    const auto list = formats::ListLocation(text);
    POWDERD_ASSIGN_OR_RETURN(const formats::Slice slice,
                             list ? list->second : formats::Slice::Take(text));
    POWDERD_ASSIGN_OR_RETURN(text, rewrite(list ? list->first.ToString() : text));
    return text + slice.text();
  };
  if (double number = 0; absl::SimpleAtod(value, &number)) return value;
  const absl::StatusOr<formats::Formula> formula = formats::Formula::Parse(value);
  if (options.contents.contains(value) || formats::ListLocation(value) || !formula.ok()) {
    return operand(value);
  }
  std::vector<std::string> terms;
  for (const std::string& term : formula->terms()) {
    POWDERD_ASSIGN_OR_RETURN(terms.emplace_back(), operand(term));
  }
  // As it stands, it may also be one name.
  return terms == formula->terms() ? value : formula->With(terms);
}

void RecordValues(const Options& options,
                  std::vector<std::pair<std::string, formats::Value>>& settings) {
  const auto absolute = [&options](const std::string& operand) {
    const auto list = formats::ListLocation(operand);
    std::error_code ignored;
    const bool is_file = list && std::filesystem::is_regular_file(list->first.file, ignored);
    return is_file ? options.AbsoluteName(operand) : operand;
  };
  std::vector<std::string> monitors;
  for (const std::string& monitor : options.monitors) {
    monitors.push_back(RewriteValue(options, monitor, absolute).value_or(monitor));
  }
  if (monitors.size() == 1) settings.emplace_back("monitor", monitors[0]);
  if (monitors.size() > 1) settings.emplace_back("monitor", std::move(monitors));
  std::vector<std::string> tables;
  for (const std::string& table : options.tables) tables.push_back(formats::AbsolutePath(table));
  if (!tables.empty()) settings.emplace_back("table", std::move(tables));
}

}  // namespace powderd::job
