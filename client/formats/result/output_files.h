// The steps by which outputs are made without harm to other files.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/base/descriptor.h"

namespace powderd::formats {

// Also true of a link that dangles.
bool Exists(const std::string& path);
bool IsLink(const std::string& path);

// The files that a job reads, which no output may replace.
class InputFiles {
 public:
  // `paths` must outlive it.
  explicit InputFiles(const std::vector<std::string>& paths);

  // Fails if `path` is one of them under any name, or is the name of one that is absent.
  absl::Status Refuse(const std::string& path) const;

 private:
  using Input = std::pair<size_t, const std::string*>;  // With the hash of its identity.

  std::vector<Input> inputs_;  // Sorted.
};

// Fails if `path` cannot name a regular file, or exists while `overwrite` is false.
absl::Status CheckReplaceable(const std::string& path, bool overwrite);

// Where the result `path` lies until it is complete.
std::string PartialPath(const std::string& path);
// A structure is made under this name, so that a partial file is either empty or readable.
inline std::string DraftPath(const std::string& partial_path) { return partial_path + ".new"; }
// The refusal to replace an unfinished result.
absl::Status UnfinishedExists(const std::string& partial_path);
// The refusal to touch what no run has made.
absl::Status InTheWay(const std::string& path);

// Fails, saying what `path` needs and what is free, unless its disk has room for so many more bytes
// and files. Each file takes whole blocks.
absl::Status CheckRoom(const std::string& path, uint64_t files, uint64_t bytes_each);

// Gives `path` the owner, group, mode and access list of the file `model`, if there is one. Where
// this user cannot give it that group, no group gets in.
absl::Status CopyAccess(const std::string& model, const std::string& path);

// Renames in one step. A file that replaces another gets its access. Errors name `to`.
absl::Status Rename(const std::string& from, const std::string& to, bool overwrite);

// An open file that no other process can have as a LockedFile, where the file system has locks.
// Readers are not kept out. Errors give only the cause.
class LockedFile {
 public:
  enum class Readers : uint8_t { kAsUsual, kOwner };

  // Makes the file if need be. Errors name it.
  static absl::StatusOr<LockedFile> Open(const std::string& path,
                                         Readers readers = Readers::kAsUsual);

  bool HasName(const std::string& path) const;
  // A copy on disk, under a name that must be free. Errors name it.
  absl::StatusOr<LockedFile> CopyAs(const std::string& path) const;

  uint64_t size() const;
  // What it takes on the disk.
  uint64_t stored_bytes() const;
  absl::Status Read(uint64_t offset, std::span<uint8_t> bytes) const;
  absl::Status Write(uint64_t offset, std::span<const uint8_t> bytes) const;
  absl::Status Truncate(uint64_t size) const;
  // Waits until all that is written is on disk.
  absl::Status Sync() const;

 private:
  explicit LockedFile(int descriptor) : descriptor_(descriptor) {}

  Descriptor descriptor_;
};

// An output file that gets its name only when it is complete. The caller writes to
// temporary_path(), which lies beside the final one, and then commits.
class PendingFile {
 public:
  // Makes an empty temporary file. Fails as CheckReplaceable() does.
  static absl::StatusOr<std::unique_ptr<PendingFile>> Create(const std::string& path,
                                                             bool overwrite);

  ~PendingFile() { Discard(); }

  const std::string& temporary_path() const { return temporary_path_; }

  // Puts the closed file on disk and gives it its name. Should that name have been taken meanwhile,
  // the file stays under another, which the error gives.
  absl::Status Commit();
  // Removes the temporary file, unless it is committed. Any thread may call this at any time.
  void Discard() const;

 private:
  PendingFile(std::string path, bool overwrite) : path_(std::move(path)), overwrite_(overwrite) {}

  std::string path_;
  std::string temporary_path_;
  bool overwrite_;
  Descriptor held_;
};

}  // namespace powderd::formats
