#include "client/formats/scan/same_points.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/formats/hdf5/frame_ids.h"
#include "client/formats/scan/scan_choice.h"
#include "client/formats/unpacked_name.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

using Names = std::vector<std::string>;

constexpr char kDigits[] = "0123456789";
// Counts that start further apart are each detector's own.
constexpr int64_t kMostLostAtStart = 4;
// A longer step of an id is a jump of the counter.
constexpr int64_t kLongestStep = 100;

// The last number in which a name differs from another, and what is around it.
struct NumberedName {
  std::string head;
  std::string tail;
  int64_t number = 0;
  int digits = 0;

  static std::optional<NumberedName> Of(const std::string& file, const std::string& other) {
    const std::string name = Unpacked(file);
    const std::string rival = Unpacked(other);
    size_t end =
        std::mismatch(name.rbegin(), name.rend(), rival.rbegin(), rival.rend()).first.base() -
        name.begin();
    end = std::min(name.find_first_not_of(kDigits, end), name.size());
    size_t start = end;
    while (start > 0 && absl::ascii_isdigit(name[start - 1])) --start;
    NumberedName parts{name.substr(0, start), name.substr(end), 0, static_cast<int>(end - start)};
    if (!absl::SimpleAtoi(name.substr(start, end - start), &parts.number)) return std::nullopt;
    return parts;
  }
};

// The numbers of a scan's files or frames. Without marks, it has none.
struct Count {
  struct Mark {
    uint64_t frame = 0;  // The first that has the number.
    int64_t number = 0;
    int64_t step = 0;  // From the mark before. 0 where the count starts anew.
  };

  std::vector<Mark> marks{};
  int64_t stride = 1;
  bool by_frame = true;  // Each frame has a number of its own.
  bool lost = false;     // It has a gap, with rows or without.
};

// Numbers with no steady stride are times, temperatures or the user's choice. So are those of names
// that differ in more than the number, unless most steps are alike.
Count CountNames(const Names& files, const std::vector<uint64_t>& frames, bool& is_plain) {
  Count count{.stride = 0};
  int64_t least = INT64_MAX;
  is_plain = true;
  for (size_t i = 1; i < files.size(); ++i) {
    const auto from = NumberedName::Of(files[i - 1], files[i]);
    const auto to = NumberedName::Of(files[i], files[i - 1]);
    if (!from || !to) return {};
    if (i == 1) count.marks.push_back({frames[0], from->number});
    const int64_t step = std::max<int64_t>(to->number - from->number, 0);
    count.marks.push_back({frames[i], to->number, step});
    is_plain =
        is_plain && step > 0 && from->head == to->head && from->number == count.marks[i - 1].number;
    if (step > 0) least = std::min(least, step);
    count.stride = std::gcd(count.stride, step);
  }
  const size_t usual = std::ranges::count(count.marks, least, &Count::Mark::step);
  return count.stride == least && (is_plain || 2 * usual + 1 >= files.size()) ? count : Count();
}

std::string FileOf(const ScanReader& scan, uint64_t frame) {
  frame = std::min(frame, scan.total_frames() - 1);
  if (scan.images() != nullptr) return scan.files()[scan.images()->Source(frame).first];
  return scan.locations()[scan.Origin(frame).value_or(FrameOrigin()).location].file;
}

Count CountFiles(const ScanReader& scan) {
  Names files;
  std::vector<uint64_t> frames;
  size_t last = SIZE_MAX;
  for (uint64_t frame = 0; frame < scan.total_frames(); ++frame) {
    const std::optional<FrameOrigin> origin = scan.Origin(frame);
    if (!origin) continue;
    const size_t file = scan.images() ? scan.images()->Source(frame).first : origin->location;
    if (std::exchange(last, file) == file) continue;
    files.push_back(FileOf(scan, frame));
    frames.push_back(frame);
  }
  bool is_plain = false;
  Count count = CountNames(files, frames, is_plain);
  count.by_frame = is_plain && files.size() == scan.total_frames();
  for (Count::Mark& mark : count.marks) {
    // Such a gap has its rows.
    if (mark.step > 0 && !scan.Origin(mark.frame - 1)) mark.step = count.stride;
    count.lost |= mark.step > count.stride;
  }
  return count;
}

std::vector<int64_t> IdsOf(const ScanReader& scan, size_t location) {
  const StackSize size = scan.metadata().files[location].size;
  const Hdf5Lock lock;
  const absl::StatusOr<Found> found = FindScan(scan.locations()[location], std::nullopt, nullptr);
  if (!found.ok() || !found->object.is_dataset() || size.channels != 1) return {};
  return ReadFrameIds(found->object, found->location, size.images, nullptr);
}

Count CountIds(const ScanReader& scan) {
  if (scan.images() != nullptr || scan.files().empty()) return {};
  Count count{.stride = kLongestStep};
  std::vector<int64_t> ids;
  size_t last = SIZE_MAX;
  for (uint64_t frame = 0; frame < scan.total_frames(); ++frame) {
    const std::optional<FrameOrigin> origin = scan.Origin(frame);
    if (!origin) continue;
    if (std::exchange(last, origin->location) != origin->location) ids = IdsOf(scan, last);
    if (origin->image >= ids.size()) break;
    Count::Mark mark{frame, ids[origin->image]};
    if (!count.marks.empty() && mark.number > count.marks[0].number) {
      const Count::Mark& before = count.marks.back();
      const auto rows = static_cast<int64_t>(frame - before.frame);
      const int64_t step = (mark.number - before.number) / rows;
      if (std::abs(step) <= kLongestStep) mark.step = step;
      if (mark.step > 0) count.stride = std::min(count.stride, mark.step);
      count.lost |= rows > 1;
    }
    count.marks.push_back(mark);
  }
  return count.marks.size() < 2 ? Count() : count;
}

