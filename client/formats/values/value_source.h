// Where the values that go with a scan's frames come from.
//
// values/ gives a value for each frame. The ValueCatalog takes what the user types: it parses
// arithmetic (formula.h), looks each name up among the offers of its sources, and has each source
// read all that is wanted of it in one pass. The sources are the datasets around HDF5 frames
// (entry_survey.h finds them, value_list.h reads them, alignment.h says which value is whose),
// image headers with their sidecars, and tables.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_values.h"
#include "client/formats/scan/scan_reader.h"
#include "client/formats/values/alignment.h"

namespace powderd::formats {

class ValueSource;

struct Offer {
  // Of those that share a name, the highest counts.
  enum Rank : uint8_t { kSetting, kPosition, kList, kStandard, kGiven, kFile };
  enum Role : uint8_t { kOther, kCounter, kMotor };

  ValueSource* owner = nullptr;
  std::vector<std::string> names{};  // The first is the usual one, and the last is its alone.
  std::string origin{};              // For the user.
  std::string key{};                 // For its source.
  std::optional<size_t> level{};     // The key starts so many groups above the frames' own.
  Rank rank = kList;                 // `time` and `exposure` are kStandard.
  Role role = kOther;
  bool unasked = false;
  bool partial = false;  // Its list is longer or shorter than the scan.
  uint64_t cost = 0;     // Of reading it, for each frame. A number that is stored plainly costs 1.
};

struct ValueRequest {
  Offer offer{};
  Slice slice{};
  // Only for what comes unasked. Bytes and failed reads draw on it, and ResourceExhausted ends it.
  int64_t* allowance = nullptr;
  bool* is_grid = nullptr;  // Is set if Scope::IsGrid(), unless a slice says how the list runs.
};

using ValueAnswers = std::vector<absl::StatusOr<FrameValues>>;

// Each is made for a scan that outlives it, and adds to `files`, which does too, those it reads.
class ValueSource {
 public:
  virtual ~ValueSource() = default;

  // Unless it is `thorough`, it may go by a few of the selected frames.
  virtual std::vector<Offer> Offers(bool thorough) = 0;
  // For a path that is among no offers, if it is worth reading. Unless it is `surely` a path, that
  // is only if the first file has it.
  virtual std::optional<Offer> AtPath(const std::string& /*path*/, bool /*surely*/) {
    return std::nullopt;
  }
  // By place in `frames`, which are among the selected. Only what was stored once is `constant`.
  virtual ValueAnswers Read(std::span<const ValueRequest> requests,
                            const FrameSelection& frames) = 0;
  virtual std::vector<std::string> remarks() const { return {}; }
  // Why a whole kind of value is not among the offers.
  virtual absl::Status failure() const { return absl::OkStatus(); }
};

std::unique_ptr<ValueSource> DatasetSource(const ScanReader& scan, std::vector<std::string>& files);
std::unique_ptr<ValueSource> ImageSource(const ScanReader& scan, std::vector<std::string>& files);
// Its columns are also LABEL:NAME.
absl::StatusOr<std::unique_ptr<ValueSource>> TableSource(const ScanReader& scan,
                                                         const std::string& path,
                                                         const std::string& label);

}  // namespace powderd::formats
