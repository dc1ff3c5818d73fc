#include "client/job/scan_values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/formats/result/job_record.h"
#include "client/formats/units.h"
#include "client/formats/values/text_values.h"
#include "client/formats/values/unasked.h"
#include "client/job/motor_map.h"
#include "client/job/report.h"
#include "client/job/reworded.h"
#include "client/job/row_values.h"
#include "client/job/value_names.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

using formats::NamedValues;

constexpr size_t kMostMotors = 256;
constexpr size_t kMostFactors = 4;
constexpr std::string_view kMotorWords[] = {"row",   "column",   "col",   "theta", "th",
                                            "omega", "phi",      "chi",   "rot",   "rotation",
                                            "pos",   "position", "motor", "mot"};
constexpr std::string_view kNoMotors[] = {"flux", "index", "idx", "delay",
                                          "max",  "day",   "key", "hz"};

formats::ValueCatalog CatalogOf(const Options& options, const formats::ScanReader& scan,
                                std::vector<std::string>& files) {
  const auto arrays = [&options](const std::string& name, bool& is_grid) {
    const Content* content = options.ContentOf(name);
    is_grid = content != nullptr && content->is_grid;
    return content != nullptr ? &content->values : nullptr;
  };
  return {scan, files, options.tables, arrays};
}

const std::string& NameOf(const NamedValues& named) { return named.values.field.name; }

// Such as x, samy, sample_z or anything in millimetres.
bool MayBeMotor(const formats::MetadataField& field) {
  if (const std::string& units = field.units; !units.empty()) {
    // With capitals, they are amperes or millimoles.
    return units == absl::AsciiStrToLower(units) &&
           (units == "mrad" || formats::FactorOf(units, formats::kLengthUnits) ||
            formats::FactorOf(units, formats::kAngleUnits));
  }
  const std::vector<std::string> words = absl::StrSplit(
      absl::AsciiStrToLower(field.name), absl::ByAnyChar("_ .-0123456789"), absl::SkipEmpty());
  return std::ranges::any_of(words, [](const std::string& word) {
    if (std::ranges::count(kMotorWords, word) > 0) return true;
    return word.back() >= 'x' && word.back() <= 'z' && std::ranges::count(kNoMotors, word) == 0 &&
           (word.size() <= 5 || word.starts_with("sam"));
  });
}

bool Moves(const formats::MetadataField& field) {
  // BLISS has its clocks among the positioners.
  return !field.constant && field.texts.empty() && field.units != "s" && field.name != "epoch" &&
         !absl::StrContains(absl::AsciiStrToLower(field.name), "time");
}

// Those that the files call motors, or else those that look it. For a map, also what is asked for.
std::vector<size_t> MovingMotors(std::span<const NamedValues> all, bool for_map) {
  const auto is_motor = [](const NamedValues& each) { return each.role == formats::Offer::kMotor; };
  const bool are_named = std::ranges::any_of(
      all, [&](const NamedValues& each) { return is_motor(each) && Moves(each.values.field); });
  std::vector<size_t> motors;
  for (size_t i = 0; i < all.size(); ++i) {
    const formats::MetadataField& field = all[i].values.field;
    const bool counts =
        (are_named ? is_motor(all[i]) : MayBeMotor(field)) || (for_map && field.asked);
    if (counts && Moves(field)) motors.push_back(i);
  }
  return motors;
}

// Those of headers and sidecars that move, which are otherwise not read unasked.
void AddImageMotors(formats::ValueCatalog& catalog, std::vector<NamedValues>& all) {
  std::vector<formats::ValueRequest> requests;
  for (const formats::Offer& offer : catalog.offers()) {
    const bool may_be = offer.role == formats::Offer::kMotor || offer.origin == "sidecar" ||
                        (offer.origin == "header" && MayBeMotor({.name = offer.names[0]}));
    if (may_be && !offer.unasked && requests.size() < kMostMotors) requests.push_back({offer});
  }
  formats::ValueAnswers answers = catalog.Read(requests, catalog.scan().selection());
  for (size_t i = 0; i < answers.size(); ++i) {
    if (!answers[i].ok()) continue;
    NamedValues motor{*std::move(answers[i]), requests[i].offer.role};
    formats::MetadataField& field = motor.values.field;
    field.name = formats::StoredName(requests[i].offer.names[0]);
    formats::Collapse(motor.values);
    if (Moves(field) && (motor.role == formats::Offer::kMotor || MayBeMotor(field)) &&
        std::ranges::count(all, field.name, NameOf) == 0) {
      all.push_back(std::move(motor));
    }
  }
}

