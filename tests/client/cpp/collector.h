// Gathers the results of a stream for a test to look at.
#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "powderd/client.h"

namespace powderd::client {

// Nothing that works waits this long.
inline constexpr std::chrono::seconds kPatience(120);

// Read the members only after Finish() or AwaitRows().
struct Collector {
  ResultHandler Handler() {
    return [this](Results results) {
      const std::lock_guard lock(mutex);
      for (FrameError& error : results.errors) {
        error.row += rows.size();
        errors.push_back(std::move(error));
      }
      rows.insert(rows.end(), results.rows.begin(), results.rows.end());
      for (size_t g = 0; g < results.patterns.size(); ++g) {
        for (const uint64_t count : results.patterns[g].invalid_pixels) invalid[g].push_back(count);
        for (const ResultArray& array : results.patterns[g].arrays) {
          float_type = array.float_type();
          std::vector<double>& all = values[{g, array.quantity()}];
          for (size_t i = 0; i < array.size(); ++i) all.push_back(array[i]);
        }
      }
      Append(results.patterns[0].pixels, pixels);
      Append(results.patterns[0].peaks, peaks);
      changed.notify_all();
      return absl::OkStatus();
    };
  }

  template <typename Entry>
  static void Append(const std::optional<Lists<Entry>>& lists, Lists<Entry>& all) {
    for (size_t row = 0; lists && row < lists->found.size(); ++row) {
      for (const Entry& entry : (*lists)[row]) all.entries.push_back(entry);
      all.starts.push_back(all.entries.size());
      all.found.push_back(lists->found[row]);
    }
  }

  bool AwaitRows(size_t count) {
    std::unique_lock lock(mutex);
    return changed.wait_for(lock, kPatience, [&] { return rows.size() >= count; });
  }

  const std::vector<double>& Of(Quantity quantity, size_t geometry = 0) {
    return values[{geometry, quantity}];
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Row> rows;
  std::vector<FrameError> errors;
  std::map<std::pair<size_t, Quantity>, std::vector<double>> values;
  std::map<size_t, std::vector<uint64_t>> invalid;
  Lists<ListedPixel> pixels;  // These two are of the first geometry.
  Lists<Peak> peaks;
  FloatType float_type = FloatType::kFloat32;
};

}  // namespace powderd::client
