#include "runtime/cpu/platform.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/cpu_features.h"
#include "base/error.h"
#include "base/shape.h"
#include "base/temporary_directory.h"

#ifdef __linux__
#include <linux/futex.h>
#include <sys/syscall.h>
#endif

namespace modelc::runtime::cpu {
namespace {

constexpr int64_t kHugePageBytes = int64_t{2} << 20;

// Kernels name no library, so their calls resolve in the global scope. The maths library is not there when this one
// was itself opened locally, as Python opens it.
void expose_maths_library() {
#ifdef __GLIBC__
  [[maybe_unused]] static void* const library = dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL);
#endif
}

}  // namespace

PageMemory::PageMemory(int64_t bytes) {
  const bool huge = bytes >= kHugePageBytes / 2;
  const int64_t alignment = huge ? kHugePageBytes : 1;
  const int64_t usable = round_up(bytes + 1, alignment);
  // The room to align in is never touched, so it costs only addresses.
  mapping_bytes_ = static_cast<size_t>(usable + alignment - 1);
  mapping_ = mmap(nullptr, mapping_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping_ == MAP_FAILED) run_short("there is too little memory: cannot allocate {} bytes", bytes);
  data_ = static_cast<std::byte*>(mapping_) + (-reinterpret_cast<uintptr_t>(mapping_) & (alignment - 1));
#ifdef MADV_HUGEPAGE
  if (huge) madvise(data_, static_cast<size_t>(usable), MADV_HUGEPAGE);
#endif
}

PageMemory::~PageMemory() { munmap(mapping_, mapping_bytes_); }

SharedObject::SharedObject(std::span<const std::byte> image) {
  expose_maths_library();
  load_from_memory(image);
  if (handle_ == nullptr) load_from_temporary_file(image);
}

SharedObject::~SharedObject() { dlclose(handle_); }

void SharedObject::load_from_memory([[maybe_unused]] std::span<const std::byte> image) {
#ifdef __linux__
  memory_file_ = Descriptor(memfd_create("modelc-kernels", MFD_CLOEXEC));
  // In a program that closed its standard output, what it prints would otherwise be written into the code.
  if (memory_file_ && memory_file_.get() <= STDERR_FILENO) memory_file_ = Descriptor::copy_of(memory_file_.get());
  if (!memory_file_) return;
  memory_file_.write_at(0, image, "the kernels' code");
  // The loader answers a path that it knows with the object that it has. That can outlive its descriptor, so move on to
  // a number that it does not know.
  while (memory_file_) {
    const std::string path = fmt::format("/proc/self/fd/{}", memory_file_.get());
    void* const earlier = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
    if (earlier == nullptr) {
      handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
      return;
    }
    dlclose(earlier);
    memory_file_ = Descriptor(fcntl(memory_file_.get(), F_DUPFD_CLOEXEC, memory_file_.get() + 1));
  }
#endif
}

void SharedObject::load_from_temporary_file(std::span<const std::byte> image) {
  const TemporaryDirectory directory;
  const std::string path = directory.write("kernels.so", {reinterpret_cast<const char*>(image.data()), image.size()});
  handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ != nullptr) return;
  std::string_view reason = dlerror();
  if (reason.starts_with(path + ": ")) reason.remove_prefix(path.size() + 2);
  // The loader does not say whether it lacked memory, so see whether there is any.
  const PageMemory probe(std::ssize(image) + kHugePageBytes);
  fail("cannot load its code: {}", reason);
}

void* SharedObject::symbol(const std::string& name) const {
  void* const address = dlsym(handle_, name.c_str());
  if (address == nullptr) fail("its code has no kernel {}", quote(name));
  return address;
}

void sleep_while_equal(std::atomic<uint32_t>& word, uint32_t value) {
#ifdef __linux__
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
#else
  word.wait(value);
#endif
}

void wake(std::atomic<uint32_t>& word) {
#ifdef __linux__
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
#else
  word.notify_one();
#endif
}

#ifdef __linux__
Waker::Waker() : process_(getpid()) {
  may_steer_ = is_x86_virtual_machine() && sched_getaffinity(0, sizeof inherited_, &inherited_) == 0 &&
               CPU_COUNT(&inherited_) > 1;
}

bool Waker::has_affinity(pthread_t thread, const cpu_set_t& expected) {
  cpu_set_t found;
  // A forked child does not have the thread.
  may_steer_ =
      getpid() == process_ && pthread_getaffinity_np(thread, sizeof found, &found) == 0 && CPU_EQUAL(&found, &expected);
  return may_steer_;
}

void Waker::wake_elsewhere(std::atomic<uint32_t>& word, std::thread& sleeper) {
  constexpr std::chrono::milliseconds kLeastInterval(5);  // a tenth of a camera's period
  const auto now = std::chrono::steady_clock::now();
  const int here = may_steer_ && now >= next_steering_ ? sched_getcpu() : -1;
  const pthread_t thread = sleeper.native_handle();
  cpu_set_t others = inherited_;
  if (here >= 0) CPU_CLR(here, &others);
  const bool steers = !CPU_EQUAL(&others, &inherited_) && has_affinity(thread, inherited_) &&
                      pthread_setaffinity_np(thread, sizeof others, &others) == 0;
  wake(word);
  if (!steers) return;
  if (has_affinity(thread, others)) pthread_setaffinity_np(thread, sizeof inherited_, &inherited_);
  next_steering_ = now + kLeastInterval;
}
#else
Waker::Waker() = default;

void Waker::wake_elsewhere(std::atomic<uint32_t>& word, std::thread& /*sleeper*/) { wake(word); }
#endif

void name_this_thread([[maybe_unused]] const char* name) {
#ifdef __linux__
  pthread_setname_np(pthread_self(), name);
#endif
}

}  // namespace modelc::runtime::cpu
