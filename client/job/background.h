// Takes the mean pattern of another scan off each row.
#pragma once

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "client/job/frame_source.h"

namespace powderd::job {

// Its methods are called in this order.
class Background {
 public:
  // Needs no daemon. Adds its files and remarks to those of the `sample`.
  static absl::StatusOr<std::unique_ptr<Background>> Open(
      const Options& options, std::span<const client::Geometry> registered, Inputs& sample);

  virtual ~Background() = default;

  // Integrates it with the sample's geometries, and adds it to the sample's `description`.
  virtual absl::Status Measure(const client::Client& client, const Job& job, const Say& say,
                               formats::ResultDescription& description) = 0;
  // `rows` have what Job::RowOptions() asks for.
  virtual void Subtract(client::Results& rows) const = 0;
};

}  // namespace powderd::job
