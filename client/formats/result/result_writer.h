// Writes a stream's results as NXazint1d or NXazint2d, or as text. docs/results.md and text.md have
// the formats, which later releases may add to but never change.
//
// In result/, the ResultWriter queues rows for a ResultFile. That of nexus_file.cc has nxazint.h
// make the structure, and passes rows through row_encoder.h to result_store.h. That of
// text_files.cc writes a text_pattern.h for each row. Both are resumed by their job_record.h.
// stored_result.h reads the first kind back, to make the second of it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/formats/result/output_format.h"
#include "client/formats/result/result_description.h"
#include "client/formats/result/row_batch.h"
#include "powderd/results.h"

namespace powderd::formats {

struct Output {
  std::string path{};
  bool overwrite = false;  // Replaces a result, finished or not.
  // Goes on with an unfinished result of the same description, if there is one, and leaves a
  // finished one as it is.
  bool resume = false;
  std::vector<std::string> inputs{};  // Files that are never replaced.
  // The rest is for text. An axis is converted to the unit that the ending needs. Where that takes
  // any, it is converted to this one, or stays as it is if this is empty.
  std::string unit{};
  bool resumable = true;  // If false, an unfinished result is not kept.
};

// Fails for an output that ResultWriter::Open() would refuse whatever the description.
// AlreadyExists means that the name is taken, by a finished or an unfinished result.
absl::Status CheckOutput(const Output& output);

// The frames whose lists were cut at their limit.
struct CutLists {
  struct Kind {
    uint64_t frames = 0;
    uint32_t most_found = 0;  // In one of them.

    void Add(uint32_t found, size_t listed) {
      if (found <= listed) return;
      ++frames;
      most_found = std::max(most_found, found);
    }
  };

  Kind pixels{};
  Kind peaks{};

  void Add(const client::Results& results);
};

struct FrameCounts {
  uint64_t good = 0;
  uint64_t missing = 0;
  uint64_t failed = 0;  // For any other reason.
  CutLists cut{};       // Among the good ones.

  uint64_t total() const { return good + missing + failed; }
  void Add(client::FrameStatus status) {
    if (status == client::FrameStatus::kGood) {
      ++good;
    } else {
      ++(status == client::FrameStatus::kMissing ? missing : failed);
    }
  }
};

// Rows are written as they arrive, by a thread of its own, to PATH.partial, which gets its name
// when it is complete. Memory is bounded. Thread-safe. Errors name the output.
class ResultWriter {
 public:
  // Fails at once if the disk has no room for the result.
  static absl::StatusOr<std::unique_ptr<ResultWriter>> Open(const Output& output,
                                                            ResultDescription description);

  // Suspends a result that is not committed.
  virtual ~ResultWriter() = default;

  // The stream's first frames, which an earlier run has stored. Go on after them.
  virtual FrameCounts resumed() const = 0;
  // The file or files that it makes, for the user.
  virtual std::string name() const = 0;
  // After Commit(): what the format could not hold, if anything.
  virtual std::string warning() const = 0;

  // Queues rows, waiting for room if need be. Their frame ids place them, so they may come in any
  // order, but for text; a row that comes again replaces the earlier one. With merging, a row's id
  // is that of the first frame of a group. `results.patterns` may be empty if no row is good.
  // Fails if an earlier write has.
  virtual absl::Status Append(RowBatch batch) = 0;

  // Finishes the result, puts it on disk and gives it its name. Fails unless every row is written.
  virtual absl::Status Commit() = 0;

  // Ends the writing without finishing, and returns the path of the unfinished result. That is
  // empty if it is committed, or held no row and is removed.
  virtual std::string Suspend() = 0;
};

}  // namespace powderd::formats
