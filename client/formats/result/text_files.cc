// Writes results as one file a row, and perhaps a table of the rows.
//
// The files gather in the folder PATH.partial, named by row and without an ending, and are moved
// out once all are written. The folder's journal has the JobRecord(), an empty line, and then a
// line for each row that is done: its good, missing and failed frames, the size of its file, and
// its line of the table if there is one.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <set>
#include <sstream>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/formats/location.h"
#include "client/formats/result/earlier_files.h"
#include "client/formats/result/job_record.h"
#include "client/formats/result/output_files.h"
#include "client/formats/result/result_file.h"
#include "client/formats/result/text_pattern.h"
#include "kernels/base/descriptor.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

namespace fs = std::filesystem;

constexpr char kJournal[] = "journal";
constexpr char kTable[] = "table";

std::string JournalPath(const std::string& folder) { return absl::StrCat(folder, "/", kJournal); }

// The rows that can have a file in the folder: those in the journal, and the one after them.
uint64_t RowsOfJournal(const std::string& text) {
  const size_t record_end = text.find("\n\n");
  if (record_end == std::string::npos) return 0;
  return std::count(text.begin() + record_end + 2, text.end(), '\n') + 1;
}

// A run makes its journal first, and starts that with its record.
bool IsFolderOfARun(const std::string& folder, const std::string& journal) {
  std::error_code error;
  if (IsLink(folder) || !fs::is_directory(folder, error)) return false;
  if (!journal.empty()) return HasJobRecord(journal);
  return std::all_of(fs::directory_iterator(folder, error), {},
                     [](const auto& entry) { return entry.path().filename() == kJournal; });
}

