#include "client/formats/result/output_files.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "client/formats/hdf5/file_driver.h"
#include "client/formats/location.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

namespace fs = std::filesystem;

// Leaves room for suffixes within the 255 bytes of a file name.
constexpr size_t kMaxStemBytes = 230;
constexpr char kPartial[] = ".partial";

absl::Status Cause() { return absl::DataLossError(std::generic_category().message(errno)); }

// The same for all names of a file. That of an absent file is its folder's, with its name.
std::string Identity(const fs::path& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) == 0) return absl::StrCat(info.st_dev, ":", info.st_ino);
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (stat(folder.c_str(), &info) != 0) return absl::StrCat("?", path.string());
  return absl::StrCat(info.st_dev, ":", info.st_ino, "/", path.filename().string());
}

bool RenameWithoutReplacing(const std::string& from, const std::string& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return true;
  // Network file systems lack the flag.
  if (link(from.c_str(), to.c_str()) == 0) {
    unlink(from.c_str());
    return true;
  }
  if (!Exists(to)) return std::rename(from.c_str(), to.c_str()) == 0;
  errno = EEXIST;
  return false;
}

}  // namespace

bool Exists(const std::string& path) {
  struct stat info = {};
  return lstat(path.c_str(), &info) == 0;
}

bool IsLink(const std::string& path) {
  std::error_code ignored;
  return fs::is_symlink(path, ignored);
}

InputFiles::InputFiles(const std::vector<std::string>& paths) {
  inputs_.reserve(paths.size());
  for (const std::string& path : paths) {
    inputs_.emplace_back(std::hash<std::string>()(Identity(path)), &path);
  }
  std::ranges::sort(inputs_);
}

absl::Status InputFiles::Refuse(const std::string& path) const {
  const std::string identity = Identity(path);
  const size_t hash = std::hash<std::string>()(identity);
  for (const Input& input : std::ranges::equal_range(inputs_, hash, {}, &Input::first)) {
    if (Identity(*input.second) != identity) continue;
    return absl::InvalidArgumentError(absl::StrCat("the output ", path, " is the input ",
                                                   *input.second, ", which is never replaced"));
  }
  return absl::OkStatus();
}

absl::Status CheckReplaceable(const std::string& path, bool overwrite) {
  std::error_code ignored;
  if (!fs::path(path).has_filename() ||
      (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored))) {
    std::string message = "the output '" + path + "' is not a regular file";
    if (path.ends_with('/') ||
        (fs::is_directory(path, ignored) && !fs::path(path).has_extension())) {
      const std::string folder = fs::path(path) / "";
      absl::StrAppend(&message, "; name one with an ending, such as ", folder, "result.h5, or ",
                      folder, ".xye for a file of each pattern");
    }
    return absl::InvalidArgumentError(message);
  }
  if (Exists(path)) {
    if (!overwrite) return absl::AlreadyExistsError(path + " exists; --force replaces it");
  } else if (errno != ENOENT) {
    return FileError("cannot create " + path);
  }
  if (access(fs::absolute(path, ignored).parent_path().c_str(), F_OK) != 0) {
    if (errno != ENOENT) return FileError("cannot create " + path);
    return absl::NotFoundError(absl::StrCat("the output's folder ",
                                            fs::path(path).parent_path().string(),
                                            " does not exist; make it first"));
  }
  return absl::OkStatus();
}

std::string PartialPath(const std::string& path) {
  std::string name = fs::path(path).filename();
  if (name.size() > kMaxStemBytes) {
    const uLong checksum = crc32_z(0, reinterpret_cast<const Bytef*>(name.data()), name.size());
    name = absl::StrCat(name.substr(0, kMaxStemBytes), ".", absl::Hex(checksum));
  }
  return fs::path(path).replace_filename(name + kPartial);
}

absl::Status UnfinishedExists(const std::string& partial_path) {
  return absl::AlreadyExistsError(
      partial_path + " is an unfinished result; --resume finishes it, and --force starts again");
}

absl::Status InTheWay(const std::string& path) {
  return absl::InvalidArgumentError(
      path +
      " is in the way, and is not the work of an earlier run; move it, or name another output");
}

absl::Status CheckRoom(const std::string& path, uint64_t files, uint64_t bytes_each) {
  struct statvfs disk = {};
  // Some file systems give no figures.
  if (statvfs(fs::path(path).replace_filename(".").c_str(), &disk) != 0 || disk.f_blocks == 0) {
    return absl::OkStatus();
  }
  const auto block = static_cast<double>(disk.f_frsize);
  const double needed =
      static_cast<double>(files) * std::ceil(static_cast<double>(bytes_each) / block);
  std::string lack;
  if (needed > static_cast<double>(disk.f_bavail)) {
    lack = absl::StrFormat("%.1f MiB, but its disk has %.1f MiB free", needed * block / 0x1p20,
                           static_cast<double>(disk.f_bavail) * block / 0x1p20);
  } else if (disk.f_files > 0 && files > 1 && files > disk.f_favail) {
    lack = absl::StrCat(files, " files, but its disk has room for ", disk.f_favail);
  } else {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      path, " needs ", lack, "; make room, write to another disk, or take fewer frames or bins"));
}

