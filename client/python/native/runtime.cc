#include "client/python/native/runtime.h"

#include <cxxabi.h>
#include <grpcpp/version_info.h>
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <future>
#include <new>
#include <string>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "client/formats/hdf5/hdf5.h"
#include "client/formats/printable.h"
#include "kernels/base/mutex.h"
#include "proto/start_grpc.h"

#if GRPC_CPP_VERSION_MINOR >= 71
#include <grpc/event_engine/event_engine.h>

#include "absl/log/globals.h"
#endif

namespace powderd::python {
namespace {

constexpr std::chrono::milliseconds kSignalInterval(50);
// Work that is stuck on a file system is left behind.
constexpr std::chrono::seconds kExitPatience(3);

// Never destroyed, and made anew in a child.
struct Process {
  int generation = 0;
  std::stop_source exit{};
  Mutex mutex{};
  std::condition_variable idle{};
  int threads ABSL_GUARDED_BY(mutex) = 0;
  std::vector<PyObject*> let_go ABSL_GUARDED_BY(mutex){};
};

Process* process = new Process;

// Python 3.13 and earlier end a daemon thread by unwinding it, which no C++ frame survives. Later
// ones have it sleep.
void SleepIfPythonEnds(absl::FunctionRef<void()> take_gil) {
  try {
    take_gil();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

// Threads that `start` makes leave signals to Python's, so that no system call is interrupted.
void WithoutSignals(absl::FunctionRef<void()> start) {
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  const absl::Cleanup restore = [&before] { pthread_sigmask(SIG_SETMASK, &before, nullptr); };
  start();
}

// It runs after Python has ended, and before the libraries' globals are destroyed.
void StopEverything() {
  process->exit.request_stop();
  Lock lock(process->mutex);
  process->idle.wait_for(lock, kExitPatience, []() ABSL_EXCLUSIVE_LOCKS_REQUIRED(process->mutex) {
    return process->threads == 0;
  });
}

// The default, epoll1, has one epoll set for the process, which a child would share with its
// parent. gRPC reads the variable once, and no other library or program is to see it.
void StartGrpcForForks() {
  constexpr char kVariable[] = "GRPC_POLL_STRATEGY";
  const char* given = std::getenv(kVariable);
  const std::optional<std::string> before = given ? std::optional(given) : std::nullopt;
  setenv(kVariable, "poll", /*overwrite=*/1);
  StartGrpc();
  before ? setenv(kVariable, before->c_str(), /*overwrite=*/1) : unsetenv(kVariable);
}

absl::Status Perform(Work work, std::stop_source stop, const std::stop_token& closed) {
  const auto request = [&stop] { stop.request_stop(); };
  const std::stop_callback on_close(closed, request);
  const std::stop_callback on_exit(ExitToken(), request);
  try {
    absl::Status status = std::exchange(work, nullptr)(stop.get_token());
    if (status.ok() || !closed.stop_requested()) return status;
    return absl::CancelledError("the client is closed");
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("this process is out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

}  // namespace

void StartRuntime() {
  // Daemon threads keep their objects.
  nb::set_leak_warnings(false);
  Py_AtExit(StopEverything);
  // Its first use prepares it for forks, which would be too late during one.
  const formats::Hdf5Lock hdf5;
  pthread_atfork(nullptr, nullptr, [] { process = new Process{process->generation + 1}; });
}

void StartNetwork() {
  static std::optional<int> started;  // The generation.
  if (started == Generation()) return;
#if GRPC_CPP_VERSION_MINOR >= 71
  // gRPC logs what it also returns, such as a failed handshake.
  if (std::getenv("GRPC_VERBOSITY") == nullptr && std::getenv("GRPC_TRACE") == nullptr) {
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  }
  WithoutSignals([] {
    namespace engines = grpc_event_engine::experimental;
    if (!started) StartGrpcForForks();
    // A child needs its own. It never destroys its parent's, whose threads it lacks.
    static auto& kept = *new std::vector<std::shared_ptr<engines::EventEngine>>;
    engines::SetDefaultEventEngine(kept.emplace_back(engines::CreateEventEngine()));
  });
#else
  if (started) {
    Check(absl::UnimplementedError(
        "this build's gRPC does not work after fork; use multiprocessing's start method 'spawn'"));
  }
  WithoutSignals(StartGrpcForForks);
#endif
  started = Generation();
}

void Check(const absl::Status& status) {
  if (status.ok()) return;
  const std::string lines = formats::LinesOf(status);
  const std::string text =
      absl::StrCat(formats::Printable(status.message()), lines.empty() ? "" : "\n", lines);
  const nb::object from_status = nb::module_::import_("powderd._errors").attr("from_status");
  const nb::object arguments = nb::make_tuple(status.raw_code(), text);
  PyObject* error = nullptr;
  SleepIfPythonEnds([&] { error = PyObject_CallObject(from_status.ptr(), arguments.ptr()); });
  if (error != nullptr) PyErr_SetObject(nb::handle(error).type().ptr(), nb::steal(error).ptr());
  throw nb::python_error();
}

void WithoutGil(absl::FunctionRef<void()> wait) {
  PyThreadState* const thread = PyEval_SaveThread();
  wait();
  SleepIfPythonEnds([thread] { PyEval_RestoreThread(thread); });
}

nb::object Next(nb::handle iterator) {
  PyObject* item = nullptr;
  SleepIfPythonEnds([&] { item = PyIter_Next(iterator.ptr()); });
  if (item == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  return nb::steal(item);
}

Holder::Holder()
    : owners_(new std::vector<PyObject*>, [](std::vector<PyObject*>* objects) {
        const std::unique_ptr<std::vector<PyObject*>> owners(objects);
        const Lock lock(process->mutex);
        process->let_go.insert(process->let_go.end(), owners->begin(), owners->end());
      }) {}

client::SharedBytes Holder::Hold(nb::handle owner, const void* bytes, size_t size) {
  owners_->push_back(owner.ptr());
  owner.inc_ref();
  return {.owner = owners_, .bytes = {static_cast<const uint8_t*>(bytes), size}};
}

void ReleaseHeld() {
  Lock lock(process->mutex);
  const std::vector<PyObject*> objects = std::exchange(process->let_go, {});
  lock.unlock();
  SleepIfPythonEnds([&objects] {
    for (PyObject* object : objects) Py_DecRef(object);
  });
}

std::stop_token ExitToken() { return process->exit.get_token(); }

int Generation() { return process->generation; }

std::stop_source Spawn(Work work, std::stop_token closed, std::function<void(absl::Status)> done) {
  std::stop_source stop;
  auto run = [work = std::move(work), stop, closed = std::move(closed),
              done = std::move(done)]() mutable {
    std::exchange(done, nullptr)(Perform(std::move(work), stop, closed));
    const Lock lock(process->mutex);
    --process->threads;
    process->idle.notify_all();
  };
  WithoutSignals([&run] { std::thread(std::move(run)).detach(); });
  const Lock lock(process->mutex);
  ++process->threads;
  return stop;
}

void Await(Work work, std::stop_token closed) {
  const auto promise = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> outcome = promise->get_future();
  std::stop_source stop = Spawn(std::move(work), std::move(closed),
                                [promise](const absl::Status& end) { promise->set_value(end); });
  for (bool ended = false; !ended;) {
    WithoutGil([&] { ended = outcome.wait_for(kSignalInterval) == std::future_status::ready; });
    if (PyErr_CheckSignals() == 0) continue;
    WithoutGil([&stop] { stop.request_stop(); });
    throw nb::python_error();
  }
  ReleaseHeld();
  Check(outcome.get());
}

}  // namespace powderd::python
