// How native work lives beside Python: the GIL, Ctrl-C, errors, fork and exit.
//
// Work runs on threads of its own, which never touch Python. A Python thread only waits for it, so
// it can always give up, and Python can end at any time.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/python/native/casters.h"
#include "kernels/base/status_macros.h"
#include "powderd/types.h"

namespace powderd::python {

namespace nb = nanobind;

// Called once, on import.
void StartRuntime();
// Before a connection is made. It starts threads, so it waits for the first.
void StartNetwork();

// Raises the exception of `powderd._errors` for a failure.
void Check(const absl::Status& status);
template <typename T>
T Checked(absl::StatusOr<T> value) {
  Check(value.status());
  return *std::move(value);
}

// `wait` must not throw.
void WithoutGil(absl::FunctionRef<void()> wait);

// The next item of `iterator`. Null at its end.
nb::object Next(nb::handle iterator);

// Keeps objects alive together, for as long as it or any of their bytes live. Any thread may let go
// of those, without the GIL.
class Holder {
 public:
  Holder();
  client::SharedBytes Hold(nb::handle owner, const void* bytes, size_t size);

 private:
  std::shared_ptr<std::vector<PyObject*>> owners_;
};

inline client::SharedBytes Hold(nb::handle owner, const void* bytes, size_t size) {
  return Holder().Hold(owner, bytes, size);
}
// Releases the owners that were let go of.
void ReleaseHeld();

// Is requested when Python has ended.
std::stop_token ExitToken();

using Work = std::function<absl::Status(const std::stop_token&)>;
// Runs `work` on a new thread, destroys it, and tells `done`. Neither may own a Python object. The
// work is stopped by the result, by the client that is `closed`, and at exit.
std::stop_source Spawn(Work work, std::stop_token closed, std::function<void(absl::Status)> done);
// The same, waiting for it. Ctrl-C stops it, and does not wait.
void Await(Work work, std::stop_token closed = {});

// For work that returns an absl::StatusOr.
template <typename Function>
auto Run(Function work, std::stop_token closed = {}) {
  using Value = typename std::invoke_result_t<Function, std::stop_token>::value_type;
  const auto value = std::make_shared<std::optional<Value>>();
  Await(
      [work = std::move(work), value](const std::stop_token& stop) -> absl::Status {
        POWDERD_ASSIGN_OR_RETURN(*value, work(stop));
        return absl::OkStatus();
      },
      std::move(closed));
  return Value(std::move(**value));
}

// How often the process has come out of a fork.
int Generation();

// State that only the process which made it may use. A child has neither its threads nor its locks.
template <typename T>
class Local {
 public:
  explicit Local(std::shared_ptr<T> state) : state_(new std::shared_ptr<T>(std::move(state))) {}
  Local(Local&& other) noexcept
      : state_(std::exchange(other.state_, nullptr)), generation_(other.generation_) {}
  ~Local() {
    if (!inherited()) delete state_;
  }

  bool inherited() const { return generation_ != Generation(); }
  std::shared_ptr<T>& get() const {
    if (inherited()) {
      Check(absl::UnknownError(
          "this client was made before the process forked; make a new one in the child"));
    }
    return *state_;
  }
  T* operator->() const { return get().get(); }

 private:
  std::shared_ptr<T>* state_;
  int generation_ = Generation();
};

}  // namespace powderd::python
