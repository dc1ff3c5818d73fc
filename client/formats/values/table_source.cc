#include <utility>

#include "absl/strings/str_cat.h"
#include "client/formats/values/value_source.h"
#include "client/formats/values/value_table.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

class Table final : public ValueSource {
 public:
  Table(std::unique_ptr<ValueTable> table, std::string path, std::string label,
        FrameSelection selection)
      : table_(std::move(table)),
        path_(std::move(path)),
        label_(std::move(label)),
        selection_(selection) {}

  std::vector<Offer> Offers(bool /*thorough*/) override {
    std::vector<Offer> offers;
    for (const std::string& name : table_->names()) {
      // Whoever gives a table with such a column means it, and not the scan's own.
      const bool is_standard = name == kTimeField || name == kExposureField;
      offers.push_back({.names = {name, absl::StrCat(label_, ":", name)},
                        .origin = absl::StrCat(path_, ", ", table_->matching()),
                        .key = name,
                        .rank = is_standard ? Offer::kGiven : Offer::kList});
    }
    return offers;
  }

  ValueAnswers Read(std::span<const ValueRequest> requests, const FrameSelection& frames) override {
    ValueAnswers answers;
    for (const ValueRequest& request : requests) answers.push_back(Column(request, frames));
    return answers;
  }

  std::vector<std::string> remarks() const override { return table_->remarks(); }

 private:
  absl::StatusOr<FrameValues> Column(const ValueRequest& request,
                                     const FrameSelection& frames) const {
    if (!request.slice.text().empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          request.offer.key, " takes no slice: frames have their rows of ", request.offer.origin));
    }
    POWDERD_ASSIGN_OR_RETURN(const FrameValues column, table_->Column(request.offer.key));
    FrameValues read{column.field};
    read.field.constant.reset();
    for (uint64_t k = 0; k < frames.count; ++k) {
      read.values.push_back(column[(frames[k] - selection_.start) / selection_.step]);
    }
    return read;
  }

  const std::unique_ptr<ValueTable> table_;
  const std::string path_;
  const std::string label_;
  const FrameSelection selection_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ValueSource>> TableSource(const ScanReader& scan,
                                                         const std::string& path,
                                                         const std::string& label) {
  POWDERD_ASSIGN_OR_RETURN(std::unique_ptr<ValueTable> table, ValueTable::Read(path, scan));
  return std::make_unique<Table>(std::move(table), path, label, scan.selection());
}

}  // namespace powderd::formats
