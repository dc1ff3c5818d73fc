#include "client/bridge/series.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/job/dark.h"
#include "client/job/job.h"
#include "client/job/terminal.h"

namespace powderd::bridge {
namespace {

using client::FrameStatus;

// Trying a shape can cost a second.
constexpr size_t kMaxRefusedShapes = 4;

client::NodeHandler NodeReporter() {
  return [in_use = std::map<std::string, bool>()](const std::string& address,
                                                  const absl::Status& status) mutable {
    const bool known = in_use.contains(address);
    const bool was_in_use = std::exchange(in_use[address], status.ok());
    if (!status.ok()) {
      Warn(was_in_use ? "lost a daemon: " : "the stream does not open: ", status.message());
    } else if (known) {
      Note("using the daemon at ", address);
    }
  };
}

}  // namespace

Series::Series(const Context& context, ArrivedStart start, uint64_t first_frame)
    : context_(context),
      start_(std::move(start)),
      first_frame_(first_frame),
      date_(start_.message.series_date),
      recorder_(start_.message.series, context.archive, context.metrics),
      saver_(context.options.folder, start_),
      ledger_(context.link, recorder_, saver_, context.metrics) {
  const dectris::Start& header = start_.message;
  for (const std::string& problem : header.problems) Doubt(problem);
  if (start_.dropped) Doubt("its mask found no room in the buffer, and is not used");
  if (header.shape && UseShape(*header.shape).ok() && header.pixel_type) {
    if (const job::PixelRule rule = RuleFor(*header.pixel_type); !rule.needs_frames())
      UseRule(rule);
  }
}

void Series::Doubt(std::string doubt) {
  Warn("series ", start_.message.series.number, ": ", doubt);
  doubts_.push_back(std::move(doubt));
}

absl::Status Series::UseShape(client::Shape shape) {
  if (calibrated_.geometries != nullptr) {
    const client::Shape fixed = calibrated_.geometries->list.front().shape;
    if (shape == fixed) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("it is ", shape.ToString(), " but the series is ", fixed.ToString()));
  }
  for (const auto& [refused, why] : refused_) {
    if (refused == shape || refused_.size() == kMaxRefusedShapes) return why;
  }
  absl::StatusOr<Calibrated> found = context_.calibration.For(shape, start_);
  if (!found.ok()) return refused_.emplace_back(shape, found.status()).second;
  calibrated_ = *std::move(found);
  for (const std::string& doubt : calibrated_.doubts) Doubt(doubt);
  return absl::OkStatus();
}

void Series::CheckDark(double exposure) {
  if (doubts_dark_) return;
  job::Exposures frame;
  frame.Add(exposure);
  const absl::Status status =
      job::CheckDark(context_.options.integration, calibrated_.inputs, frame);
  doubts_dark_ = !status.ok();
  if (doubts_dark_) Doubt(absl::StrCat("the dark is subtracted as it is, but ", status.message()));
}

job::PixelRule Series::RuleFor(client::PixelType type) const {
  if (rule_) return rule_->With(type);
  const dectris::Start& header = start_.message;
  formats::ValueLimits limits;
  if (header.saturation > 0U) limits.max_valid = static_cast<double>(*header.saturation);
  if (header.error_value) limits.markers = {static_cast<double>(*header.error_value)};
  return {context_.options.integration.stream, type, calibrated_.geometries->list.front().shape,
          std::move(limits)};
}

job::Job Series::Job() const {
  return {context_.options.integration, calibrated_.inputs, calibrated_.geometries->list};
}

client::StreamOptions Series::StreamOptions(const job::PixelRule& rule) const {
  client::StreamOptions stream = Job().StreamOptions();
  rule.ApplyTo(stream);
  return stream;
}

void Series::UseRule(const job::PixelRule& rule) {
  pixel_type_ = rule.type();
  client::StreamOptions stream = StreamOptions(rule);
  stream.on_node = NodeReporter();
  ledger_.Use(stream.merge > 1 ? client::internal::Merger::SingleFrames(stream) : stream);
}

void Series::OpenFile(const job::PixelRule& rule) {
  if (std::exchange(has_file_, true)) return;
  const BridgeOptions& options = context_.options;
  const dectris::Start& header = start_.message;
  Note("series ", header.series.number, ": ", rule.Summary(calibrated_.inputs.MaskNames()));
  const client::StreamOptions stream = StreamOptions(rule);
  formats::ResultDescription description = Job().Describe(rule);
  description.first_frame = first_frame_;
  description.daemon_version = calibrated_.geometries->daemon_version;
  auto& settings = description.settings;
  if (!doubts_.empty()) settings.emplace_back("doubt", absl::StrJoin(doubts_, "\n"));
  settings.emplace_back("stream", options.from);
  settings.emplace_back("stream_mask", calibrated_.has_stream_mask);
  settings.emplace_back("series_id", absl::StrCat(header.series.number));
  if (header.frames) {
    settings.emplace_back("frames_expected",
                          static_cast<int64_t>(std::min<uint64_t>(*header.frames, INT64_MAX)));
  }
  for (const auto& [name, text] : {std::pair{"series_unique_id", &header.series.unique},
                                   {"series_date", &std::as_const(date_)},
                                   {"arm_date", &header.arm_date},
                                   {"stream_detector", &header.detector},
                                   {"channel", &options.channel}}) {
    if (!text->empty()) settings.emplace_back(name, *text);
  }
  recorder_.Open(std::move(description), stream, context_.memory.groups);
}

