#include "client/formats/scan/image_survey.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <tuple>
#include <utility>

#include "client/formats/image/image_file.h"
#include "kernels/base/mutex.h"
#include "kernels/base/parallel.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr size_t kFirstBatch = 16;
constexpr size_t kBatch = 2048;

struct PageFindings {
  ImageSurvey::Form form{};
  uint64_t place = 0;
  uint64_t frames = 1;
  double time = NAN;
  double exposure = NAN;
};

struct Findings {
  ImageSurvey::File file{};
  uint64_t bytes = 0;
  std::vector<PageFindings> pages{};
  absl::Status problem{};
};

// Nothing in a bzip2 file says how much it holds, and unpacking is most of the work. So if the
// first files hold one frame each, others of about their size are taken to. The reader checks that.
struct SizesOfSingles {
  uint64_t least = UINT64_MAX;
  uint64_t most = 0;

  static SizesOfSingles Of(const std::vector<Findings>& files) {
    SizesOfSingles sizes;
    for (const Findings& file : files) {
      if (!file.problem.ok() || !file.file.packed) continue;
      if (file.pages.size() > 1 || file.pages[0].frames > 1) return {};
      sizes = {std::min(sizes.least, file.bytes), std::max(sizes.most, file.bytes)};
    }
    return sizes;
  }

  bool Includes(uint64_t bytes) const {
    return bytes + bytes / 4 >= least && bytes <= most + most / 4 && bytes < least / 4 * 7;
  }
};

// Whether a packed file ends with the first image, where that shows without unpacking it.
bool EndsWith(const ImageFile& file, const ImagePage& page, bool usual_size) {
  UnpackedBytes* const unpacked = file.unpacked();
  if (unpacked == nullptr || page.images > 1 || page.next != page.end) return false;
  return unpacked->is_bzip2() ? usual_size : unpacked->StatedSize() == page.end;
}

// Whole images get a frame each, and all that a cut file has lost gets one.
void AddPages(const ImageFile& file, bool usual_size, uint64_t most_pixels, Findings& found) {
  file.Walk(0, [&](uint64_t place, const ParsedPage& page) {
    PageFindings& added = found.pages.emplace_back(PageFindings{.place = place});
    found.problem.Update(page.status());
    if (!page.ok()) return false;
    added.form = {page->shape, page->type, FindInvalidValues(page->header, page->type),
                  FindSetup(page->header)};
    added.time = FindTime(page->header).value_or(NAN);
    added.exposure = FindExposure(page->header).value_or(NAN);
    if (page->images == 1 && !page->next) return false;
    if (found.file.packed && page->shape.pixels() > most_pixels) return false;
    if (found.pages.size() == 1 && EndsWith(file, *page, usual_size)) return false;
    const uint64_t end = page->end + (page->images - 1) * page->stride;
    const uint64_t reached = file.bytes().Reach(end);
    if (reached < page->end) return false;
    added.frames = reached == end ? page->images : (reached - page->end) / page->stride + 2;
    return reached == end;
  });
  if (found.pages.empty()) found.problem = absl::InvalidArgumentError("it holds no image");
  found.file.large = absl::IsResourceExhausted(file.bytes().problem());
}

Findings Look(const std::string& path, uint64_t most_pixels, const SizesOfSingles& singles,
              const BytePool& pool, Mutex& one_large) {
  Findings found;
  const absl::StatusOr<std::unique_ptr<FileBytes>> stored = FileBytes::Open(path, pool);
  found.problem = stored.status();
  if (stored.ok()) {
    const ImageLimit limit;
    const auto look = [&](uint64_t max_bytes) {
      const ImageFile file(**stored, limit, max_bytes, pool);
      found = {.file = {.stamp = (*stored)->Stamp(), .packed = file.unpacked() != nullptr},
               .bytes = (*stored)->Reach(UINT64_MAX)};
      AddPages(file, singles.Includes(found.bytes), most_pixels, found);
    };
    look(kUsualUnpackedBytes);
    if (found.file.large) {
      const Lock lock(one_large);
      look(limit.file_bytes());
      found.file.large = true;
    }
  }
  if (found.pages.empty()) found.pages.emplace_back();
  found.problem = Annotate(found.problem, path);
  return found;
}

struct FormOrder {
  bool operator()(const ImageSurvey::Form& a, const ImageSurvey::Form& b) const {
    const auto key = [](const ImageSurvey::Form& form) {
      return std::tie(form.shape.rows, form.shape.columns, form.type.kind, form.type.bytes,
                      form.invalid, form.setup);
    };
    return key(a) < key(b);
  }
};

}  // namespace

absl::StatusOr<ImageSurvey> ImageSurvey::Of(const std::vector<std::string>& paths,
                                            uint64_t most_pixels) {
  ImageSurvey survey;
  survey.files.reserve(paths.size());
  survey.pages.reserve(paths.size());
  std::map<Form, uint32_t, FormOrder> forms;
  SizesOfSingles singles;
  const BytePool pool;
  Mutex one_large;  // Only one file at a time is unpacked beyond the usual size.
  while (survey.files.size() < paths.size()) {
    const size_t first = survey.files.size();
    std::vector<Findings> batch(std::min(first == 0 ? kFirstBatch : kBatch, paths.size() - first));
    ParallelFor(batch.size(), [&](size_t i) {
      batch[i] = Look(paths[first + i], most_pixels, singles, pool, one_large);
    });
    if (first == 0) singles = SizesOfSingles::Of(batch);
    for (Findings& found : batch) {
      found.file.first = survey.frames;
      for (const PageFindings& page : found.pages) {
        const auto [form, added] = forms.try_emplace(page.form, forms.size());
        if (added) survey.forms.push_back(page.form);
        survey.pages.push_back({survey.frames, page.place,
                                static_cast<uint32_t>(survey.files.size()), form->second, page.time,
                                page.exposure});
        survey.frames += page.frames;
      }
      survey.files.push_back(found.file);
      survey.first_problem.Update(found.problem);
      if (survey.frames > UINT32_MAX) {
        return absl::InvalidArgumentError("the images hold more than 2^32 frames");
      }
    }
  }
  return survey;
}

const ImageSurvey::Page& ImageSurvey::PageOf(uint64_t frame) const {
  return std::ranges::upper_bound(pages, frame, {}, &Page::first)[-1];
}

uint64_t ImageSurvey::EndOf(const Page& page) const {
  return &page == &pages.back() ? frames : (&page)[1].first;
}

uint64_t ImageSurvey::EndOfFile(size_t file) const {
  return file + 1 == files.size() ? frames : files[file + 1].first;
}

}  // namespace powderd::formats
