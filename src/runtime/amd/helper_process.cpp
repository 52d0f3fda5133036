#include "runtime/amd/helper_process.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <system_error>
#include <thread>

#include "base/error.h"

#ifdef __APPLE__
extern char** environ;
#endif

namespace modelc::runtime::amd {
namespace {

// Cards are only ever found on Linux. Elsewhere this file need only build.
#ifdef __linux__
constexpr int kSocketKind = SOCK_STREAM | SOCK_CLOEXEC;
constexpr short kOrdinaryPriority = POSIX_SPAWN_SETSCHEDULER;
#else
constexpr int kSocketKind = SOCK_STREAM;
constexpr short kOrdinaryPriority = 0;
#endif

// server.py describes both headers.
struct RequestHeader {
  std::array<char, 16> method{};
  double seconds = 0;
  uint64_t numbers = 0;
  uint64_t bytes = 0;
};

struct AnswerHeader {
  enum class Status : uint64_t { Done, Refused, OutOfMemory, Broken };
  Status status = Status::Done;
  uint64_t number = 0;
  uint64_t bytes = 0;
};

constexpr uint64_t kLongestComplaint = 1 << 16;
constexpr double kSecondsToRest = 3;        // for the helper to finish with its card
constexpr double kSecondsToDie = 1;         // one that is stuck in the kernel may never
constexpr double kSecondsToTellEnd = 0.01;  // between closing its socket and having an exit status

template <typename Pieces>
uint64_t bytes_in(const Pieces& pieces) {
  uint64_t bytes = 0;
  for (const auto& piece : pieces) bytes += piece.size();
  return bytes;
}

// The socket is its input, and what it prints goes to standard error. In a group of its own, it outlives a Ctrl-C for
// long enough to put its card to rest.
pid_t spawn_helper(const std::vector<std::string>& command, const Descriptor& socket) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket.get(), STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  // A new set of attributes has the ordinary policy, and group 0.
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP | kOrdinaryPriority);
  pid_t id = 0;
  const int failure = posix_spawnp(&id, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    fail("cannot start {} to drive the AMD card: {}. Set MODELC_AMD_PYTHON to a Python that has tinygrad",
         quote(command[0]), std::generic_category().message(failure));
  }
  return id;
}

}  // namespace

HelperProcess::HelperProcess(const std::vector<std::string>& command) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, kSocketKind, 0, ends.data()) != 0) fail_system(command[0], "run");
  const Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  socket_ = Descriptor::copy_of(ours.get());
  if (!socket_) fail_system(command[0], "run");
  id_ = spawn_helper(command, theirs);
}

uint64_t HelperProcess::ask(const Request& request) {
  const std::lock_guard lock(mutex_);
  if (failure_) throw Error(*failure_);
  const std::chrono::duration<double> allowed(request.seconds);
  const Turn turn{request, Clock::now() + std::chrono::duration_cast<Clock::duration>(allowed)};
  RequestHeader header{.seconds = request.seconds, .numbers = request.numbers.size(), .bytes = bytes_in(request.sent)};
  request.method.copy(header.method.data(), header.method.size());
  send_all(std::as_bytes(std::span(&header, 1)), turn);
  send_all(std::as_bytes(request.numbers), turn);
  for (const std::span<const std::byte> piece : request.sent) send_all(piece, turn);

  using Status = AnswerHeader::Status;
  AnswerHeader answer;
  receive_all(std::as_writable_bytes(std::span(&answer, 1)), turn);
  if (answer.status == Status::Done ? answer.bytes != bytes_in(request.received) : answer.bytes > kLongestComplaint) {
    give_up(turn, "its helper's answer has the wrong size");
  }
  if (answer.status == Status::Done) {
    for (const std::span<std::byte> piece : request.received) receive_all(piece, turn);
    return answer.number;
  }
  std::string complaint(answer.bytes, ' ');
  receive_all(std::as_writable_bytes(std::span(complaint)), turn);
  if (answer.status == Status::Refused) fail("{}", printable(complaint));
  if (answer.status == Status::OutOfMemory) run_short("{}", printable(complaint));
  give_up(turn, printable(complaint));
}

bool HelperProcess::has_failed() {
  const std::lock_guard lock(mutex_);
  pollfd ended{socket_.get(), POLLIN, 0};  // between requests, a live helper says nothing
  return failure_ || poll(&ended, 1, 0) > 0;
}

void HelperProcess::stop() {
  const std::lock_guard lock(mutex_);
  if (id_ == 0) return;
  shutdown(socket_.get(), SHUT_RDWR);
  if (!failure_ && reap_within(kSecondsToRest)) return;
  if (is_running()) kill(id_, SIGKILL);
  reap_within(kSecondsToDie);
}

void HelperProcess::follow_priority() {
#ifdef __linux__
  const std::lock_guard lock(mutex_);
  sched_param own{};
  sched_getparam(0, &own);
  if (own.sched_priority == priority_ || !is_running()) return;
  priority_ = own.sched_priority;
  const sched_param below{std::max(priority_ - 1, 0)};
  sched_setscheduler(id_, below.sched_priority > 0 ? SCHED_FIFO : SCHED_OTHER, &below);  // it also works without
#endif
}

void HelperProcess::send_all(std::span<const std::byte> bytes, const Turn& turn) {
  while (!bytes.empty()) {
    const ssize_t count = send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) give_up(turn, describe_end());
    if (count < 0) wait_until_ready(POLLOUT, turn);
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
}

void HelperProcess::receive_all(std::span<std::byte> bytes, const Turn& turn) {
  while (!bytes.empty()) {
    const ssize_t count = recv(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN)) give_up(turn, describe_end());
    if (count < 0) wait_until_ready(POLLIN, turn);
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
}

void HelperProcess::wait_until_ready(short event, const Turn& turn) {
  const double milliseconds = std::chrono::duration<double, std::milli>(turn.deadline - Clock::now()).count();
  pollfd ready{socket_.get(), event, 0};
  if (poll(&ready, 1, static_cast<int>(std::ceil(std::clamp(milliseconds, 0.0, 1e9)))) == 0) {
    give_up(turn, fmt::format("it did not answer in {:.3g} s", turn.request.seconds));
  }
}

// It does not wait for the helper's end, which could take the rest of the caller's frame.
void HelperProcess::give_up(const Turn& turn, std::string_view why) {
  if (is_running()) kill(id_, SIGKILL);
  failure_ = fmt::format("the AMD card failed while {}: {}", turn.request.activity, why);
  throw Error(*failure_);
}

// The program may reap children itself, and the number may then be another process's.
bool HelperProcess::is_running() {
  if (id_ != 0 && waitpid(id_, &status_, WNOHANG) != 0) id_ = 0;
  return id_ != 0;
}

bool HelperProcess::reap_within(double seconds) {
  const Clock::time_point start = Clock::now();
  while (is_running()) {
    if (Clock::now() - start > std::chrono::duration<double>(seconds)) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

std::string HelperProcess::describe_end() {
  if (!reap_within(kSecondsToTellEnd)) return "its helper died";
  if (WIFSIGNALED(status_)) return fmt::format("its helper died of signal {}", WTERMSIG(status_));
  return fmt::format("its helper died with status {}", WEXITSTATUS(status_));
}

}  // namespace modelc::runtime::amd
