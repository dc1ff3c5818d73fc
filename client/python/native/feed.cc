#include "client/python/native/feed.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "client/job/option_table.h"
#include "client/python/native/bindings.h"
#include "client/python/native/client.h"
#include "kernels/base/parallel.h"

namespace powderd::python {
namespace {

using Item = Feed::Item;

constexpr size_t kMostBytes = size_t{32} << 20;
constexpr size_t kBytesOfAnItem = size_t{16} << 10;
// A smaller copy takes less time than a hand-over between threads.
constexpr size_t kLargeBytes = size_t{1} << 20;
// With fewer large frames than this to send, the stream's writers would not share the copying.
constexpr size_t kFramesForWriters = 4;
// Chunks that are drawn together, and let go of together.
constexpr size_t kRunBytes = size_t{4} << 20;
constexpr std::chrono::milliseconds kIdleInterval(50);

absl::Status SendScan(const job::Job& stream, const Feed::Scan& scan, RuleMemory& rules,
                      job::Feeder& feeder) {
  job::Options options = stream.options;
  options.scan = scan.options.scan;
  job::ScanSource source;
  absl::StatusOr<job::Inputs> inputs = source.Inspect(options, stream.geometries);
  POWDERD_RETURN_IF_ERROR(job::AsInputError(inputs.status()));
  const job::Job job{options, inputs->geometry, stream.geometries};
  POWDERD_RETURN_IF_ERROR(job::CheckShape("the geometry", job.geometries[0].name,
                                          job.geometries[0].shape, source.scan().shape()));
  POWDERD_RETURN_IF_ERROR(job::AsInputError(rules.Judge(source, job, *inputs)));
  return source.Send(job, inputs->rule, scan.picks, feeder);
}

// As the pixel rule of a scan does. Where negative values are markers, -inf is one already.
void LeaveOutInfinities(const job::Job& job, client::StreamOptions& stream) {
  if (stream.pixel_type != client::PixelType::kFloat32 || stream.no_dummy) return;
  constexpr double kLargest = std::numeric_limits<float>::max();
  stream.max_valid = std::min(stream.max_valid.value_or(kLargest), kLargest);
  if (stream.min_valid ||
      std::ranges::none_of(job.geometries, &client::Geometry::negative_markers)) {
    stream.min_valid = std::max(stream.min_valid.value_or(-kLargest), -kLargest);
  }
}

// Rounds float64 to float32 on several threads, straight into the stream's memory.
client::SharedBytes Rounded(std::span<const uint8_t> doubles, const client::Stream& stream) {
  constexpr size_t kPiecePixels = size_t{1} << 19;
  const size_t pixels = doubles.size() / sizeof(double);
  const client::Buffer floats = stream.Allocate(pixels * sizeof(float));
  ParallelFor((pixels + kPiecePixels - 1) / kPiecePixels, [&](size_t piece) {
    const size_t first = piece * kPiecePixels;
    std::copy_n(reinterpret_cast<const double*>(doubles.data()) + first,
                std::min(kPiecePixels, pixels - first),
                reinterpret_cast<float*>(floats.bytes.data()) + first);
  });
  return floats.Share();
}

// Sends runs of plain frames together.
class Sender {
 public:
  Sender(const job::Job& job, RuleMemory& rules, job::Feeder& feeder)
      : job_(job), rules_(rules), feeder_(feeder) {}

  absl::Status Send(std::vector<Item> items) {
    run_.reserve(items.size());
    for (Item& item : items) POWDERD_RETURN_IF_ERROR(Add(item, items.size() < kFramesForWriters));
    return Flush();
  }

 private:
  absl::Status Add(Item& item, bool few) {
    if (item.kind == Item::kScan) {
      POWDERD_RETURN_IF_ERROR(Flush());
      stream_ = nullptr;
      return SendScan(job_, *item.scan, rules_, feeder_);
    }
    if (stream_ == nullptr || item.type != type_) {
      POWDERD_RETURN_IF_ERROR(Flush());
      client::StreamOptions options = job_.StreamOptions();
      options.pixel_type = type_ = item.type;
      LeaveOutInfinities(job_, options);
      POWDERD_ASSIGN_OR_RETURN(stream_, feeder_.Open(std::move(options)));
    }
    if (item.kind == Item::kOpen) return absl::OkStatus();
    if (item.doubles) {
      POWDERD_RETURN_IF_ERROR(Flush());
      return stream_->Send(item.frame.frame, Rounded(item.frame.chunk.bytes, *stream_));
    }
    if (item.kind == Item::kChunk ||
        (item.kind == Item::kPixels && !(few && stream_->uses_ring()))) {
      run_.push_back(std::move(item.frame));
      return absl::OkStatus();
    }
    POWDERD_RETURN_IF_ERROR(Flush());
    const auto& [frame, chunk] = item.frame;
    if (item.kind != Item::kMissing) return stream_->Send(frame, chunk.bytes);
    return stream_->Skip(frame.id, client::FrameStatus::kMissing,
                         absl::StrCat("frame ", frame.id, ": missing"));
  }

