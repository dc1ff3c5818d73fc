#include "client/python/native/client.h"

#include <chrono>
#include <cmath>
#include <cstring>
#include <map>
#include <thread>
#include <vector>

#include "client/job/frame_source.h"
#include "client/job/poni_files.h"
#include "client/job/spans.h"
#include "client/job/worker_settings.h"
#include "client/python/native/bindings.h"
#include "client/python/native/options.h"

namespace powderd::python {
namespace {

using client::Registration;
using Values = nb::typed<nb::tuple, nb::any, nb::ellipsis>;
using CornersIn = std::optional<ArrayIn<float, nb::shape<-1, -1, 4, 3>>>;
using Corners = std::optional<client::Image<client::PixelCorners>>;
using Span = std::optional<std::pair<double, double>>;
using Spans = std::pair<Span, Span>;  // Those of a client::Part.

constexpr std::chrono::seconds kResolveInterval(5);
constexpr std::chrono::seconds kRestartPatience(60);
constexpr std::chrono::milliseconds kRestartInterval(50);

// What Python sets beside the table of options.
struct Settings {
  std::optional<int> connections;
  std::optional<double> timeout;
  std::optional<size_t> ring_bytes;
  std::string token;
  bool ignore_environment = false;
  std::string daemon;  // The program of a private one.
  std::vector<std::string> daemon_flags;
};

Client Connect(job::Options options, const Settings& settings) {
  client::ClientOptions& connection = options.connection;
  connection.connections = settings.connections.value_or(connection.connections);
  connection.ring_bytes = settings.ring_bytes.value_or(connection.ring_bytes);
  if (settings.timeout) {
    connection.timeout = connection.ping_timeout = connection.answer_timeout =
        std::chrono::milliseconds(std::llround(1000 * *settings.timeout));
  }
  connection.resolve_interval = kResolveInterval;
  connection.wait_to_open = true;
  options.credentials.token = settings.token;
  options.credentials.ignore_environment = settings.ignore_environment;
  StartNetwork();
  return Client(Run([options, settings](
                        const std::stop_token& stop) -> absl::StatusOr<std::shared_ptr<Link>> {
    auto link = std::make_shared<Link>();
    link->server = options.server;
    const std::stop_callback give_up(stop,
                                     [closed = link->closed]() mutable { closed.request_stop(); });
    POWDERD_ASSIGN_OR_RETURN(link->connection,
                             job::Connect(options, {.restart = true,
                                                    .executable = settings.daemon,
                                                    .flags = settings.daemon_flags,
                                                    .stop = link->closed.get_token()}));
    POWDERD_ASSIGN_OR_RETURN(link->info, link->connection->client.WithStop(stop).GetServerInfo());
    return link;
  }));
}

// In the order of the fields in _info.py.
Values ValuesOf(const client::ServerInfo& info) {
  nb::list devices;
  for (const client::DeviceInfo& d : info.devices) {
    devices.append(nb::make_tuple(d.name, d.description, d.healthy, d.frames, d.frames_per_second,
                                  d.queued_batches, d.geometry_bytes));
  }
  nb::list streams;
  for (const client::StreamInfo& s : info.streams) {
    const char* priority = s.priority == client::Priority::kBulk ? "bulk" : "live";
    streams.append(nb::make_tuple(s.name, priority, s.calls, s.frames, s.owner, s.shared));
  }
  const client::Limits& l = info.limits;
  const nb::tuple limits = nb::make_tuple(l.max_message_bytes, l.max_pixels, l.max_bins,
                                          l.max_matrix_entries, l.max_streams, l.max_geometry_bytes,
                                          l.max_input_bytes, l.max_result_bytes, l.max_ring_bytes);
  return nb::make_tuple(info.version, devices, limits, info.features, info.uptime_seconds,
                        info.open_streams, info.frames_per_second, streams);
}

// Each node's address, and a status code with its message or else 0 with the node's info.
std::vector<Values> Nodes(const Client& self) {
  const auto ask = [](const client::Client& client) {
    return absl::StatusOr<std::vector<client::NodeInfo>>(client.GetNodes());
  };
  std::vector<Values> nodes;
  for (const client::NodeInfo& node : self.Call(ask)) {
    const absl::Status& status = node.info.status();
    nodes.emplace_back(nb::make_tuple(
        node.address, status.raw_code(),
        status.ok() ? nb::object(ValuesOf(*node.info)) : nb::cast(std::string(status.message()))));
  }
  self.link();  // Closing it makes every node fail.
  return nodes;
}

Corners ToCorners(const CornersIn& given) {
  if (!given) return std::nullopt;
  const client::Shape shape = ShapeOf(*given);
  Corners corners({shape, std::vector<client::PixelCorners>(shape.pixels())});
  std::memcpy(corners->pixels.data(), given->data(), given->nbytes());
  return corners;
}

client::Part ToPart(const Spans& spans) {
  const auto range = [](const Span& span) {
    return span ? std::optional(client::Range{span->first, span->second}) : std::nullopt;
  };
  return {range(spans.first), range(spans.second)};
}

Spans WidenSpans(const job::Options& options, std::optional<client::Shape> shape,
                 const CornersIn& corners, const Spans& spans) {
  const auto span = [](const std::optional<client::Range>& range) {
    return range ? Span({range->low, range->high}) : std::nullopt;
  };
  return Read(
      [options, shape, corners = ToCorners(corners), spans, span]() -> absl::StatusOr<Spans> {
        POWDERD_ASSIGN_OR_RETURN(job::GeometryInputs inputs, ReadGeometry(options, shape));
        if (corners) inputs.maps.corners = corners;
        client::Part all = ToPart(spans);
        POWDERD_RETURN_IF_ERROR(job::AddSpans(inputs.source, inputs.maps, all));
        return Spans(span(all.radial_span), span(all.azimuth_span));
      });
}

// The dark and the flat that a PONI brings to a geometry, if it names a NeXus detector.
auto DetectorCorrections(const nb::bytes& poni) {
  job::PoniFiles files = Read(
      [text = std::string(poni.c_str(), poni.size())] { return job::ReadPoniFiles(text, ""); });
  return std::pair(ToArray(std::move(files.dark)), ToArray(std::move(files.flat)));
}

Registration Register(const Client& self, const job::Options& options,
                      std::optional<client::Shape> shape, const CornersIn& corners,
                      const std::optional<Spans>& part) {
  return self.Call([options, shape, corners = ToCorners(corners),
                    part](const client::Client& client) -> absl::StatusOr<client::Registration> {
    POWDERD_RETURN_IF_ERROR(job::AsInputError(job::RefuseWorkerSettings(options)));
    POWDERD_ASSIGN_OR_RETURN(job::GeometryInputs inputs, ReadGeometry(options, shape));
    if (corners) inputs.maps.corners = corners;
    if (part) inputs.source.part = ToPart(*part);
    POWDERD_ASSIGN_OR_RETURN(Registration done, client.Register(inputs.source, inputs.maps));
    for (const std::string& warning : WarningsOf(inputs)) done.warnings.push_back(warning);
    return done;
  });
}

Registration RegisterMatrix(const Client& self, client::MatrixSource& matrix,
                            const std::map<std::string, ImageIn<float>>& images,
                            const std::optional<ImageIn<uint8_t>>& mask) {
  const auto image = [&images](const char* name) {
    return images.contains(name) ? std::optional(ToImage(images.at(name))) : std::nullopt;
  };
  client::PixelMaps maps{.mask = mask ? std::optional(ToImage(*mask)) : std::nullopt,
                         .dark = image("dark"),
                         .flat = image("flat"),
                         .absorption = image("absorption"),
                         .normalization = image("normalization")};
  return self.Call(
      [matrix = std::move(matrix), maps = std::move(maps)](const client::Client& client) {
        return client.RegisterMatrix(matrix, maps);
      });
}

void BindMatrix(nb::module_& module) {
  using client::MatrixSource;
  nb::class_<MatrixSource>(module, "MatrixSource")
      .def(nb::init<>())
      .def_rw("shape", &MatrixSource::shape)
      .def_rw("bins", &MatrixSource::bins)
      .def_rw("azimuth_bins", &MatrixSource::azimuth_bins)
      .def_rw("unit", &MatrixSource::unit)
      .def_rw("radial_axis", &MatrixSource::radial_axis)
      .def_rw("azimuthal_axis", &MatrixSource::azimuthal_axis)
      .def_rw("dummy", &MatrixSource::dummy)
      .def_rw("provenance", &MatrixSource::provenance)
      .def_rw("negative_markers", &MatrixSource::negative_markers)
      .def("set_columns", [](MatrixSource& matrix, const ArrayIn<uint32_t>& starts,
                             const ArrayIn<uint32_t>& indices, const ArrayIn<float>& weights) {
        matrix.column_starts = ToVector(starts);
        matrix.bin_indices = ToVector(indices);
        matrix.weights = ToVector(weights);
      });
}

}  // namespace

client::Client Link::Reach(const std::stop_token& stop) const {
  client::Client client = connection->client.WithStop(stop);
  const auto deadline = std::chrono::steady_clock::now() + kRestartPatience;
  while (server.empty() && absl::IsUnavailable(client.GetServerInfo().status()) &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kRestartInterval);
  }
  return client;
}

