#include "client/formats/result/earlier_files.h"

#include <filesystem>
#include <system_error>

#include "absl/strings/match.h"
#include "client/formats/location.h"
#include "client/formats/result/kept_values.h"

namespace powderd::formats {
namespace {

// Outputs that differ only in their ending share its name.
bool IsTableOf(const TextNames& names) {
  constexpr size_t kBytesToJudge = 1 << 16;
  const std::string start = ReadFile(names.folder() + names.table(), kBytesToJudge).value_or("");
  return start.starts_with(KeptValues::kFirstHeadings) &&
         absl::StrContains(start, names.ending() + ",");
}

}  // namespace

absl::StatusOr<EarlierFiles> FindEarlierFiles(const TextNames& names, const InputFiles& inputs) {
  const std::string folder = names.folder() + ".";
  EarlierFiles earlier;
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    const std::string name = file->path().filename();
    std::set<std::string>* kind = nullptr;
    if (name == names.table()) {
      if (IsTableOf(names)) kind = &earlier.stale;
    } else if (names.after_images()) {
      if (names.IsOfAnImage(name)) kind = &earlier.others;
    } else if (names.IsOfAFrame(name)) {
      kind = &earlier.stale;
    }
    std::error_code ignored;
    if (kind != nullptr && !file->is_directory(ignored) &&
        inputs.Refuse(names.folder() + name).ok()) {
      kind->insert(names.folder() + name);
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot list " + folder);
  return earlier;
}

}  // namespace powderd::formats