absl::Status GiveName(const std::string& word, const Definition& definition,
                      formats::MetadataField& field) {
  if (!definition.name.empty()) field.name = formats::StoredName(definition.name);
  if (definition.units.empty()) return absl::OkStatus();
  if (!field.units.empty() && field.units != definition.units) {
    return UsageError(absl::StrCat(word, ": the value is in ", field.units,
                                   "; convert it with arithmetic, if only with *1"));
  }
  field.units = definition.units;
  return absl::OkStatus();
}

struct Asked {
  std::vector<NamedValues> all{};  // No two have one name.
  std::vector<size_t> places{};    // Of each of AskedWords().
  std::string grid{};              // A monitor that has rows and columns of its own.
};

// It reads the monitors too, where there may be something to say about them.
absl::StatusOr<Asked> ReadAsked(const Options& options, formats::ValueCatalog& catalog) {
  const std::vector<std::string> words = AskedWords(options);
  ValueNames names(options, catalog);
  std::vector<Definition> definitions;
  std::vector<std::string> values;
  for (const std::string& word : words) {
    POWDERD_ASSIGN_OR_RETURN(definitions.emplace_back(), names.Resolve(word));
    values.push_back(definitions.back().value);
  }
  if (options.map || catalog.scan().images() != nullptr) {
    POWDERD_ASSIGN_OR_RETURN(const auto monitors, names.Expand(options.monitors));
    values.insert(values.end(), monitors.begin(), monitors.end());
  }
  POWDERD_ASSIGN_OR_RETURN(std::vector<NamedValues> read, catalog.Evaluate(values));
  Asked asked;
  for (size_t i = words.size(); i < read.size(); ++i) {
    if (read[i].is_grid) asked.grid = options.monitors[i - words.size()];
  }
  for (size_t i = 0; i < words.size(); ++i) {
    formats::MetadataField& field = read[i].values.field;
    POWDERD_RETURN_IF_ERROR(GiveName(words[i], definitions[i], field));
    field.asked = true;
    formats::Collapse(read[i].values);
    const auto same = std::ranges::find(asked.all, field.name, NameOf);
    const bool taken =
        same != asked.all.end()
            ? !formats::AreSame(same->values, read[i].values, catalog.scan().frames())
            : field.name == formats::kFileField && values[i] != formats::kFileField;
    if (taken) {
      return UsageError(absl::StrCat(words[i], ": another value has the name ", field.name,
                                     "; give it its own, as in 'other=", values[i], "'"));
    }
    asked.places.push_back(same - asked.all.begin());
    if (same == asked.all.end()) asked.all.push_back(std::move(read[i]));
  }
  return asked;
}

// In a snake, a list with rows and columns may go by position, or by the order of the frames. Only
// the motors that show the snake are sure. Others are refused, or not kept if nobody has asked.
absl::Status CheckGrids(const Options& options, uint64_t frames, std::span<const size_t> motors,
                        Asked& asked) {
  if (!options.map || !options.group_by.empty()) return absl::OkStatus();
  if (asked.grid.empty() && std::ranges::none_of(asked.all, &NamedValues::is_grid)) {
    return absl::OkStatus();
  }
  const formats::ResultDescription rows{.frames = frames, .merge = options.stream.merge};
  std::vector<formats::FrameValues> points;
  for (const size_t motor : motors) {
    const formats::FrameValues& values = asked.all[motor].values;
    points.push_back({values.field});
    for (uint64_t row = 0; row < rows.rows(); ++row) {
      points.back().values.push_back(RowValue(values, rows, row));
    }
  }
  const std::optional<formats::MapShape> grid = FindGrid(points, !options.map_motors.empty());
  if (!options.map->snake && !(grid && grid->snake)) return absl::OkStatus();
  const auto is_in_doubt = [&grid](const NamedValues& each) {
    return each.is_grid && !each.values.field.constant &&
           !(grid && std::ranges::count(grid->axes, NameOf(each), &formats::MapAxis::name) > 0);
  };
  for (const NamedValues& each : asked.all) {
    if (each.values.field.asked && is_in_doubt(each)) asked.grid = NameOf(each);
  }
  std::erase_if(asked.all, is_in_doubt);
  if (asked.grid.empty()) return absl::OkStatus();
  return UsageError(absl::StrCat(
      asked.grid,
      " has rows and columns, so in a snake it may be stored by position or in the order of the "
      "frames; for the latter write [:] after a dataset's name or ravel an array, and for the "
      "former reverse every second row first"));
}

