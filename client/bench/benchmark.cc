#include "client/bench/benchmark.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <iterator>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/bench/engine_rate.h"
#include "client/bench/latency.h"
#include "client/bench/transport_rate.h"
#include "client/cpp/transport/convert.h"
#include "client/cpp/transport/result_decoder.h"
#include "client/job/reductions.h"
#include "client/job/terminal.h"
#include "kernels/base/buffer_pool.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/build_geometry.h"

namespace powderd::bench {
namespace {

// The length of the last warm-up stream, as a share of a timed one.
constexpr double kWarmUpShare = 0.2;
constexpr size_t kUncachedBytes = size_t{384} << 20;

// Each variant once for each distinct value.
template <typename Field, typename Values>
void Multiply(std::vector<Variant>& variants, Field Variant::* field, const Values& values) {
  std::vector<Variant> product;
  for (Variant variant : variants) {
    for (const auto& value : values) {
      variant.*field = value;
      if (std::ranges::find(product, variant) == product.end()) product.push_back(variant);
    }
  }
  variants = std::move(product);
}

std::vector<Variant> Variants(const BenchOptions& options) {
  std::vector<bool> invalid_pixels;
  for (const std::string& word : options.invalid_pixels) invalid_pixels.push_back(word == "on");
  std::vector<Variant> variants(1);
  Multiply(variants, &Variant::bins, options.bins);
  Multiply(variants, &Variant::geometries, options.geometries);
  Multiply(variants, &Variant::azimuth_bins, options.azimuth_bins);
  Multiply(variants, &Variant::error_model, options.error_models);
  Multiply(variants, &Variant::invalid_pixels, invalid_pixels);
  return variants;
}

// Each of a variant's geometries has one more radial bin than the one before, so that they differ.
std::vector<std::pair<uint32_t, uint32_t>> AxesOf(const Variant& variant) {
  std::vector<std::pair<uint32_t, uint32_t>> axes;
  for (uint32_t i = 0; i < variant.geometries; ++i) {
    axes.emplace_back(variant.bins + i, variant.azimuth_bins);
  }
  return axes;
}

absl::StatusOr<BuiltGeometry> BuildLocally(const client::PoniSource& source,
                                           const client::PixelMaps& maps,
                                           const client::Shape& shape,
                                           const client::Limits& limits) {
  PoniSource poni;
  poni.text = source.text;
  poni.bins = source.bins;
  poni.unit = source.unit;
  if (source.split == client::Split::kNo) poni.split = Split::kNo;
  poni.azimuth_bins = source.azimuth_bins;
  poni.mask_only = source.mask_only;
  GeometryRequest request;
  request.source = std::move(poni);
  request.shape = FrameShape{shape.rows, shape.columns};
  if (maps.mask) request.mask = Image<uint8_t>{*request.shape, maps.mask->pixels};
  return BuildGeometry(std::move(request), {.max_pixels = limits.max_pixels,
                                            .max_bins = limits.max_bins,
                                            .max_matrix_entries = limits.max_matrix_entries});
}

}  // namespace

Benchmark::Benchmark(BenchOptions options, Target target)
    : options_(std::move(options)), target_(std::move(target)) {
  report_.server = target_.info;
}

absl::StatusOr<Benchmark> Benchmark::Create(const std::string& address, const BenchOptions& options,
                                            client::PoniSource source,
                                            const client::PixelMaps& maps) {
  POWDERD_ASSIGN_OR_RETURN(Target target, Target::Connect(address, options));
  Benchmark benchmark(options, std::move(target));
  source.unit = options.unit;
  if (options.spots.clips()) source.split = client::Split::kNo;
  for (const Variant& variant : Variants(options)) {
    for (const Axes& axes : AxesOf(variant)) {
      if (benchmark.geometries_.contains(axes)) continue;
      source.bins = axes.first;
      source.azimuth_bins.reset();
      if (axes.second != 0) source.azimuth_bins = axes.second;
      POWDERD_RETURN_IF_ERROR(benchmark.AddGeometry(source, maps));
    }
  }
  return benchmark;
}

absl::Status Benchmark::AddGeometry(const client::PoniSource& source,
                                    const client::PixelMaps& maps) {
  const auto start = std::chrono::steady_clock::now();
  POWDERD_ASSIGN_OR_RETURN(const client::Registration registration,
                           target_.client.Register(source, maps));
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  for (const std::string& warning : registration.warnings) {
    Warn(warning);
  }
  const client::Geometry& geometry = registration.geometry;
  POWDERD_ASSIGN_OR_RETURN(BuiltGeometry built,
                           BuildLocally(source, maps, geometry.shape, report_.server.limits));
  geometries_[{source.bins, source.azimuth_bins.value_or(0)}] = {geometry.name,
                                                                 std::move(built.geometry)};
  report_.geometries.push_back({geometry, elapsed.count()});
  return absl::OkStatus();
}

absl::StatusOr<Trial> Benchmark::Prepare(const Workload& workload, const Variant& variant) const {
  Trial trial;
  trial.workload = &workload;
  trial.options = {.pixel_type = workload.pixel_type,
                   .error_model = kErrorModels.at(variant.error_model),
                   .no_dummy = !variant.invalid_pixels,
                   .name = "bench"};
  std::vector<const Geometry*> geometries;
  for (const Axes& axes : AxesOf(variant)) {
    const KnownGeometry& geometry = geometries_.at(axes);
    trial.options.geometries.push_back(geometry.name);
    trial.shape = {geometry.local.shape.rows, geometry.local.shape.columns};
    trial.bins.push_back(geometry.local.bins());
    geometries.push_back(&geometry.local);
  }
  trial.options.reductions = job::ReductionsOf(options_, geometries.size());
  POWDERD_ASSIGN_OR_RETURN(trial.checker,
                           AnswerChecker::Create(geometries, trial.options, workload));
  if (target_.measurements.contains(Measurement::kRingCopy)) {
    trial.uncached_frames = workload.Repeat(
        kUncachedBytes, [](size_t bytes) { return BufferPool<client::Buffer>().Allocate(bytes); });
  }
  return trial;
}

absl::Status Benchmark::RunClient(const Trial& trial, Source source,
                                  std::vector<double>& rates) const {
  const client::Client client =
      source == Source::kHeap ? target_.client : target_.ring_client.value_or(target_.client);
  // A run sends a number of frames, which the run before it suggests. Sending until a deadline
  // would overshoot it by all that is in flight, which is many seconds' work for a slow device.
  POWDERD_ASSIGN_OR_RETURN(
      const double rate, rates.empty()
                             ? WarmUpClient(client, trial, source, kWarmUpShare * options_.seconds)
                             : rates.back());
  POWDERD_ASSIGN_OR_RETURN(
      rates.emplace_back(),
      MeasureClient(client, trial, source, 1 + std::llround(rate * options_.seconds)));
  return absl::OkStatus();
}

absl::Status Benchmark::RunUnderLoad(const Trial& trial, RowReport& row) const {
  const client::Client client = target_.ring_client.value_or(target_.client);
  const Source source = target_.ring_client ? Source::kRing : Source::kHeap;
  POWDERD_RETURN_IF_ERROR(WarmUpClient(client, trial, source, 0).status());
  absl::StatusOr<double> bulk_rate;
  std::jthread bulk([&](const std::stop_token& stop) {
    bulk_rate = MeasureClient(client, trial, source, UINT64_MAX, client::Priority::kBulk, stop);
  });
  POWDERD_ASSIGN_OR_RETURN(
      const std::vector<double> latencies,
      MeasureLatencies(target_.client, trial, options_.rate, options_.seconds));
  bulk.request_stop();
  bulk.join();
  std::ranges::copy(latencies, std::back_inserter(row.latencies[Measurement::kUnderLoad]));
  POWDERD_ASSIGN_OR_RETURN(row.rates[Measurement::kUnderLoad].emplace_back(), bulk_rate);
  return absl::OkStatus();
}

absl::Status Benchmark::RunOnce(Measurement measurement, const Trial& trial, RowReport& row) const {
  std::vector<double>& rates = row.rates[measurement];
  switch (measurement) {
    case Measurement::kEngine: {
      POWDERD_ASSIGN_OR_RETURN(
          const EngineRate rate,
          MeasureEngine(*target_.channels, target_.info.limits, trial, options_.seconds));
      if (rate.link_bytes_per_second)
        row.link_bytes_per_second.push_back(*rate.link_bytes_per_second);
      if (rate.download_bytes_per_second)
        row.download_bytes_per_second.push_back(*rate.download_bytes_per_second);
      rates.push_back(rate.frames_per_second);
      break;
    }
    case Measurement::kRing:
      return RunClient(trial, Source::kRing, rates);
    case Measurement::kRingCopy:
      return RunClient(trial, Source::kHeapForRing, rates);
    case Measurement::kClient:
      return RunClient(trial, Source::kHeap, rates);
    case Measurement::kGrpc: {
      const auto measure = [&](double seconds) {
        return MeasureTransport(*target_.channels, *trial.workload, seconds);
      };
      if (rates.empty()) POWDERD_RETURN_IF_ERROR(measure(kWarmUpShare * options_.seconds).status());
      POWDERD_ASSIGN_OR_RETURN(rates.emplace_back(), measure(options_.seconds));
      break;
    }
    case Measurement::kLatency: {
      POWDERD_ASSIGN_OR_RETURN(
          const std::vector<double> latencies,
          MeasureLatencies(target_.client, trial, options_.rate, options_.seconds));
      std::ranges::copy(latencies, std::back_inserter(row.latencies[measurement]));
      break;
    }
    case Measurement::kUnderLoad:
      return RunUnderLoad(trial, row);
  }
  return absl::OkStatus();
}

absl::Status Benchmark::Measure(const Workload& workload) {
  const size_t first_row = report_.rows.size();
  std::vector<Trial> trials;
  for (const Variant& variant : Variants(options_)) {
    POWDERD_ASSIGN_OR_RETURN(trials.emplace_back(), Prepare(workload, variant));
    RowReport& row = report_.rows.emplace_back();
    row.scan = workload.name;
    row.variant = variant;
    row.distinct_frames = workload.frames.size();
    row.bytes_per_frame = workload.BytesPerFrame();
    const AnswerChecker& checker = *trials.back().checker;
    if (options_.spots.pixels_above) row.pixels_per_frame = checker.pixels_per_frame();
    if (options_.spots.peaks) row.peaks_per_frame = checker.peaks_per_frame();
    row.result_bytes_per_frame =
        client::internal::ResultLayout{trials.back().bins,
                                       client::internal::Outputs(trials.back().options)}
            .BytesPerFrame();
  }
  // The variants take turns, so that a machine that slows down slows them all alike.
  for (int repeat = 0; repeat < options_.repeats; ++repeat) {
    for (size_t i = 0; i < trials.size(); ++i) {
      RowReport& row = report_.rows[first_row + i];
      for (const auto& [name, measurement] : kMeasurements) {
        if (!target_.measurements.contains(measurement)) continue;
        POWDERD_RETURN_IF_ERROR(Annotate(RunOnce(measurement, trials[i], row), name));
      }
      row.answers_checked = trials[i].checker->answers_checked();
    }
  }
  return absl::OkStatus();
}

}  // namespace powderd::bench
