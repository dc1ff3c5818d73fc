// Names and numbers that describe a scan. What is absent, or of another type, is simply not there.
// The caller holds an Hdf5Lock.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/hdf5/dataspace.h"
#include "client/formats/hdf5/links.h"

namespace powderd::formats {

// Each takes the path of a dataset from `object`, or "@name" for an attribute of it. `files` is as
// for Follow().
std::vector<std::string> ReadTexts(const Object& object, const std::string& path,
                                   FileSet* files = nullptr);
// The first of those, or "".
std::string ReadText(const Object& object, const std::string& path, FileSet* files = nullptr);
// A part of a dataset of texts, of any length. Those that were never written are empty.
absl::StatusOr<std::vector<std::string>> ReadTextsIn(const Object& dataset, const Box& box);
// A scalar, or an array of one.
std::optional<double> ReadNumber(const Object& object, const std::string& path,
                                 FileSet* files = nullptr);
// All values of an array of at most `most`, in C order.
std::vector<double> ReadNumbers(const Object& object, const std::string& path, FileSet* files,
                                uint64_t most);

// The same as ReadNumber() for a whole number, which may be 0.
std::optional<uint64_t> ReadWhole(const Object& object, const std::string& path,
                                  FileSet* files = nullptr);
// Likewise, from 1 to 2^32 - 1.
std::optional<uint32_t> ReadCount(const Object& object, const std::string& path,
                                  FileSet* files = nullptr);

// Writers put some fields in one of several places around the frames. This is ReadNumbers() of the
// first of `paths` that a group above `frames` has, from the nearest on, and then of one above the
// name by which they were `found`.
std::vector<double> ReadNearby(const Object& frames, const Location& found,
                               std::initializer_list<const char*> paths, FileSet* files,
                               uint64_t most);

}  // namespace powderd::formats
