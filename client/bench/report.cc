#include "client/bench/report.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/formats/printable.h"
#include "client/job/reductions.h"

namespace powderd::bench {
namespace {

using Figure = std::optional<double>;  // Unset if it was not measured.
using Json = nlohmann::ordered_json;
using Cells = std::vector<std::string>;

Figure Median(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Figure Divide(Figure numerator, Figure denominator) {
  if (!numerator || !denominator || *denominator == 0) return std::nullopt;
  return *numerator / *denominator;
}

// The least value that `share` of them do not exceed.
Figure Percentile(std::vector<double> values, double share) {
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  return values[static_cast<size_t>(std::ceil(share * static_cast<double>(values.size()))) - 1];
}

std::vector<double> Runs(const std::map<Measurement, std::vector<double>>& all, Measurement which) {
  return all.contains(which) ? all.at(which) : std::vector<double>();
}

// The figures of a row, under their keys in JSON.
class Figures {
 public:
  explicit Figures(const RowReport& row) {
    Add("pixels_per_frame", row.pixels_per_frame);
    Add("peaks_per_frame", row.peaks_per_frame);
    AddMedian("link_bytes_per_second", row.link_bytes_per_second);
    Add("link_frames_per_second", Divide(Get("link_bytes_per_second"), row.bytes_per_frame));
    AddMedian("download_bytes_per_second", row.download_bytes_per_second);
    Add("download_frames_per_second",
        Divide(Get("download_bytes_per_second"), row.result_bytes_per_frame));
    for (const auto& [name, measurement] : kRates) {
      AddMedian(absl::StrCat(name, "_frames_per_second"), Runs(row.rates, measurement));
    }
    AddShare("engine", "link");
    AddShare("ring", "engine");
    AddShare("client", "grpc");
    Add("client_bytes_per_second",
        Divide(Get("client_frames_per_second"), 1 / row.bytes_per_frame));
    for (const auto& [name, measurement] : kLatencies) {
      const std::vector<double> latencies = Runs(row.latencies, measurement);
      Add(absl::StrCat(name, "_median_seconds"), Median(latencies));
      Add(absl::StrCat(name, "_p99_seconds"), Percentile(latencies, 0.99));
    }
  }

  Figure Get(const std::string& key) const {
    return values_.at(key).is_null() ? Figure() : values_.at(key).get<double>();
  }
  const Json& values() const { return values_; }
  const Json& runs() const { return runs_; }

 private:
  using Named = std::pair<const char*, Measurement>;
  static constexpr Named kRates[] = {
      {"engine", Measurement::kEngine},      {"ring", Measurement::kRing},
      {"ring_copy", Measurement::kRingCopy}, {"client", Measurement::kClient},
      {"grpc", Measurement::kGrpc},          {"bulk", Measurement::kUnderLoad}};
  static constexpr Named kLatencies[] = {{"latency", Measurement::kLatency},
                                         {"under_load", Measurement::kUnderLoad}};

  void Add(const std::string& key, Figure figure) {
    values_[key] = figure ? Json(*figure) : Json();
  }
  void AddMedian(const std::string& key, const std::vector<double>& runs) {
    Add(key, Median(runs));
    runs_[key] = runs;
  }
  void AddShare(const std::string& part, const std::string& whole) {
    Add(part + "_share_of_" + whole,
        Divide(Get(part + "_frames_per_second"), Get(whole + "_frames_per_second")));
  }

  Json values_;
  Json runs_;
};

std::string Decimal(Figure figure, double unit, int decimals, const char* suffix = "") {
  return figure ? absl::StrFormat("%.*f%s", decimals, *figure / unit, suffix) : "-";
}

// "153,000", or "8.5".
std::string Rate(Figure figure) {
  if (figure.value_or(0) < 100) return Decimal(figure, 1, 1);
  std::string text = Decimal(figure, 1, 0);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string Gigabytes(Figure figure) { return Decimal(figure, 1e9, 2); }
std::string Percent(Figure figure) { return Decimal(figure, 0.01, 0, " %"); }
std::string Milliseconds(Figure figure) { return Decimal(figure, 1e-3, 2); }

struct Column {
  const char* title;
  const char* unit;
  const char* key;
  std::string (*format)(Figure);
};

// A table has those with a figure.
constexpr Column kColumns[] = {
    {"Pixels", "a frame", "pixels_per_frame", Rate},
    {"Peaks", "a frame", "peaks_per_frame", Rate},
    {"Link", "GB/s", "link_bytes_per_second", Gigabytes},
    {"Link", "frames/s", "link_frames_per_second", Rate},
    {"Engine", "frames/s", "engine_frames_per_second", Rate},
    {"Share", "of link", "engine_share_of_link", Percent},
    {"Ring", "frames/s", "ring_frames_per_second", Rate},
    {"Share of", "engine", "ring_share_of_engine", Percent},
    {"Ring copy", "frames/s", "ring_copy_frames_per_second", Rate},
    {"Client", "frames/s", "client_frames_per_second", Rate},
    {"Client", "GB/s", "client_bytes_per_second", Gigabytes},
    {"gRPC", "frames/s", "grpc_frames_per_second", Rate},
    {"Share", "of gRPC", "client_share_of_grpc", Percent},
    {"Latency", "median ms", "latency_median_seconds", Milliseconds},
    {"Latency", "99 % ms", "latency_p99_seconds", Milliseconds},
    {"Loaded", "median ms", "under_load_median_seconds", Milliseconds},
    {"Loaded", "99 % ms", "under_load_p99_seconds", Milliseconds},
    {"Bulk", "frames/s", "bulk_frames_per_second", Rate},
};

Cells DescribeReduction(const BenchOptions& options) {
  const std::vector<client::Reduction> reductions = job::ReductionsOf(options, 1);
  if (reductions.empty()) return {};
  const client::Reduction& reduction = reductions.front();
  Cells parts;
  if (reduction.sigma_clip) parts.push_back(absl::StrCat("clip ", reduction.sigma_clip->threshold));
  if (const auto& quantiles = reduction.quantiles) {
    const bool median = quantiles->low == 0.5 && quantiles->high == 0.5;
    parts.push_back(median ? "median"
                           : absl::StrCat("quantiles ", quantiles->low, " to ", quantiles->high));
  }
  if (reduction.pixels) parts.push_back(absl::StrCat("pixels above ", reduction.pixels->cut));
  if (reduction.peaks) parts.emplace_back("peaks");
  return parts;
}

std::string Describe(const Variant& variant, const BenchOptions& options) {
  Cells parts = DescribeReduction(options);
  if (options.bins.size() > 1) parts.push_back(absl::StrCat(variant.bins, " bins"));
  if (variant.geometries != 1) parts.push_back(absl::StrCat(variant.geometries, " geometries"));
  if (variant.azimuth_bins != 0) parts.push_back(absl::StrCat("cake x", variant.azimuth_bins));
  if (variant.error_model != "none") parts.push_back(variant.error_model);
  if (!variant.invalid_pixels) parts.emplace_back("invalid off");
  return parts.empty() ? "default" : absl::StrJoin(parts, ", ");
}

// The first two columns are text, and the rest numbers.
std::string Align(const std::vector<Cells>& lines) {
  std::vector<int> widths(lines.front().size());
  for (const Cells& cells : lines) {
    for (size_t i = 0; i < cells.size(); ++i) {
      widths[i] = std::max(widths[i], static_cast<int>(cells[i].size()));
    }
  }
  std::string text;
  for (const Cells& cells : lines) {
    for (size_t i = 0; i < cells.size(); ++i) {
      absl::StrAppendFormat(&text, "%*s%s", i < 2 ? -widths[i] : widths[i], cells[i],
                            i + 1 < cells.size() ? "  " : "\n");
    }
  }
  return text;
}

Json AzimuthBins(uint32_t bins) { return bins == 0 ? Json() : Json(bins); }

Json ToJson(const RowReport& row) {
  const Figures figures(row);
  Json json = {{"scan", row.scan},
               {"bins", row.variant.bins},
               {"geometries", row.variant.geometries},
               {"azimuth_bins", AzimuthBins(row.variant.azimuth_bins)},
               {"error_model", row.variant.error_model},
               {"invalid_pixels", row.variant.invalid_pixels},
               {"distinct_frames", row.distinct_frames},
               {"bytes_per_frame", row.bytes_per_frame},
               {"result_bytes_per_frame", row.result_bytes_per_frame}};
  json.update(figures.values());
  json["answers_checked"] = row.answers_checked;
  json["runs"] = figures.runs();
  return json;
}

std::vector<Cells> Tabulate(const std::vector<RowReport>& rows, const BenchOptions& options) {
  std::vector<Cells> lines = {{"", "", "kB a"}, {"Scan", "Variant", "frame"}};
  std::vector<Figures> figures;
  for (const RowReport& row : rows) {
    lines.push_back({formats::Printable(row.scan), Describe(row.variant, options),
                     Rate(row.bytes_per_frame / 1e3)});
    figures.emplace_back(row);
  }
  for (const Column& column : kColumns) {
    if (std::ranges::none_of(figures,
                             [&](const Figures& row) { return row.Get(column.key).has_value(); }))
      continue;
    lines[0].emplace_back(column.title);
    lines[1].emplace_back(column.unit);
    for (size_t i = 0; i < rows.size(); ++i) {
      lines[i + 2].push_back(column.format(figures[i].Get(column.key)));
    }
  }
  return lines;
}

}  // namespace

std::string FormatTable(const Report& report, const BenchOptions& options) {
  std::string text =
      absl::StrCat("Daemon    powderd ", formats::Printable(report.server.version), "\n");
  for (const client::DeviceInfo& device : report.server.devices) {
    absl::StrAppend(&text, "Device    ",
                    formats::Printable(device.name + ": " + device.description), "\n");
  }
  for (const auto& [geometry, seconds] : report.geometries) {
    absl::StrAppendFormat(
        &text, "Geometry  %s pixels into %d%s bins: %s matrix entries, registered in %.2f s\n",
        geometry.shape.ToString(), geometry.radial.bins,
        geometry.azimuthal ? absl::StrCat(" x ", geometry.azimuthal->bins) : "",
        Rate(static_cast<double>(geometry.matrix_entries)), seconds);
  }

  absl::StrAppend(
      &text, "\n", Align(Tabulate(report.rows, options)), "\nEach rate is from ",
      options.repeats == 1 ? "one run" : absl::StrCat("the median of ", options.repeats, " runs"),
      " of about ", options.seconds, " s. All answers passed the check.\n");
  if (report.daemon_peak_bytes) {
    absl::StrAppend(&text, "The daemon's resident memory peaked at ",
                    Decimal(static_cast<double>(*report.daemon_peak_bytes), 1 << 30, 2), " GiB.\n");
  }
  return text;
}

std::string FormatJson(const Report& report, const BenchOptions& options) {
  Json json = {
      {"daemon_version", report.server.version},
      {"devices", Json::array()},
      {"seconds", options.seconds},
      {"repeats", options.repeats},
      {"connections", options.connection.connections},
      {"spots", options.simulated_spots},
      {"reduction", DescribeReduction(options)},
      {"geometries", Json::array()},
      {"results", Json::array()},
      {"daemon_peak_resident_bytes",
       report.daemon_peak_bytes ? Json(*report.daemon_peak_bytes) : Json()},
  };
  for (const client::DeviceInfo& device : report.server.devices) {
    json["devices"].push_back({{"name", device.name}, {"description", device.description}});
  }
  for (const auto& [geometry, seconds] : report.geometries) {
    json["geometries"].push_back(
        {{"shape", {geometry.shape.rows, geometry.shape.columns}},
         {"bins", geometry.radial.bins},
         {"azimuth_bins", AzimuthBins(geometry.azimuthal ? geometry.azimuthal->bins : 0)},
         {"matrix_entries", geometry.matrix_entries},
         {"register_seconds", seconds}});
  }
  for (const RowReport& row : report.rows) json["results"].push_back(ToJson(row));
  // A file's name need not be UTF-8.
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace powderd::bench