void Series::Add(ArrivedFrame arrived) {
  if (date_.empty()) date_ = arrived.message.series_date;
  const absl::StatusOr<dectris::Array>& pixels = arrived.message.pixels;
  const bool usable = !arrived.dropped && pixels.ok() && UseShape(pixels->shape).ok();
  if (usable) CheckDark(arrived.message.times.exposure);
  if (rule_ || !usable) return Pass(std::move(arrived));
  const job::PixelRule rule = RuleFor(pixels->pixel_type);
  size_t wanted = 0;
  if (job::WantsFirstFrames(calibrated_.inputs, calibrated_.geometries->list, rule)) {
    // Only negative values take several frames to judge, so the live view waits for no more.
    wanted = rule.needs_frames() ? job::FramesToJudge(pixels->shape) : 1;
    absl::StatusOr<job::Pixels> frame = rule.Decode({.encoding = pixels->encoding}, pixels->bytes);
    if (frame.ok() && !job::IsBlank(*frame)) telling_.push_back(*std::move(frame));
  }
  held_.push_back(std::move(arrived));
  if (telling_.size() >= wanted || held_.size() - telling_.size() >= job::kMostUselessFrames) {
    Settle();
  }
}

void Series::Settle() {
  if (held_.empty()) return;
  job::PixelRule rule = RuleFor(held_.front().message.pixels->pixel_type);
  const std::vector<job::Pixels> frames = std::exchange(telling_, {});
  if (job::WantsFirstFrames(calibrated_.inputs, calibrated_.geometries->list, rule)) {
    const absl::Status status = job::JudgeFirstFrames(
        calibrated_.inputs, calibrated_.geometries->list, frames, frames.size(), rule);
    if (!status.ok()) Doubt(std::string(status.message()));
  }
  rule_ = rule;
  OpenFile(rule);
  for (ArrivedFrame& held : std::exchange(held_, {})) Pass(std::move(held));
}

void Series::Pass(ArrivedFrame arrived) {
  const dectris::Frame& frame = arrived.message;
  const formats::FrameTimes times{frame.times.start, frame.times.stop, frame.times.exposure};
  const absl::Status status =
      frame.pixels.ok() ? UseShape(frame.pixels->shape) : frame.pixels.status();
  if (arrived.dropped) return ledger_.Skip(frame.number, FrameStatus::kDropped, "", times);
  if (absl::IsUnavailable(status) || absl::IsCancelled(status)) {
    context_.metrics.dropped.Increment();
    if (context_.link.abandoned()) saver_.Save(*arrived.parts);
    return ledger_.Skip(frame.number, FrameStatus::kDropped, std::string(status.message()), times);
  }
  if (!status.ok()) {
    // Other flags or files may give it a geometry.
    if (frame.pixels.ok() && calibrated_.geometries == nullptr) saver_.Save(*arrived.parts);
    return ledger_.Skip(
        frame.number,
        absl::IsUnimplemented(status) ? FrameStatus::kUnsupported : FrameStatus::kBadChunk,
        std::string(status.message()), times);
  }
  if (context_.options.integration.spots.pixels_above && rule_ &&
      rule_->type() != frame.pixels->pixel_type) {
    return ledger_.Skip(frame.number, FrameStatus::kUnsupported,
                        "its pixel type is not the series' first, which --pixels-above lists",
                        times);
  }
  if (pixel_type_ != frame.pixels->pixel_type) UseRule(RuleFor(frame.pixels->pixel_type));
  ledger_.Send({.id = frame.number, .encoding = frame.pixels->encoding}, std::move(arrived.parts),
               frame.pixels->bytes, times);
}

void Series::End(const SeriesEnd& end) {
  Settle();
  ledger_.Finish();
  const bool empty = recorder_.frames() == 0;
  if (!empty && calibrated_.geometries != nullptr) {
    OpenFile(RuleFor(pixel_type_.value_or(client::PixelType::kUint32)));
  }
  if (saver_.used()) {
    const job::ExitCode code = saver_.Finish() ? job::kExitFramesFailed : job::kExitFailure;
    if (context_.link.abandoned()) context_.outcome.of_stop.Add(code);
  }
  const dectris::Start& header = start_.message;
  Metrics& metrics = context_.metrics;
  const uint64_t gaps = end.rows - recorder_.frames();
  if (!empty) metrics.missing.Increment(static_cast<double>(gaps));
  const bool overrun = end.held_up && gaps > 0;
  if (overrun) {
    metrics.frames_lost.Increment(static_cast<double>(gaps));
    Warn("series ", header.series.number, ": ", gaps,
         " frames"
         " never came while the bridge held the detector up, which then drops frames; "
         "it needs a faster daemon or reader, or a larger --buffer");
  }
  absl::Status why_no_file;
  if (calibrated_.geometries == nullptr && !refused_.empty()) why_no_file = refused_.back().second;
  if (empty) why_no_file = absl::NotFoundError("no frame came");
  const std::string lead =
      absl::StrCat("series ", header.series.number, end.joined_midway ? " (joined midway)" : "",
                   end.never_ended && !context_.options.from_file ? " (never ended)" : "",
                   overrun ? " (detector held up)" : "", ": expected ",
                   header.frames ? absl::StrCat(*header.frames) : "unknown");

  recorder_.Finish(end.rows, [=, &metrics, &worst = context_.outcome.all](
                                 const absl::StatusOr<std::string>& file, const Counts& counts) {
    if (!empty) (file.ok() ? metrics.series_written : metrics.series_unwritten).Increment();
    const absl::Status& failure = why_no_file.ok() ? file.status() : why_no_file;
    Print(stdout, lead, ", done ", counts.done, ", failed ", counts.failed, ", missing ",
          end.missing, ", dropped ", counts.dropped, ": ",
          file.ok() ? *file : absl::StrCat("no file: ", failure.message()));
    if (!file.ok() && !empty) worst.Add(job::kExitFailure);
    if (counts.done < counts.total() || end.missing > 0) worst.Add(job::kExitFramesFailed);
  });
}

}  // namespace powderd::bridge