std::span<const uint8_t> BytesOf(const std::string& text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

absl::Status WriteFile(const std::string& path, const std::string& text) {
  FILE* const file = std::fopen(path.c_str(), "wxe");
  if (file == nullptr) return FileError(path);
  const bool written = std::fwrite(text.data(), 1, text.size(), file) == text.size();
  // A full disk may show only here.
  return std::fclose(file) == 0 && written ? absl::OkStatus() : FileError(path);
}

std::string AndMore(const std::set<std::string>& paths) {
  return paths.size() > 1 ? absl::StrCat(" and ", paths.size() - 1, " more like it") : "";
}

class TextFiles final : public ResultFile {
 public:
  TextFiles(Output output, const ResultDescription& description, TextPattern pattern,
            Descriptor folder, LockedFile journal)
      : output_(std::move(output)),
        folder_(PartialPath(output_.path)),
        description_(description),
        pattern_(std::move(pattern)),
        names_(output_.path, description),
        held_folder_(std::move(folder)),
        journal_(std::move(journal)) {}

  absl::Status Start() {
    const std::string record = JobRecord(description_) + "\n";
    POWDERD_ASSIGN_OR_RETURN(const std::string journal, ReadFile(JournalPath(folder_)));
    if (output_.resume) POWDERD_RETURN_IF_ERROR(ReadJournal(journal, record));
    const uint64_t rows_left = description_.rows() - rows_.size();
    absl::Status status = CheckRoom(output_.path, rows_left, pattern_.bytes());
    if (status.ok()) status = CheckNames();
    if (!status.ok()) {
      if (journal_.size() == 0) Remove();
      return status;
    }
    RemoveStaged(rows_.size(), RowsOfJournal(journal));
    status = journal_.Truncate(journal_bytes_);
    if (status.ok() && journal_bytes_ == 0) status = AddToJournal(record);
    if (!status.ok()) Suspend();
    return Annotate(status, "cannot write " + output_.path);
  }

  FrameCounts resumed() const override { return resumed_; }

  std::string name() const override {
    const uint64_t rows = description_.rows();
    if (rows == 0) return output_.path;
    return absl::StrCat(PathOf(0), rows > 1 ? " to " + PathOf(rows - 1) : "",
                        has_table() ? ", and " + TablePath() : "");
  }

  std::string warning() const override {
    std::vector<std::string> warnings = pattern_.warnings();
    if (!neighbours_.empty()) warnings.push_back(neighbours_);
    return absl::StrJoin(warnings, ". Also, ");
  }

  absl::Status Write(std::span<RowView> rows) override {
    for (const RowView& row : rows) {
      if (row.position != rows_.size()) return absl::InternalError("the rows are out of order");
      FrameCounts counts{.good = row.row().good_frames};
      for (const client::FrameError& error : row.errors()) counts.Add(error.status);
      std::string text;
      if (row.good()) {
        POWDERD_ASSIGN_OR_RETURN(text, pattern_.Format(row));
        POWDERD_RETURN_IF_ERROR(WriteFile(StagedPath(row.position), text));
      }
      const std::string line =
          has_table() ? "\t" + pattern_.kept().Line(row, names_.Of(row.position)) : "";
      POWDERD_RETURN_IF_ERROR(AddToJournal(absl::StrFormat(
          "%d %d %d %d%s\n", counts.good, counts.missing, counts.failed, text.size(), line)));
      rows_.push_back(row.good() ? State::kStaged : State::kFailed);
    }
    return absl::OkStatus();
  }

  absl::Status Commit(uint64_t /*frames*/) override {
    if (rows_.size() < description_.rows()) {
      return absl::InternalError(
          absl::StrCat("it has only ", rows_.size(), " of its ", description_.rows(), " rows"));
    }
    if (IsLink(folder_)) return InTheWay(folder_);
    EarlierFiles earlier;
    if (output_.overwrite) {
      POWDERD_ASSIGN_OR_RETURN(earlier, FindEarlier());
    }
    const EarlierTable table = TableToJoin(earlier);
    POWDERD_ASSIGN_OR_RETURN(const std::string lasting,
                             LastingLines(table, names_, description_, earlier.stale));
    const bool with_table = has_table() || !lasting.empty();
    if (with_table) {
      earlier.stale.erase(TablePath());
      const std::string headings = has_table() ? pattern_.kept().Headings() : table.headings;
      POWDERD_RETURN_IF_ERROR(StageTable(absl::StrCat(headings, "\n", lasting)));
    }
    if (output_.overwrite) POWDERD_RETURN_IF_ERROR(MakeWay(std::move(earlier), with_table));
    for (uint64_t row = 0; row < rows_.size(); ++row) {
      if (rows_[row] != State::kStaged) continue;
      POWDERD_RETURN_IF_ERROR(Rename(StagedPath(row), PathOf(row), output_.overwrite));
    }
    if (with_table) {
      const bool replace = output_.overwrite || !table.headings.empty();
      POWDERD_RETURN_IF_ERROR(Rename(StagedTable(), TablePath(), replace));
    }
    Remove();
    return absl::OkStatus();
  }

  std::string Suspend() override {
    if (!rows_.empty() && output_.resumable) return folder_;
    Remove();
    return "";
  }

 private:
  enum class State : uint8_t { kFailed, kStaged, kMoved };

  std::string StagedPath(uint64_t row) const { return absl::StrCat(folder_, "/", row); }
  std::string StagedTable() const { return absl::StrCat(folder_, "/", kTable); }
  std::string PathOf(uint64_t row) const { return names_.folder() + names_.Of(row); }
  std::string TablePath() const { return names_.folder() + names_.table(); }
  bool has_table() const { return pattern_.kept().has_table(); }

  // An earlier table with this run's headings. A run without a table only takes lines out of one.
  EarlierTable TableToJoin(const EarlierFiles& earlier) const {
    if (!has_table() && !earlier.stale.contains(TablePath())) return {};
    EarlierTable table = ReadEarlierTable(names_);
    if (has_table() && table.headings != pattern_.kept().Headings()) return {};
    return table;
  }

  // This run's lines follow `start`.
  absl::Status StageTable(const std::string& start) const {
    unlinkat(held_folder_.get(), kTable, 0);
    POWDERD_RETURN_IF_ERROR(WriteFile(StagedTable(), start));
    if (!has_table()) return absl::OkStatus();
    std::ofstream table(StagedTable(), std::ios::app);
    std::ifstream journal(JournalPath(folder_));
    bool in_record = true;
    for (std::string line; std::getline(journal, line); in_record = in_record && !line.empty()) {
      if (!in_record) table << line.substr(line.find('\t') + 1) << '\n';
    }
    table.close();
    return table.good() && journal.eof() ? absl::OkStatus() : FileError(StagedTable());
  }

  // Removes what would pass for files of this run, once its own have taken over their access.
  absl::Status MakeWay(EarlierFiles earlier, bool with_table) {
    // A file that replaces none gets the access of those that it joins.
    std::string model = earlier.stale.empty() ? output_.path : *earlier.stale.begin();
    if (!rows_.empty() && Exists(PathOf(0))) model = PathOf(0);
    if (with_table) POWDERD_RETURN_IF_ERROR(CopyAccess(model, StagedTable()));
    for (uint64_t row = 0; row < rows_.size(); ++row) {
      const std::string path = PathOf(row);
      earlier.others.erase(path);
      if (rows_[row] == State::kFailed) earlier.stale.insert(path);
      if (rows_[row] != State::kStaged) continue;
      POWDERD_RETURN_IF_ERROR(CopyAccess(Exists(path) ? path : model, StagedPath(row)));
    }
    for (const std::string& path : earlier.stale) {
      if (unlink(path.c_str()) != 0 && errno != ENOENT) return FileError("cannot remove " + path);
    }
    if (!earlier.others.empty()) {
      neighbours_ =
          absl::StrCat("--force removes no file that may be another image's, and has left ",
                       *earlier.others.begin(), AndMore(earlier.others));
    }
    return absl::OkStatus();
  }

  absl::Status AddToJournal(const std::string& text) {
    POWDERD_RETURN_IF_ERROR(journal_.Write(journal_bytes_, BytesOf(text)));
    journal_bytes_ += text.size();
    return absl::OkStatus();
  }

  // Believes the journal only as far as the files bear it out, since neither is synced.
  absl::Status ReadJournal(const std::string& text, const std::string& record) {
    const size_t record_end = text.find("\n\n");
    if (record_end == std::string::npos) return absl::OkStatus();
    POWDERD_RETURN_IF_ERROR(CheckSameJob(folder_, text.substr(0, record_end), record));
    journal_bytes_ = record_end + 2;
    const uint64_t lines = RowsOfJournal(text) - 1;
    const bool moving = lines == description_.rows();
    std::error_code ignored;
    while (rows_.size() < std::min(lines, description_.rows())) {
      const size_t end = text.find('\n', journal_bytes_);
      std::istringstream line(text.substr(journal_bytes_, end - journal_bytes_));
      FrameCounts counts;
      uint64_t bytes = 0;
      if (!(line >> counts.good >> counts.missing >> counts.failed >> bytes)) break;
      const std::string staged = StagedPath(rows_.size());
      if (counts.good == 0) {
        rows_.push_back(State::kFailed);
      } else if (fs::file_size(staged, ignored) == bytes) {
        rows_.push_back(State::kStaged);
      } else if (moving && !Exists(staged) &&
                 fs::file_size(PathOf(rows_.size()), ignored) == bytes) {
        rows_.push_back(State::kMoved);
      } else {
        break;
      }
      resumed_.good += counts.good;
      resumed_.missing += counts.missing;
      resumed_.failed += counts.failed;
      journal_bytes_ = end + 1;
    }
    return absl::OkStatus();
  }

  // Before any work is done.
  absl::Status CheckNames() const {
    const InputFiles inputs(output_.inputs);
    for (uint64_t row = 0; row < description_.rows(); ++row) {
      if (row < rows_.size() && rows_[row] == State::kMoved) continue;
      const std::string path = PathOf(row);
      POWDERD_RETURN_IF_ERROR(inputs.Refuse(path));
      POWDERD_RETURN_IF_ERROR(CheckReplaceable(path, output_.overwrite));
    }
    if (has_table()) {
      POWDERD_RETURN_IF_ERROR(inputs.Refuse(TablePath()));
      const bool joins = !TableToJoin({}).headings.empty();
      POWDERD_RETURN_IF_ERROR(CheckReplaceable(TablePath(), output_.overwrite || joins));
    }
    POWDERD_ASSIGN_OR_RETURN(const EarlierFiles earlier, FindEarlier());
    if (output_.overwrite) return absl::OkStatus();
    if (!earlier.stale.empty()) {
      return absl::AlreadyExistsError(
          absl::StrCat(*earlier.stale.begin(),
                       " exists, and would pass for a file of this run; --force removes it",
                       AndMore(earlier.stale)));
    }
    if (description_.rows() > 1 && Exists(output_.path) && inputs.Refuse(output_.path).ok()) {
      return absl::AlreadyExistsError(
          output_.path +
          " exists, and would pass for a file of this run; remove it, or --force writes beside it");
    }
    return absl::OkStatus();
  }

  // But for those that this run has put there already, and a table whose place its own takes.
  absl::StatusOr<EarlierFiles> FindEarlier() const {
    POWDERD_ASSIGN_OR_RETURN(EarlierFiles earlier,
                             FindEarlierFiles(names_, InputFiles(output_.inputs)));
    for (uint64_t row = 0; row < rows_.size(); ++row) {
      if (rows_[row] == State::kMoved) earlier.stale.erase(PathOf(row));
    }
    if (has_table()) earlier.stale.erase(TablePath());
    return earlier;
  }

  void RemoveStaged(uint64_t first_row, uint64_t end) const {
    for (uint64_t row = first_row; row < end; ++row) {
      unlinkat(held_folder_.get(), absl::StrCat(row).c_str(), 0);
    }
  }

  // Leaves the folder if it holds anything but what is written here.
  void Remove() const {
    if (journal_.size() > 0) RemoveStaged(0, std::min(rows_.size() + 1, description_.rows()));
    if (journal_.size() > 0) unlinkat(held_folder_.get(), kTable, 0);
    unlinkat(held_folder_.get(), kJournal, 0);
    rmdir(folder_.c_str());
  }

  const Output output_;
  const std::string folder_;
  const ResultDescription& description_;
  TextPattern pattern_;
  const TextNames names_;
  const Descriptor held_folder_;  // Whatever takes its name meanwhile.
  const LockedFile journal_;
  uint64_t journal_bytes_ = 0;
  std::vector<State> rows_;
  FrameCounts resumed_;
  std::string neighbours_;  // A warning.
};

}  // namespace

