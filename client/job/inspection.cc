#include "client/job/inspection.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/formats/printable.h"
#include "client/formats/scan/scan_names.h"
#include "client/formats/values/unasked.h"
#include "client/job/scan_source.h"
#include "client/job/several_options.h"
#include "client/job/worker_settings.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

constexpr size_t kMostTexts = 3;
constexpr size_t kLongestText = 40;
constexpr size_t kMostScans = 5;
constexpr size_t kWidestColumn = 36;
constexpr uint64_t kMostValuesAtOnce = 1 << 24;
constexpr uint64_t kMostOpens = 1 << 16;  // Of datasets, in all files together.

// In the order of client::PixelType.
constexpr std::array kTypeNames = {"uint8",  "int8",  "uint16", "int16",
                                   "uint32", "int32", "float32"};

void Summarize(const formats::FrameValues& read, uint64_t frames, OfferedValue& value) {
  value.units = read.field.units;
  const std::vector<std::string>& texts = read.field.texts;
  value.text_count = texts.size();
  value.texts.assign(texts.begin(), texts.begin() + std::min(texts.size(), kMostTexts));
  for (uint64_t place = 0; place < frames; ++place) {
    if (std::isnan(read[place])) ++value.unknown;
    if (!texts.empty()) continue;
    value.low = std::fmin(value.low, read[place]);
    value.high = std::fmax(value.high, read[place]);
  }
}

absl::Status AddValues(const Options& options, const formats::ScanReader& scan, Inspection& found) {
  std::vector<std::string> files;
  formats::ValueCatalog catalog(scan, files, options.tables);
  POWDERD_RETURN_IF_ERROR(catalog.Load(/*thorough=*/true));
  std::ranges::move(catalog.remarks(), std::back_inserter(found.remarks));
  std::map<const formats::Offer*, std::string> kept;
  for (const formats::UnaskedValues& each : formats::ReadUnasked(catalog, {}, found.remarks)) {
    kept[each.offer] = each.named.values.field.name;
  }
  const std::vector<formats::Offer>& offers = catalog.offers();
  formats::FrameSelection frames = scan.selection();
  const uint64_t most_files = std::max<uint64_t>(kMostOpens / (offers.size() + 1), 2);
  if (std::min<uint64_t>(scan.locations().size(), frames.count) > most_files) {
    found.value_step = (frames.count + most_files - 1) / most_files;
    frames.count = (frames.count + found.value_step - 1) / found.value_step;
    frames.step *= found.value_step;
  }
  const size_t batch = std::max<uint64_t>(kMostValuesAtOnce / frames.count, 1);
  for (size_t first = 0; first < offers.size(); first += batch) {
    std::vector<formats::ValueRequest> requests;
    for (size_t i = first; i < std::min(first + batch, offers.size()); ++i) {
      requests.push_back({offers[i]});
    }
    const formats::ValueAnswers answers = catalog.Read(requests, frames);
    for (size_t k = 0; k < answers.size(); ++k) {
      const formats::Offer& offer = offers[first + k];
      OfferedValue& value = found.values.emplace_back(OfferedValue{
          .name = catalog.NameOf(offer), .source = offer.origin, .kept_as = kept[&offer]});
      if (answers[k].ok()) {
        Summarize(*answers[k], answers[k]->field.constant ? 1 : frames.count, value);
        if (answers[k]->field.constant) value.unknown *= frames.count;
      } else {
        value.problem = std::string(answers[k].status().message());
      }
    }
  }
  std::ranges::stable_sort(found.values, {}, [](const OfferedValue& value) {
    return std::tuple(value.kept_as.empty(), !value.problem.empty(),
                      !(value.low < value.high || value.text_count > 1));
  });
  return absl::OkStatus();
}