absl::Status CheckMonitor(const std::string& word, const formats::FrameValues& monitor) {
  const formats::MetadataField& field = monitor.field;
  if (!field.texts.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the monitor ", word, " is text, such as '", formats::SomeWord(field), "'"));
  }
  const double value = field.constant.value_or(1);
  if (value > 0 && std::isfinite(value)) return absl::OkStatus();
  return UsageError(absl::StrCat("the monitor ", word, " is ", value,
                                 " for every frame, but must be positive and finite"));
}

// An array of a few numbers may have been meant as several monitors.
absl::Status AdviseOnFactors(const Options& options, uint64_t frames, const absl::Status& error) {
  for (const std::string& monitor : options.monitors) {
    const Content* content = options.ContentOf(monitor);
    const size_t count = content != nullptr ? content->values.values.size() : 0;
    if (count < 2 || count > kMostFactors || count == frames) continue;
    return Reworded(error,
                    absl::StrCat(error.message(), ". Numbers to multiply are written as one: ",
                                 absl::StrJoin(content->values.values, "*")));
  }
  return error;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ExpandNames(const Options& options,
                                                     const formats::ScanReader& scan,
                                                     const std::vector<std::string>& values) {
  std::vector<std::string> files;
  formats::ValueCatalog catalog = CatalogOf(options, scan, files);
  return ValueNames(options, catalog).Expand(values);
}

absl::StatusOr<std::vector<double>> ReadMonitor(const Options& options,
                                                const formats::ScanReader& scan,
                                                std::vector<std::string>& files) {
  if (options.monitors.empty()) return std::vector<double>();
  formats::ValueCatalog catalog = CatalogOf(options, scan, files);
  POWDERD_ASSIGN_OR_RETURN(const auto values,
                           ValueNames(options, catalog).Expand(options.monitors));
  const absl::StatusOr<std::vector<NamedValues>> read = catalog.Evaluate(values);
  if (!read.ok()) return AdviseOnFactors(options, scan.total_frames(), read.status());
  const std::vector<NamedValues>& factors = *read;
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

absl::StatusOr<std::vector<formats::FrameValues>> ReadNumbers(const Options& options,
                                                              const formats::ScanReader& scan,
                                                              const std::vector<std::string>& words,
                                                              std::vector<std::string>& files) {
  formats::ValueCatalog catalog = CatalogOf(options, scan, files);
  ValueNames names(options, catalog);
  std::vector<Definition> definitions;
  std::vector<std::string> values;
  for (const std::string& word : words) {
    POWDERD_ASSIGN_OR_RETURN(definitions.emplace_back(), names.Resolve(word));
    values.push_back(definitions.back().value);
  }
  POWDERD_ASSIGN_OR_RETURN(std::vector<NamedValues> read, catalog.Evaluate(values));
  std::vector<formats::FrameValues> numbers;
  for (size_t i = 0; i < words.size(); ++i) {
    formats::MetadataField& field = read[i].values.field;
    if (!field.texts.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(words[i], " is text, such as '",
                                                     formats::SomeWord(field), "', and no number"));
    }
    POWDERD_RETURN_IF_ERROR(GiveName(words[i], definitions[i], field));
    numbers.push_back(std::move(read[i].values));
  }
  return numbers;
}

absl::StatusOr<Metadata> ReadMetadata(const Options& options, const formats::ScanReader& scan,
                                      std::vector<std::string>& files) {
  formats::ValueCatalog catalog = CatalogOf(options, scan, files);
  POWDERD_RETURN_IF_ERROR(catalog.Load());
  if (!options.tables.empty() && AskedWords(options).empty() && options.monitors.empty() &&
      options.background_monitors.empty()) {
    return UsageError("--table: name its columns with --keep, --monitor, --group-by or --map");
  }
  POWDERD_ASSIGN_OR_RETURN(Asked asked, ReadAsked(options, catalog));
  std::vector<NamedValues>& all = asked.all;
  const std::span<const size_t> rest = std::span(asked.places).subspan(options.keep.size());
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
  const bool has_counts = options.map && options.map_motors.empty();
  if (has_counts && scan.images() != nullptr) AddImageMotors(catalog, all);
  POWDERD_RETURN_IF_ERROR(CheckGrids(
      options, scan.frames(), has_counts ? MovingMotors(all, true) : metadata.map_motors, asked));
  metadata.motors = MovingMotors(all, has_counts);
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
  bool differs = false;
  for (const std::string& term : formula->terms()) {
    POWDERD_ASSIGN_OR_RETURN(const std::string rewritten, operand(term));
    differs |= rewritten != term;
    terms.push_back(absl::StrCat("{", rewritten, "}"));
  }
  // As it stands, it may also be one name.
  return differs ? formula->With(terms) : value;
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
