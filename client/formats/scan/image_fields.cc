#include "client/formats/scan/image_fields.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/hdf5/dataspace.h"

namespace powderd::formats {
namespace {

using Form = ImageSurvey::Form;

client::Shape ChooseShape(const ImageSurvey& survey, std::optional<client::Shape> wanted) {
  std::map<std::pair<uint32_t, uint32_t>, uint64_t> counts;
  client::Shape common;
  uint64_t most = 0;
  for (const ImageSurvey::Page& page : survey.pages) {
    const client::Shape shape = survey.forms[page.form].shape;
    if (shape.pixels() == 0) continue;
    if (shape == wanted) return shape;
    const uint64_t count = counts[{shape.rows, shape.columns}] += survey.EndOf(page) - page.first;
    if (count > most) common = shape;
    most = std::max(most, count);
  }
  return common;
}

// A value that is the same in all headers is only a setting, which may be stale.
Readings ReadingsOf(const ImageSurvey& survey, client::Shape shape, const std::string& name,
                    std::optional<double> Setup::* quantity) {
  const auto value = [&](const Form& form) {
    return form.shape == shape ? form.setup.*quantity : std::nullopt;
  };
  std::set<double> values;
  for (const Form& form : survey.forms) {
    if (const std::optional<double> stated = value(form)) values.insert(*stated);
  }
  Readings readings{.location = {.file = "the headers of " + name}, .setting = true};
  if (values.size() == 1) readings.values = {*values.begin()};
  if (values.size() <= 1) return readings;
  for (const ImageSurvey::Page& page : survey.pages) {
    readings.values.resize(survey.EndOf(page), value(survey.forms[page.form]).value_or(NAN));
  }
  return readings;
}

// Those from `low` to `high` become `value`, or else the marker of their type.
template <typename T>
void Replace(std::span<uint8_t> pixels, double low, double high, std::optional<double> value) {
  using Limits = std::numeric_limits<T>;
  if (low > Limits::max() || high < Limits::lowest()) return;
  const auto from = static_cast<T>(std::max<double>(low, Limits::lowest()));
  const auto to = static_cast<T>(std::min<double>(high, Limits::max()));
  const T marker = Limits::has_quiet_NaN ? Limits::quiet_NaN() : Limits::max();
  const T replacement = value ? static_cast<T>(*value) : marker;
  for (size_t at = 0; at < pixels.size(); at += sizeof(T)) {
    T pixel = 0;
    std::memcpy(&pixel, &pixels[at], sizeof(T));
    pixel = pixel >= from && pixel <= to ? replacement : pixel;
    std::memcpy(&pixels[at], &pixel, sizeof(T));
  }
}

}  // namespace

absl::StatusOr<ImageFields> ImageFields::Of(const ImageSurvey& survey,
                                            std::optional<client::Shape> wanted,
                                            const std::string& name,
                                            std::vector<std::string>& remarks) {
  ImageFields fields{.shape = ChooseShape(survey, wanted)};
  if (fields.shape.pixels() == 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(survey.files.size() > 1 ? "none of the images can be read: " : "",
                     survey.first_problem.message()));
  }
  const Form& first = *std::ranges::find(survey.forms, fields.shape, &Form::shape);
  std::set<std::string> types;
  fields.type = first.type;
  for (const Form& form : survey.forms) {
    if (form.shape != fields.shape) continue;
    types.insert(form.type.ToString());
    fields.type = CommonType(fields.type, form.type);
    fields.limits_agree = fields.limits_agree && form.invalid == first.invalid;
  }
  // Types that the daemon lacks become float32, as every pixel does in pyFAI.
  if (fields.type.bytes > 4) fields.type = kFloat32;
  if (types.size() > 1) {
    remarks.push_back(absl::StrCat("note: the images hold ", absl::StrJoin(types, " and "),
                                   ", and are all taken as ", fields.type.ToString()));
  }
  FileFields& file = fields.file;
  file.size.images = survey.frames;
  ValueLimits& limits = file.channels.emplace_back().limits;
  if (fields.limits_agree) {
    limits.max_valid = first.invalid.cutoff;
    if (first.invalid.dummy) limits.markers = {*first.invalid.dummy};
  } else {
    remarks.emplace_back(
        "note: the images differ in their count cutoff or dummy value, and each goes by its own");
  }
  file.readout = {.pixel1 = first.setup.pixel1, .pixel2 = first.setup.pixel2};
  file.beam = ReadingsOf(survey, fields.shape, name, &Setup::wavelength);
  file.distance = ReadingsOf(survey, fields.shape, name, &Setup::distance);
  file.angle = ReadingsOf(survey, fields.shape, name, &Setup::angle);
  return fields;
}

void ImageFields::Mark(const Form& form, std::span<uint8_t> pixels) const {
  using Replacer = void (*)(std::span<uint8_t>, double, double, std::optional<double>);
  static constexpr Replacer kReplacers[3][3] = {
      {Replace<uint8_t>, Replace<uint16_t>, Replace<uint32_t>},
      {Replace<int8_t>, Replace<int16_t>, Replace<int32_t>},
      {nullptr, nullptr, Replace<float>}};
  const Replacer replace = kReplacers[type.kind][std::countr_zero(type.bytes)];
  KeepMarkers(form.type, type, pixels);
  const auto& [cutoff, dummy, delta] = form.invalid;
  if (cutoff && !limits_agree) replace(pixels, std::floor(*cutoff) + 1, INFINITY, std::nullopt);
  if (dummy && (!limits_agree || delta > 0)) {
    replace(pixels, *dummy - delta, *dummy + delta, limits_agree ? dummy : std::nullopt);
  }
}

}  // namespace powderd::formats
