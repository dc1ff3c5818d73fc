#include "client/formats/result/structure_edit.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <new>
#include <utility>

#include "client/formats/hdf5/file_driver.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

// Guarded by Hdf5Lock.
StructureEdit* active_edit = nullptr;

// A kill can end a write between two pages, so no node of a chunk index lies on two.
constexpr hsize_t kPageBytes = 4096;
constexpr hsize_t kLeastNodeBytes = 2048;

// The superblock has the file's length. A node of a chunk index comes before its children, which
// lose entries when they split. The header of a dataset has its length, and so comes last.
int RankOf(H5FD_mem_t kind, std::span<const uint8_t> bytes) {
  constexpr size_t kLevelByte = 5;
  if (kind == H5FD_MEM_SUPER) return std::numeric_limits<int>::max();
  return kind == H5FD_MEM_BTREE ? 1 + bytes[kLevelByte] : 0;
}

}  // namespace

struct StructureEdit::Driver {
  static hid_t Register() {
    H5FD_class_t driver = DriverNamed("powderd-edit");
    driver.open = [](const char*, unsigned, hid_t, haddr_t) { return new (std::nothrow) H5FD_t{}; };
    driver.close = [](H5FD_t* file) -> herr_t {
      delete file;
      return 0;
    };
    driver.get_eoa = [](const H5FD_t*, H5FD_mem_t) -> haddr_t { return active_edit->end_; };
    driver.set_eoa = [](H5FD_t*, H5FD_mem_t, haddr_t address) -> herr_t {
      active_edit->end_ = address;
      return 0;
    };
    driver.get_eof = [](const H5FD_t*, H5FD_mem_t) -> haddr_t { return active_edit->file_.size(); };
    driver.read = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t at, size_t size, void* bytes) -> herr_t {
      active_edit->Read(at, {static_cast<uint8_t*>(bytes), size});
      return 0;
    };
    driver.write = [](H5FD_t*, H5FD_mem_t kind, hid_t, haddr_t at, size_t size,
                      const void* bytes) -> herr_t {
      try {
        active_edit->Write(kind, at, {static_cast<const uint8_t*>(bytes), size});
      } catch (const std::bad_alloc&) {
        active_edit->status_ = absl::ResourceExhaustedError("");
      }
      return 0;
    };
    return H5FDregister(&driver);
  }
};

StructureEdit::StructureEdit(const LockedFile& file) : file_(file) {
  static const hid_t driver = Driver::Register();
  active_edit = this;
  const Handle access = OutputFileAccess();
  H5Pset_driver(access.id(), driver, nullptr);
  if (file.size() == 0) {
    hdf5_ = Handle(H5Fcreate("result", H5F_ACC_TRUNC, H5P_DEFAULT, access.id()));
  } else {
    H5Pset_alignment(access.id(), kLeastNodeBytes, kPageBytes);
    old_end_ = file.size();
    hdf5_ = Handle(H5Fopen("result", H5F_ACC_RDWR, access.id()));
    old_end_ = end_;  // An edit that failed may have left more.
  }
  if (!hdf5_.valid()) status_.Update(absl::DataLossError(Hdf5Cause()));
}

StructureEdit::~StructureEdit() {
  hdf5_.Close();
  active_edit = nullptr;
}

void StructureEdit::Read(uint64_t offset, std::span<uint8_t> bytes) {
  std::ranges::fill(bytes, 0);
  // HDF5 guesses the size of some metadata, and may guess past the end.
  const uint64_t stored = file_.size() - std::min(file_.size(), offset);
  status_.Update(file_.Read(offset, bytes.first(std::min<uint64_t>(bytes.size(), stored))));
  for (const auto& [rank, patch] : held_) {
    const uint64_t first = std::max(offset, patch.offset);
    const uint64_t end = std::min(offset + bytes.size(), patch.offset + patch.bytes.size());
    if (first >= end) continue;
    std::copy_n(&patch.bytes[first - patch.offset], end - first, &bytes[first - offset]);
  }
}

void StructureEdit::Write(H5FD_mem_t kind, uint64_t offset, std::span<const uint8_t> bytes) {
  if (kind == H5FD_MEM_DRAW) last_values_ = offset;
  // A kill may have left a chunk past its table's end. Its blank rows must precede the true ones.
  const bool at_once = offset >= old_end_ || kind == H5FD_MEM_DRAW;
  if (at_once && status_.ok()) status_ = file_.Write(offset, bytes);
  // After a failure, HDF5 must still find its metadata.
  if (at_once && (status_.ok() || kind == H5FD_MEM_DRAW)) return;
  std::erase_if(held_, [offset](const Held& held) { return held.patch.offset == offset; });
  held_.push_back({RankOf(kind, bytes), {offset, {bytes.begin(), bytes.end()}}});
}

absl::StatusOr<std::vector<Patch>> StructureEdit::Finish() {
  if (!hdf5_.Close()) status_.Update(absl::DataLossError(Hdf5Cause()));
  POWDERD_RETURN_IF_ERROR(status_);
  if (file_.size() != end_) POWDERD_RETURN_IF_ERROR(file_.Truncate(end_));
  // Of equals, those that were made first come last: the rows' status, and the root group.
  std::ranges::sort(held_, std::greater<>(),
                    [](const Held& held) { return std::pair(held.rank, held.patch.offset); });
  std::vector<Patch> patches;
  for (Held& held : held_) patches.push_back(std::move(held.patch));
  return patches;
}

}  // namespace powderd::formats
