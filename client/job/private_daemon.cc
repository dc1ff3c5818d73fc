#include "client/job/private_daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/job/interrupt.h"
#include "client/job/report.h"
#include "kernels/base/descriptor.h"
#include "kernels/base/mutex.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kStartLimit(300);  // The driver may have to compile the kernels.
constexpr std::chrono::milliseconds kRestartPause(200);

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::StatusOr<std::string> FindDaemon() {
  std::error_code ignored;
  std::vector<std::string> folders = absl::StrSplit(Environment("PATH"), ':', absl::SkipEmpty());
  const fs::path self = fs::read_symlink("/proc/self/exe", ignored);
  if (!self.empty()) folders.insert(folders.begin(), self.parent_path());
  for (const std::string& folder : folders) {
    const fs::path path = fs::path(folder) / "powderd";
    if (fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0) return path.string();
  }
  return absl::NotFoundError(
      "powderd is neither beside this program nor on PATH; install it, or give --server");
}

// Only this user can enter it.
absl::StatusOr<std::string> MakeSocketFolder() {
  // A socket's path has at most 107 bytes, and gRPC reads it as a URI.
  constexpr size_t kMaxParentBytes = 72;
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || (c >= '-' && c <= '/') || c == '_';
  };
  std::string parent = Environment("TMPDIR");
  if (!parent.starts_with('/') || parent.starts_with("//") || parent.size() > kMaxParentBytes ||
      !std::ranges::all_of(parent, plain) || access(parent.c_str(), W_OK) != 0) {
    parent = "/tmp";
  }
  std::string path = fs::path(parent) / "powder-XXXXXX";
  if (mkdtemp(path.data()) != nullptr) return path;
  return absl::ErrnoToStatus(errno, "cannot make a folder in " + parent);
}

// Without what is meant for a daemon that runs as a service. Ends with a null pointer.
std::vector<char*> DaemonEnvironment() {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("POWDERD_") && !text.starts_with("NOTIFY_SOCKET="))
      kept.push_back(*entry);
  }
  kept.push_back(nullptr);
  return kept;
}

// The daemon must not inherit HDF5's descriptors, which hold locks, and RHEL 8 has no close_range.
int LastDescriptor() {
  int last = 0;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    last = std::max(last, std::stoi(entry.path().filename()));
  }
  return last;
}

