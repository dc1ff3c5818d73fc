#include "client/formats/values/unasked.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <set>
#include <utility>

#include "absl/strings/strip.h"
#include "client/formats/scan/image_series.h"

namespace powderd::formats {
namespace {

constexpr uint64_t kMostFields = 512;
constexpr uint64_t kFewestFields = 6;
constexpr uint64_t kMostOpens = 1 << 14;  // Of datasets, in all files together.
constexpr uint64_t kMostCost = 1 << 25;
constexpr int64_t kAllowance = 1 << 26;

// The most useful come first. Those beyond the bounds go to `left_out`.
std::vector<const Offer*> Choose(const ValueCatalog& catalog, std::vector<std::string>& left_out) {
  std::vector<const Offer*> wanted;
  for (const Offer& offer : catalog.offers()) {
    if (offer.unasked) wanted.push_back(&offer);
  }
  std::ranges::stable_sort(wanted, std::greater(),
                           [](const Offer* offer) { return std::pair(offer->rank, offer->role); });
  const ScanReader& scan = catalog.scan();
  const uint64_t files = std::min<uint64_t>(scan.locations().size(), scan.frames());
  const uint64_t most = std::clamp(kMostOpens / files, kFewestFields, kMostFields);
  uint64_t left = kMostCost;
  std::vector<const Offer*> chosen;
  for (const Offer* offer : wanted) {
    const uint64_t cost = offer->cost * scan.frames();
    if (chosen.size() < most && cost <= left) {
      chosen.push_back(offer);
      left -= cost;
    } else {
      left_out.push_back(catalog.NameOf(*offer));
    }
  }
  return chosen;
}

// Empty if another field says the same under its name, or has taken its place.
std::string NameFor(const UnaskedValues& own, std::span<const UnaskedValues> all,
                    std::span<const NamedValues> asked, uint64_t frames) {
  const std::string name = StoredName(own.offer->names[0]);
  bool clashes = false;
  for (const NamedValues& other : asked) {
    if (other.values.field.name != name) continue;
    if (own.offer->rank > Offer::kList || AreSame(other.values, own.named.values, frames))
      return "";
    clashes = true;
  }
  for (const UnaskedValues& other : all) {
    if (&other == &own || other.offer->rank < own.offer->rank ||
        StoredName(other.offer->names[0]) != name) {
      continue;
    }
    const bool same = other.offer->origin == own.offer->origin ||
                      AreSame(other.named.values, own.named.values, frames);
    if (same && &other < &own) return "";
    clashes = clashes || !same;
  }
  return clashes ? StoredName(std::string(absl::StripPrefix(own.offer->names.back(), "/"))) : name;
}

}  // namespace

void Collapse(FrameValues& values) {
  std::vector<double>& all = values.values;
  if (all.empty() || std::ranges::count(all, all[0]) < std::ssize(all)) return;
  values.field.constant = std::exchange(all, {})[0];
}

std::vector<UnaskedValues> ReadUnasked(ValueCatalog& catalog, std::span<const NamedValues> asked,
                                       std::vector<std::string>& remarks) {
  std::vector<std::string> left_out;
  const std::vector<const Offer*> chosen = Choose(catalog, left_out);
  int64_t allowance = kAllowance;
  std::vector<ValueRequest> requests;
  std::deque<bool> grids;
  for (const Offer* offer : chosen) {
    requests.push_back(
        {.offer = *offer, .allowance = &allowance, .is_grid = &grids.emplace_back()});
  }
  ValueAnswers answers = catalog.Read(requests, catalog.scan().selection());

  std::vector<UnaskedValues> read;
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (absl::IsResourceExhausted(answers[i].status()))
      left_out.push_back(catalog.NameOf(*chosen[i]));
    if (!answers[i].ok() || HasNoValue(*answers[i])) continue;
    Collapse(*answers[i]);
    read.push_back({{*std::move(answers[i]), chosen[i]->role, grids[i]}, chosen[i]});
  }
  std::vector<std::string> names;
  for (const UnaskedValues& each : read) {
    names.push_back(NameFor(each, read, asked, catalog.scan().frames()));
  }
  std::set<std::string> taken;
  for (const NamedValues& each : asked) taken.insert(each.values.field.name);
  std::vector<UnaskedValues> kept;
  std::vector<std::string> partial;
  for (size_t i = 0; i < read.size(); ++i) {
    if (names[i].empty()) continue;
    while (!taken.insert(names[i]).second) names[i] += "_";
    if (read[i].offer->partial) partial.push_back(names[i]);
    kept.emplace_back(std::move(read[i])).named.values.field.name = std::move(names[i]);
  }
  RemarkOn(partial,
           "note: these have more or fewer values than there are frames, and are kept with value i "
           "for frame i as far as they go",
           remarks);
  RemarkOn(left_out, "note: to save time and memory, these are kept only with --keep", remarks);
  return kept;
}

}  // namespace powderd::formats