// Between acquisitions, a detector's own counter also counts the frames that nobody saved.
void ForgetStepsBetweenFiles(const ScanReader& scan, Count& ids) {
  for (Count::Mark& mark : ids.marks) {
    const FrameOrigin origin = scan.Origin(mark.frame).value_or(FrameOrigin());
    if (origin.image == 0 && scan.metadata().files[origin.location].size.images > 1) mark.step = 0;
  }
}

// By frame, the steps that are not one stride, in strides.
std::map<uint64_t, int64_t> OddSteps(const Count& count, bool with_restarts) {
  std::map<uint64_t, int64_t> odd;
  for (const Count::Mark& mark : count.marks) {
    if (mark.step == count.stride || mark.frame == count.marks[0].frame) continue;
    if (mark.step != 0 || with_restarts) odd[mark.frame] = mark.step / count.stride;
  }
  return odd;
}

bool Restarts(const Count& count) {
  return std::ranges::count(count.marks, 0, &Count::Mark::step) > 1;
}

// Whether one seems to lack its first frames. Detectors count from 0 or from 1.
bool StartApart(const Count& a, const Count& b, bool of_files) {
  const int64_t apart = std::abs(a.marks[0].number - b.marks[0].number);
  if (apart == 0 || a.stride != b.stride || apart % a.stride != 0) return false;
  if (a.marks.back().number == b.marks.back().number) return true;
  const int64_t most = std::min(kMostLostAtStart, std::ssize(a.marks) - 1);
  return apart / a.stride <= most && std::max(a.marks[0].number, b.marks[0].number) > 1 &&
         (of_files || a.lost || b.lost);
}

// The first frame that is not of one point in both.
std::optional<uint64_t> FirstApart(const Count& a, const Count& b, bool of_files) {
  if (!a.marks.empty() && !b.marks.empty() && a.by_frame && b.by_frame) {
    if (StartApart(a, b, of_files)) return 0;
    if (a.marks[0].number == b.marks[0].number && a.stride != b.stride) return 1;
  }
  const bool with_restarts = of_files && Restarts(a) && Restarts(b);
  std::vector<std::pair<uint64_t, int64_t>> apart;
  std::ranges::set_symmetric_difference(OddSteps(a, with_restarts), OddSteps(b, with_restarts),
                                        std::back_inserter(apart));
  return apart.empty() ? std::nullopt : std::optional(apart[0].first);
}

absl::Status Compare(const ScanReader& a, const ScanReader& b, std::optional<uint64_t> apart,
                     absl::string_view witness, absl::string_view cure) {
  if (!apart || *apart > a.selection()[a.frames() - 1]) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("frame ", *apart, " is in ", FileOf(a, *apart), " and in ", FileOf(b, *apart),
                   ", but by ", witness, " these are not of one point; ", cure,
                   *apart > 0 ? absl::StrCat(", or give --frames :", *apart) : ""));
}

}  // namespace

std::vector<Names> AbsentImages(const std::vector<Names>& lists) {
  std::vector<Names> absent(lists.size());
  std::vector<Count> counts;
  std::set<int64_t> all;
  bool has_gap = false;
  for (const Names& files : lists) {
    bool is_plain = false;
    const Count& count =
        counts.emplace_back(CountNames(files, std::vector<uint64_t>(files.size()), is_plain));
    if (count.marks.empty() || !is_plain || count.stride != counts[0].stride ||
        count.marks[0].number != counts[0].marks[0].number) {
      return absent;
    }
    for (const Count::Mark& mark : count.marks) {
      all.insert(mark.number);
      has_gap |= mark.step > count.stride;
    }
  }
  for (size_t i = 0; has_gap && i < lists.size(); ++i) {
    const NumberedName name = NumberedName::Of(lists[i][0], lists[i][1]).value_or(NumberedName());
    for (const int64_t number : all) {
      if (std::ranges::binary_search(counts[i].marks, number, {}, &Count::Mark::number)) continue;
      absent[i].push_back(absl::StrFormat("%s%0*d%s", name.head, name.digits, number, name.tail));
    }
  }
  return absent;
}

absl::Status CheckSamePoints(const ScanReader& a, const ScanReader& b) {
  POWDERD_RETURN_IF_ERROR(Compare(
      a, b, FirstApart(CountFiles(a), CountFiles(b), /*of_files=*/true), "the numbers in the names",
      "take only the files of points that all have, or number the files of each point alike"));
  Count ids_a = CountIds(a);
  Count ids_b = CountIds(b);
  if (ids_a.marks.empty() || ids_b.marks.empty() ||
      ids_a.marks[0].number != ids_b.marks[0].number) {
    ForgetStepsBetweenFiles(a, ids_a);
    ForgetStepsBetweenFiles(b, ids_b);
  }
  return Compare(a, b, FirstApart(ids_a, ids_b, /*of_files=*/false),
                 "their NDArrayUniqueId or sequence_number", "integrate each by itself");
}

}  // namespace powderd::formats