// Runs between vfork and exec, in the parent's memory, so it makes only system calls.
[[noreturn]] void BecomeDaemon(char* const* arguments, char* const* variables, int output,
                               int last_descriptor, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  setsid();  // Ctrl-C reaches only the parent, which knows what to do.
  for (int number = 1; number < NSIG; ++number) {
    if (std::signal(number, SIG_DFL) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  dup2(output, STDOUT_FILENO);
  for (int open = STDERR_FILENO + 1; open <= last_descriptor; ++open) close(open);
  execve(arguments[0], arguments, variables);
  _exit(127);
}

// fork() would copy the page tables of a large Python process, and run the fork handlers of its
// libraries, such as the one that stops OpenBLAS's threads. posix_spawn() cannot tie a child's life
// to its parent's. The calling thread takes no signal from here on.
[[gnu::noinline]] pid_t Spawn(char* const* arguments, char* const* variables, int output,
                              int last_descriptor) {
  const pid_t parent = getpid();
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) BecomeDaemon(arguments, variables, output, last_descriptor, parent);
  return child;
}

// The daemon has given its reason on stderr.
absl::Status StartFailure(const std::string& executable, int outcome) {
  const std::string end = WIFSIGNALED(outcome) ? absl::StrCat("died of signal ", WTERMSIG(outcome))
                                               : absl::StrCat("exited with ", WEXITSTATUS(outcome));
  const std::string message = absl::StrCat(executable, " ", end, " before it was ready");
  const bool usage = WIFEXITED(outcome) && WEXITSTATUS(outcome) == kExitUsage;
  return usage ? UsageError(message) : absl::UnavailableError(message);
}

class ChildDaemon final : public PrivateDaemon {
 public:
  explicit ChildDaemon(std::string executable) : executable_(std::move(executable)) {}
  ~ChildDaemon() override { Stop(); }

  const std::string& address() const override { return address_; }
  int pid() const override {
    const Lock lock(mutex_);
    return pid_;
  }

  absl::Status Run(const PrivateDaemonOptions& options) {
    std::array<int, 2> ends = {};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe");
    output_ = Descriptor(ends[0]);
    wants_restart_ = options.restart;
    Descriptor daemon_end(ends[1]);
    Lock lock(mutex_);
    POWDERD_ASSIGN_OR_RETURN(folder_, MakeSocketFolder());
    std::vector<std::string> words = {
        executable_,        "--listen",    "unix:" + folder_ + "/socket",
        "--metrics-listen", "off",         "--devices",
        options.devices,    "--log-level", "warning"};
    if (options.tcp) words.insert(words.end(), {"--listen", "127.0.0.1:0"});
    words.insert(words.end(), options.flags.begin(), options.flags.end());
    keeper_ = std::jthread(&ChildDaemon::Keep, this, std::move(words), std::move(daemon_end));
    // It would inherit a file that the caller opens between the count of descriptors and the fork.
    changed_.wait(lock,
                  [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return spawned_ || stopping_; });
    lock.unlock();
    on_stop_.emplace(options.stop, [this] { Stop(); });
    return absl::OkStatus();
  }

  absl::Status AwaitReady() override {
    POWDERD_RETURN_IF_ERROR(ReadUntilReady(std::exchange(output_, {})));
    const Lock lock(mutex_);
    restart_ = wants_restart_;
    return absl::OkStatus();
  }

 private:
  // The kernel kills the daemon when the *thread* that forked it ends, so that thread stays.
  void Keep(std::vector<std::string> words, Descriptor output) {
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    Lock lock(mutex_);
    while (!stopping_) {
      const pid_t child =
          Spawn(arguments.data(), DaemonEnvironment().data(), output.get(), LastDescriptor());
      fork_error_ = child < 0 ? errno : 0;
      spawned_ = true;
      changed_.notify_all();
      output = Descriptor(open("/dev/null", O_WRONLY | O_CLOEXEC));
      if (child > 0) {
        pid_ = child;
        lock.unlock();
        // Not reaping it yet keeps its id from being reused while Stop() may signal it.
        siginfo_t info = {};
        while (waitid(P_PID, child, &info, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
        }
        lock.lock();
        waitpid(std::exchange(pid_, 0), &outcome_, 0);
        changed_.notify_all();
      }
      if (!restart_) return;
      changed_.wait_for(lock, kRestartPause,
                        [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return stopping_; });
    }
  }

  absl::Status ReadUntilReady(const Descriptor& output) {
    for (std::string line; line != "ready";) {
      line.clear();
      for (char c = 0;; line += c) {
        pollfd waiting = {.fd = output.get(), .events = POLLIN, .revents = 0};
        if (TEMP_FAILURE_RETRY(poll(&waiting, 1, std::chrono::milliseconds(kStartLimit).count())) ==
            0) {
          return absl::DeadlineExceededError(
              absl::StrCat(executable_, " was not ready after ", kStartLimit.count(), " s"));
        }
        if (read(output.get(), &c, 1) != 1) {
          Stop();
          const Lock lock(mutex_);
          return fork_error_ != 0 ? absl::ErrnoToStatus(fork_error_, "cannot start " + executable_)
                                  : StartFailure(executable_, outcome_);
        }
        if (c == '\n') break;
      }
      absl::string_view rest = line;
      if (absl::ConsumePrefix(&rest, "listening on ")) {
        absl::StrAppend(&address_, address_.empty() ? "" : ",", rest);
      }
    }
    return absl::OkStatus();
  }

  // It stores nothing, and the kernel frees a GPU sooner than the daemon would.
  void Stop() {
    Lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
    if (pid_ != 0) kill(pid_, SIGKILL);
    changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return pid_ == 0; });
    std::error_code ignored;
    if (!folder_.empty()) fs::remove_all(std::exchange(folder_, {}), ignored);
  }

  const std::string executable_;
  Descriptor output_;  // Its standard output, until it is ready.
  bool wants_restart_ = false;
  std::string address_;
  mutable Mutex mutex_;
  std::condition_variable changed_;
  std::string folder_ ABSL_GUARDED_BY(mutex_);
  pid_t pid_ ABSL_GUARDED_BY(mutex_) = 0;    // 0 while none runs.
  int outcome_ ABSL_GUARDED_BY(mutex_) = 0;  // Of the last, as waitpid says it.
  int fork_error_ ABSL_GUARDED_BY(mutex_) = 0;
  bool spawned_ ABSL_GUARDED_BY(mutex_) = false;
  bool restart_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread keeper_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
  const OnInterrupt on_interrupt_{[this] { Stop(); }};
};

}  // namespace

absl::StatusOr<std::unique_ptr<PrivateDaemon>> PrivateDaemon::Start(
    const PrivateDaemonOptions& options) {
  POWDERD_ASSIGN_OR_RETURN(std::unique_ptr<PrivateDaemon> daemon, Launch(options));
  POWDERD_RETURN_IF_ERROR(daemon->AwaitReady());
  return daemon;
}

absl::StatusOr<std::unique_ptr<PrivateDaemon>> PrivateDaemon::Launch(
    const PrivateDaemonOptions& options) {
  std::string executable = options.executable;
  if (executable.empty()) {
    POWDERD_ASSIGN_OR_RETURN(executable, FindDaemon());
  }
  auto daemon = std::make_unique<ChildDaemon>(std::move(executable));
  POWDERD_RETURN_IF_ERROR(daemon->Run(options));
  return daemon;
}

}  // namespace powderd::job