absl::Status CheckTextOutput(const Output& output) {
  const std::string folder = PartialPath(output.path);
  if (!Exists(folder)) return CheckReplaceable(folder, /*overwrite=*/false);
  std::error_code ignored;
  for (const std::string& input : output.inputs) {
    if (fs::equivalent(folder, fs::weakly_canonical(input, ignored).parent_path(), ignored)) {
      return absl::InvalidArgumentError(
          absl::StrCat(folder, " holds the input ", input, ", which is never replaced"));
    }
  }
  const std::string journal = ReadFile(JournalPath(folder)).value_or("");
  if (!IsFolderOfARun(folder, journal)) return InTheWay(folder);
  if (journal.empty() || output.overwrite || output.resume) return absl::OkStatus();
  if (output.resumable) return UnfinishedExists(folder);
  return absl::AlreadyExistsError(folder + " is an unfinished result; --force starts again");
}

absl::StatusOr<std::unique_ptr<ResultFile>> OpenTextFiles(const Output& output,
                                                          const ResultDescription& description) {
  POWDERD_ASSIGN_OR_RETURN(TextPattern pattern, TextPattern::Create(output, description));
  const std::string folder = PartialPath(output.path);
  // What may replace files is private until it gets their access.
  if (mkdir(folder.c_str(), output.overwrite ? 0700 : 0777) != 0 && errno != EEXIST) {
    return FileError("cannot create " + output.path);
  }
  Descriptor held(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!held.valid()) return FileError("cannot create " + output.path);
  absl::StatusOr<LockedFile> journal = LockedFile::Open(JournalPath(folder));
  if (!journal.ok()) {
    rmdir(folder.c_str());
    return journal.status();
  }
  auto files = std::make_unique<TextFiles>(output, description, std::move(pattern), std::move(held),
                                           *std::move(journal));
  POWDERD_RETURN_IF_ERROR(files->Start());
  return files;
}

}  // namespace powderd::formats