  absl::Status Flush() {
    return run_.empty() ? absl::OkStatus() : stream_->SendMany(std::exchange(run_, {}));
  }

  const job::Job& job_;
  RuleMemory& rules_;
  job::Feeder& feeder_;
  client::Stream* stream_ = nullptr;
  client::PixelType type_{};
  std::vector<client::FrameChunk> run_;
};

void PutOne(FeedHandle& self, Item::Kind kind) {
  Item item{.kind = kind, .type = self.type};
  self.feed->Put({&item, 1});
}

// The bytes of a bitshuffle-LZ4 chunk, alone or as h5py's (0, bytes). Null for any other frame.
nb::handle PlainChunk(nb::handle frame) {
  PyObject* data = frame.ptr();
  if (PyTuple_CheckExact(data) && PyTuple_Size(data) == 2) {
    PyObject* const filter_mask = PyTuple_GetItem(data, 0);
    if (!PyLong_CheckExact(filter_mask) || PyObject_IsTrue(filter_mask) != 0) return {};
    data = PyTuple_GetItem(data, 1);
  }
  return PyBytes_CheckExact(data) ? data : nullptr;
}

// Puts a run of plain chunks from the iterator `frames`, each with the next of `monitors`. Returns
// how many, and nothing if `frames` has ended, or else the other frame that has ended the run, if
// one has. Chunks that are `at_hand` go together; else the next may be long in coming.
std::pair<size_t, std::optional<std::vector<nb::object>>> Draw(FeedHandle& self, nb::handle frames,
                                                               nb::handle monitors, bool at_hand) {
  Feed& feed = *self.feed.get();
  Holder holder;
  std::vector<Item> run;
  const absl::Cleanup put_the_rest = [&] { feed.Put(run); };
  size_t count = 0;
  for (size_t bytes = 0; bytes < kRunBytes;) {
    const nb::object frame = Next(frames);
    if (!frame.is_valid()) return {count, std::nullopt};
    const nb::handle data = PlainChunk(frame);
    if (!data.is_valid()) return {count, std::vector{frame}};
    const auto monitor = nb::cast<std::optional<double>>(Next(monitors));
    const size_t size = PyBytes_Size(data.ptr());
    run.push_back(
        {.type = self.type,
         .at_hand = at_hand,
         .frame = {{.monitor = monitor}, holder.Hold(data, PyBytes_AsString(data.ptr()), size)}});
    ++count;
    bytes += size + kBytesOfAnItem;
    if (at_hand) continue;
    const bool wanted = feed.Put(run);
    run.clear();
    if (!wanted) break;
  }
  return {count, std::vector<nb::object>()};
}

void PutChunk(FeedHandle& self, const nb::bytes& data, std::optional<client::Encoding> encoding,
              uint32_t block_bytes, uint32_t frames,
              const std::vector<std::pair<uint32_t, std::optional<double>>>& wanted) {
  const client::SharedBytes bytes = Hold(data, data.data(), data.size());
  std::vector<Item> items;
  for (const auto& [index, monitor] : wanted) {
    const client::Frame frame{.encoding = encoding,
                              .monitor = monitor,
                              .block_bytes = block_bytes,
                              .frames_in_chunk = frames,
                              .index_in_chunk = index};
    items.push_back({.type = self.type, .frame = {frame, bytes}});
  }
  self.feed->Put(items);
}

void PutPixels(FeedHandle& self, nb::handle array, std::optional<double> monitor, bool lent,
               bool at_hand) {
  const auto pixels = nb::cast<PixelsIn>(array, /*convert=*/false);
  client::SharedBytes bytes = Hold(array, pixels.data(), pixels.nbytes());
  Item::Kind kind = lent ? Item::kLent : Item::kPixels;
  if (pixels.nbytes() < kLargeBytes) {
    kind = Item::kChunk;
    if (lent) bytes = client::SharedBytes::From({bytes.bytes.begin(), bytes.bytes.end()});
  }
  Item item{.kind = kind,
            .type = self.type,
            .at_hand = at_hand,
            .doubles = pixels.dtype() == nb::dtype<double>(),
            .frame = {{.encoding = client::Encoding::kRaw, .monitor = monitor}, std::move(bytes)}};
  self.feed->Put({&item, 1});
}

void PutScan(FeedHandle& self, const job::Options& options, const ArrayIn<uint64_t>& places,
             const ArrayIn<double>& monitor) {
  Item item{.kind = Item::kScan,
            .scan = std::make_shared<Feed::Scan>(
                Feed::Scan{options, {.places = ToVector(places), .monitor = ToVector(monitor)}})};
  self.feed->Put({&item, 1});
}

}  // namespace

bool Feed::HasRoom() const { return !lent_ && bytes_ < kMostBytes; }

bool Feed::Put(std::span<Item> items) {
  const Lock lock(mutex_);
  if (ended_) return false;
  if (items_.empty() && !items.empty()) filled_.notify_one();
  for (Item& item : items) {
    if (item.kind == Item::kScan) {
      item.scan->picks.first_id =
          std::exchange(next_id_, next_id_ + item.scan->picks.places.size());
      bytes_ += kMostBytes;
    } else if (item.kind != Item::kOpen) {
      item.frame.frame.id = next_id_++;
      bytes_ += (item.at_hand ? 0 : item.frame.chunk.bytes.size()) + kBytesOfAnItem;
    }
    lent_ |= item.kind == Item::kLent;
    items_.push_back(std::move(item));
  }
  return HasRoom();
}

bool Feed::Ready() {
  const auto ready = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return ended_ || HasRoom(); };
  while (true) {
    ReleaseHeld();
    if (const Lock lock(mutex_); ready()) return !ended_;
    WithoutGil([&] {
      Lock lock(mutex_);
      emptied_.wait(lock, ready);
    });
  }
}