absl::Status CopyAccess(const std::string& model, const std::string& path) {
  constexpr char kAccessList[] = "system.posix_acl_access";
  struct stat old = {};
  if (stat(model.c_str(), &old) != 0) return absl::OkStatus();
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  if (!file.valid()) return FileError(path);
  // Only root can give a file away.
  const bool same_group = fchown(file.get(), old.st_uid, old.st_gid) == 0 ||
                          fchown(file.get(), static_cast<uid_t>(-1), old.st_gid) == 0;
  std::vector<char> list(XATTR_SIZE_MAX);
  const ssize_t size = getxattr(model.c_str(), kAccessList, list.data(), list.size());
  fremovexattr(file.get(), kAccessList);  // One that the folder has handed down.
  const bool same_list = size <= 0 || fsetxattr(file.get(), kAccessList, list.data(), size, 0) == 0;
  const mode_t mode = old.st_mode & (same_group && same_list ? 0777 : 0707);
  // A file system without modes refuses any.
  fchmod(file.get(), mode);
  return absl::OkStatus();
}

absl::Status Rename(const std::string& from, const std::string& to, bool overwrite) {
  if (overwrite) POWDERD_RETURN_IF_ERROR(CopyAccess(to, from));
  const bool done =
      overwrite ? std::rename(from.c_str(), to.c_str()) == 0 : RenameWithoutReplacing(from, to);
  return done ? absl::OkStatus() : FileError("cannot create " + to);
}

absl::StatusOr<LockedFile> LockedFile::Open(const std::string& path, Readers readers) {
  const mode_t mode = readers == Readers::kOwner ? 0600 : 0666;
  LockedFile file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, mode));
  if (!file.descriptor_.valid()) return FileError("cannot create " + path);
  // Unlike flock(), this kind of lock does not stop HDF5 from reading.
  struct flock lock = {};
  lock.l_type = F_WRLCK;
  const bool taken = fcntl(file.descriptor_.get(), F_OFD_SETLK, &lock) != 0 &&
                     (errno == EAGAIN || errno == EACCES);
  // The lock's last owner may have put another file in this one's place.
  if (taken || !file.HasName(path)) {
    return absl::AlreadyExistsError(path + " is being written by another process");
  }
  if (readers == Readers::kOwner) fchmod(file.descriptor_.get(), mode);
  return file;
}

bool LockedFile::HasName(const std::string& path) const {
  struct stat held = {};
  struct stat named = {};
  return fstat(descriptor_.get(), &held) == 0 && lstat(path.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

absl::StatusOr<LockedFile> LockedFile::CopyAs(const std::string& path) const {
  std::error_code error;
  fs::copy_file(absl::StrCat("/proc/self/fd/", descriptor_.get()), path, error);
  absl::StatusOr<LockedFile> copy =
      error ? absl::ErrnoToStatus(error.value(), "cannot create " + path) : Open(path);
  absl::Status status = copy.ok() ? copy->Sync() : copy.status();
  if (status.ok()) return copy;
  if (!absl::IsAlreadyExists(status)) unlink(path.c_str());
  return status;
}

uint64_t LockedFile::size() const {
  struct stat info = {};
  fstat(descriptor_.get(), &info);
  return info.st_size;
}

uint64_t LockedFile::stored_bytes() const {
  struct stat info = {};
  fstat(descriptor_.get(), &info);
  return uint64_t{S_BLKSIZE} * info.st_blocks;
}

absl::Status LockedFile::Read(uint64_t offset, std::span<uint8_t> bytes) const {
  return ReadAt(descriptor_.get(), offset, bytes);
}

absl::Status LockedFile::Write(uint64_t offset, std::span<const uint8_t> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_.get(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return Cause();
    bytes = bytes.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status LockedFile::Truncate(uint64_t size) const {
  return ftruncate(descriptor_.get(), size) == 0 ? absl::OkStatus() : Cause();
}

absl::Status LockedFile::Sync() const {
  return fdatasync(descriptor_.get()) == 0 || errno == EINVAL ? absl::OkStatus() : Cause();
}

absl::StatusOr<std::unique_ptr<PendingFile>> PendingFile::Create(const std::string& path,
                                                                 bool overwrite) {
  // Leaves room for both suffixes.
  constexpr size_t kMaxNameBytes = 200;
  POWDERD_RETURN_IF_ERROR(CheckReplaceable(path, overwrite));
  const std::string name = fs::path(path).filename();
  std::unique_ptr<PendingFile> file(new PendingFile(path, overwrite));
  const std::string temporary = fs::path(path).replace_filename(absl::StrCat(
      name.substr(0, kMaxNameBytes), ".", absl::Hex(std::random_device()()), kPartial));
  file->held_ = Descriptor(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file->held_.valid()) return FileError("cannot create " + path);
  file->temporary_path_ = temporary;
  return file;
}

absl::Status PendingFile::Commit() {
  if (fsync(held_.get()) != 0 && errno != EINVAL) return FileError(temporary_path_);
  absl::Status failure = Rename(temporary_path_, path_, overwrite_);
  if (failure.ok()) return failure;
  const std::string kept(absl::StripSuffix(temporary_path_, kPartial));
  if (!Rename(temporary_path_, kept, /*overwrite=*/false).ok()) return failure;
  return {failure.code(), absl::StrCat(failure.message(), "; the complete file is ", kept)};
}

void PendingFile::Discard() const { unlink(temporary_path_.c_str()); }

}  // namespace powderd::formats
