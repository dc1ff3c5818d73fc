#include "client/job/worker_method.h"

#include <algorithm>
#include <initializer_list>
#include <string>

#include "client/job/reductions.h"
#include "kernels/base/status_macros.h"

namespace powderd::job::worker {
namespace {

absl::Status ApplyExtraOption(const std::string& name, const Setting& setting, bool clips,
                              Options& options) {
  Spots& spots = options.spots;
  if (clips && name == "thres") {
    POWDERD_ASSIGN_OR_RETURN(const double threshold, Number(setting));
    if (threshold < 0) return setting.Refuse("but must not be negative");
    if (!options.given.contains("--sigma-clip")) spots.sigma_clip = threshold;
  } else if (clips && name == "max_iter") {
    POWDERD_ASSIGN_OR_RETURN(const uint32_t rounds, Count(setting));
    if (options.given.contains("--clip-rounds")) return absl::OkStatus();
    if (rounds > Spots::kMostRounds) return setting.Refuse("which is too many; give --clip-rounds");
    spots.clip_rounds = rounds;
  } else if (!clips && name == "percentile") {
    const bool pair = setting.value.is_array() && setting.value.size() == 2;
    POWDERD_ASSIGN_OR_RETURN(const double a,
                             Number(pair ? Setting{setting.key, setting.value[0]} : setting));
    POWDERD_ASSIGN_OR_RETURN(const double b,
                             Number(pair ? Setting{setting.key, setting.value[1]} : setting));
    const auto [low, high] = std::minmax(a, b);
    if (low < 0 || high > 100) return setting.Refuse("but must be from 0 to 100");
    spots.median = false;
    spots.quantiles = {.low = low / 100, .high = high / 100};
  } else {
    return setting.Refuse("which cannot be applied; remove it");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Setting> ApplyMethod(const Setting& method, const Setting& extra, Options& options) {
  Setting model;
  const auto is = [&method](std::initializer_list<const char*> names) {
    return std::ranges::count(names, method.text()) > 0;
  };
  const bool clips = is({"sigma_clip", "sigma_clip_ng"});
  if (!clips && !is({"medfilt1d_ng"})) {
    if (method && !is({"integrate1d", "integrate2d", "integrate1d_ng", "integrate2d_ng"})) {
      return method.Refuse(
          "which cannot be applied; name sigma_clip_ng or medfilt1d_ng, or remove it and "
          "extra_options for the plain mean of each bin");
    }
    if (extra) return extra.Refuse("which cannot be applied; remove it");
    return model;
  }
  if (options.given.contains("--median") || options.given.contains("--quantiles") ||
      (!clips && AverageFlag(options) != nullptr)) {
    return model;
  }
  if (extra && !extra.value.is_object()) return extra.Refuse("but must hold names and values");
  Spots& spots = options.spots;
  spots.median = !clips;
  if (clips && !spots.sigma_clip) spots.sigma_clip = client::SigmaClip().threshold;
  if (!extra) return model;
  for (const auto& item : extra.value.items()) {
    const Setting setting{.key = item.key() + " in extra_options", .value = item.value()};
    if (item.key() == "error_model") {
      model = setting;
    } else if (setting) {
      POWDERD_RETURN_IF_ERROR(ApplyExtraOption(item.key(), setting, clips, options));
    }
  }
  return model;
}

}  // namespace powderd::job::worker