void Feed::End() {
  const Lock lock(mutex_);
  ended_ = true;
  filled_.notify_one();
  emptied_.notify_one();
}

void Feed::Close() {
  End();
  const Lock lock(mutex_);
  items_.clear();
}

std::optional<std::vector<Item>> Feed::Take() {
  Lock lock(mutex_);
  // Nothing is put after a frame that is lent.
  if (items_.empty() && std::exchange(lent_, false)) emptied_.notify_one();
  filled_.wait_for(lock, kIdleInterval, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return ended_ || !items_.empty();
  });
  if (ended_ && items_.empty()) return std::nullopt;
  if (std::exchange(bytes_, 0) >= kMostBytes) emptied_.notify_one();
  return std::exchange(items_, {});
}

absl::StatusOr<job::Inputs> Feed::Open(const job::Options& options,
                                       std::span<const client::Geometry> registered) {
  return job::Inputs{.geometry = {},
                     .rule = {options.stream, client::PixelType::kUint8, registered[0].shape, {}}};
}

void Feed::Describe(const job::Options& options, formats::ResultDescription& description) const {
  description.growing = true;
  // No one rule holds for all frames.
  auto& settings = description.settings = job::Record(options);
  if (const auto& least = options.stream.min_valid) settings.emplace_back("min_valid", *least);
  if (const auto& most = options.stream.max_valid) settings.emplace_back("max_valid", *most);
}

absl::Status Feed::Send(const job::Job& job, const job::PixelRule& /*rule*/, uint64_t /*first*/,
                        job::Feeder& feeder) {
  Sender sender(job, *rules_, feeder);
  absl::Status status;
  while (status.ok()) {
    std::optional<std::vector<Item>> items = Take();
    if (!items) break;
    status = items->empty() ? feeder.Check() : sender.Send(*std::move(items));
  }
  // The rows before a failure still come out.
  if (!status.ok()) feeder.Finish().IgnoreError();
  return status;
}

void BindFeed(nb::module_& module) {
  using nb::arg;
  nb::class_<FeedHandle>(module, "Feed")
      .def_static("of",
                  [](const Client& client) {
                    return FeedHandle{Local<Feed>(std::make_shared<Feed>(client.link()->rules))};
                  })
      .def("open",
           [](FeedHandle& self, client::PixelType type) {
             self.type = type;
             PutOne(self, Item::kOpen);
           })
      .def("draw", Draw)
      .def("put_chunk", PutChunk, arg("data"), arg("encoding").none(), arg("block_bytes"),
           arg("frames"), arg("wanted"))
      .def("put_pixels", PutPixels, arg("array"), arg("monitor").none(), arg("lent"),
           arg("at_hand"))
      .def("put_missing", [](FeedHandle& self) { PutOne(self, Item::kMissing); })
      .def("put_scan", PutScan)
      .def("ready", [](FeedHandle& self) { return self.feed->Ready(); })
      .def("end", [](FeedHandle& self) { self.feed->End(); });
}

}  // namespace powderd::python