std::shared_ptr<const Link> Client::link() const {
  if (link_.get() == nullptr) Check(absl::CancelledError("the client is closed"));
  return link_.get();
}

void Client::Close() {
  if (link_.inherited() || link_.get() == nullptr) return;
  std::shared_ptr<Link> link = std::exchange(link_.get(), nullptr);
  WithoutGil([&link] { std::exchange(link, nullptr)->closed.request_stop(); });
}

void BindClient(nb::module_& module) {
  BindMatrix(module);
  module.def("detector_corrections", DetectorCorrections);
  module.def("widen_spans", WidenSpans, nb::arg("options"), nb::arg("shape").none(),
             nb::arg("corners").none(), nb::arg("spans"));
  nb::class_<Registration>(module, "Registration")
      .def_ro("geometry", &Registration::geometry)
      .def_ro("warnings", &Registration::warnings)
      .def_ro("missed", &Registration::missed);
  nb::class_<Settings>(module, "ClientSettings")
      .def(nb::init<>())
      .def_rw("connections", &Settings::connections)
      .def_rw("timeout", &Settings::timeout)
      .def_rw("ring_bytes", &Settings::ring_bytes)
      .def_rw("token", &Settings::token)
      .def_rw("ignore_environment", &Settings::ignore_environment)
      .def_rw("daemon", &Settings::daemon)
      .def_rw("daemon_flags", &Settings::daemon_flags);
  using Library = client::Client;
  nb::class_<Client>(module, "Client")
      .def_static("connect", Connect)
      .def("close", &Client::Close)
      .def("check_open", [](const Client& self) { self.link(); })
      .def("uses_ring",
           [](const Client& self) { return self.link()->connection->client.uses_ring(); })
      .def("private_address",
           [](const Client& self) { return self.link()->connection->daemon->address(); })
      .def("info",
           [](const Client& self) {
             return ValuesOf(
                 self.Call([](const Library& client) { return client.GetServerInfo(); }));
           })
      .def("nodes", Nodes)
      .def("register", Register, nb::arg("options"), nb::arg("shape").none(),
           nb::arg("corners").none(), nb::arg("part").none())
      .def("register_matrix", RegisterMatrix, nb::arg("matrix"), nb::arg("images"),
           nb::arg("mask").none())
      .def("get_geometry",
           [](const Client& self, const std::string& name) {
             return self.Call([name](const Library& client) { return client.GetGeometry(name); });
           })
      .def("list_geometries",
           [](const Client& self) {
             return self.Call([](const Library& client) { return client.ListGeometries(); });
           })
      .def("delete_geometry", [](const Client& self, const std::string& name) {
        self.Call([name](const Library& client) -> absl::StatusOr<bool> {
          POWDERD_RETURN_IF_ERROR(client.DeleteGeometry(name));
          return true;
        });
      });
}

}  // namespace powderd::python