std::string Counted(uint64_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string Range(const OfferedValue& value) {
  if (!value.problem.empty()) return "(" + value.problem + ")";
  std::vector<std::string> parts;
  for (const std::string& text : value.texts) {
    parts.push_back(
        absl::StrCat("'", text.substr(0, kLongestText), text.size() > kLongestText ? "...'" : "'"));
  }
  if (value.text_count > value.texts.size()) {
    parts.push_back(absl::StrCat("... (", value.text_count, " texts)"));
  }
  if (!std::isnan(value.low)) {
    // Times since 1970 differ only in their last digits.
    const int digits = std::abs(value.low) >= 1e9 && std::abs(value.low) < 1e10 ? 13 : 7;
    parts.push_back(absl::StrFormat("%.*g", digits, value.low));
    if (value.high > value.low)
      absl::StrAppendFormat(&parts.back(), " to %.*g", digits, value.high);
    if (!value.units.empty()) absl::StrAppend(&parts.back(), " ", value.units);
  }
  if (value.unknown > 0) parts.push_back("none for " + Counted(value.unknown, "frame"));
  return absl::StrJoin(parts, ", ");
}

void AddValueLines(const Inspection& found, std::vector<std::string>& lines) {
  lines.push_back(
      absl::StrCat("Values for --keep, --monitor, --group-by and --map",
                   found.value_step > 1 ? absl::StrCat(", of one frame in ", found.value_step) : "",
                   ". Those with * are kept unasked."));
  std::vector<std::array<std::string, 3>> rows;
  std::array<size_t, 2> widths{};
  for (const OfferedValue& value : found.values) {
    const bool renamed = !value.kept_as.empty() && value.kept_as != value.name;
    rows.push_back({formats::Printable((value.kept_as.empty() ? "  " : "* ") + value.name),
                    formats::Printable(Range(value)),
                    value.source + (renamed ? ", kept as " + value.kept_as : "")});
    for (size_t i = 0; i < widths.size(); ++i) {
      if (rows.back()[i].size() <= kWidestColumn)
        widths[i] = std::max(widths[i], rows.back()[i].size());
    }
  }
  for (const auto& [name, range, source] : rows) {
    lines.push_back(absl::StrFormat("%-*s  %-*s  %s", widths[0], name, widths[1], range, source));
  }
}

}  // namespace

absl::StatusOr<Inspection> Inspect(const Options& given) {
  Options options = given;
  POWDERD_ASSIGN_OR_RETURN(const auto arm, ReadGoniometer(options));
  if (arm) {
    ReplacePoni(arm->Poni({}), options);
    options.positions = arm->motors();
    options.wavelength = WavelengthOf::kPoni;
  }
  POWDERD_RETURN_IF_ERROR(ApplyWorkerSettings(options).status());
  options.monitors.clear();
  absl::StatusOr<std::unique_ptr<formats::ScanReader>> opened = OpenScan(options, {});
  POWDERD_RETURN_IF_ERROR(AsInputError(opened.status()));
  ScanSource source(*std::move(opened));
  formats::ScanReader& scan = source.scan();
  Inspection found{.files = scan.files().size(),
                   .total_frames = scan.total_frames() + scan.structure().tail,
                   .frames = scan.frames() + scan.tail_frames(),
                   .shape = scan.shape(),
                   .type = kTypeNames.at(static_cast<size_t>(scan.pixel_type())),
                   .mesh = scan.structure().mesh,
                   .remarks = scan.remarks()};
  for (const formats::Location& location : scan.locations())
    found.scans.push_back(location.ToString());
  POWDERD_RETURN_IF_ERROR(
      formats::WithRemarks(AsInputError(AddValues(options, scan, found)), scan.remarks()));

  absl::StatusOr<Inputs> inputs = source.Inspect(options, {});
  const absl::Status status = inputs.ok() ? source.Judge({}, *inputs) : inputs.status();
  if (!status.ok()) {
    found.remarks.push_back(
        absl::StrCat("warning: `powder integrate` would refuse: ", status.message()));
    return found;
  }
  found.masks = inputs->geometry.MaskNames();
  found.pixel_rule = inputs->rule.Summary(found.masks);
  if (options.poni.empty()) {
    found.remarks.emplace_back("note: with --poni, the detector's own mask and markers count too");
  }
  return found;
}

std::string Format(const Inspection& found) {
  const std::span<const std::string> scans = found.scans;
  std::vector<std::string> lines = {
      absl::StrCat("Scan: ", absl::StrJoin(scans.first(std::min(scans.size(), kMostScans)), ", "),
                   scans.size() > kMostScans ? ", ..." : "", " (", Counted(found.files, "file"),
                   ")"),
      absl::StrCat("Frames: ", found.total_frames, " of ", found.shape.ToString(), " pixels, ",
                   found.type)};
  std::string& frames = lines.back();
  if (!found.mesh.empty())
    absl::StrAppend(&frames, ", in a mesh of ", absl::StrJoin(found.mesh, " x "));
  if (found.frames < found.total_frames) absl::StrAppend(&frames, "; ", found.frames, " selected");
  if (!found.pixel_rule.empty()) lines.push_back("Rule for " + found.pixel_rule);
  lines.insert(lines.end(), found.remarks.begin(), found.remarks.end());
  lines.emplace_back();
  AddValueLines(found, lines);
  std::string text;
  for (const std::string& line : lines) absl::StrAppend(&text, formats::Printable(line), "\n");
  return text;
}

}  // namespace powderd::job
