#include "base/cpu_features.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <thread>

#include "base/error.h"
#include "base/shape.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __linux__
#include <sched.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace modelc {
namespace {

constexpr int kUnlimitedCores = std::numeric_limits<int>::max();

int cores_by_affinity() {
#ifdef __linux__
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

// Version 2 keeps quota and period in one file, version 1 in two. "max" and -1 mean no limit.
int cores_by_quota_in(const std::string& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return kUnlimitedCores;
  return static_cast<int>(std::min<int64_t>(ceil_div(quota, period), kUnlimitedCores));
}

#if defined(__x86_64__) && defined(__linux__)
// From <asm/prctl.h>, which older systems have without them.
constexpr int kGetSupportedState = 0x1021;
constexpr int kRequestState = 0x1023;
constexpr long kTileDataState = 18;

bool has_matrix_unit() {
  constexpr unsigned kTilesAndBytes = 3U << 24;
  unsigned unused = 0;
  unsigned edx = 0;
  uint64_t states = 0;
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &edx) != 0 && (edx & kTilesAndBytes) == kTilesAndBytes &&
         syscall(SYS_arch_prctl, kGetSupportedState, &states) == 0 && (states >> kTileDataState & 1) != 0;
}
bool request_matrix_unit() { return syscall(SYS_arch_prctl, kRequestState, kTileDataState) == 0; }
#else
bool has_matrix_unit() { return false; }
bool request_matrix_unit() { return false; }
#endif

}  // namespace

std::string host_architecture() {
#if defined(__x86_64__)
  return "x86-64";
#elif defined(__aarch64__)
  return "aarch64";
#else
  return "unknown";
#endif
}

std::vector<std::string> host_cpu_features() {
  std::vector<std::string> features;
#if defined(__x86_64__)
  const auto add = [&](std::string_view name, bool present) {
    if (present) features.emplace_back(name);
  };
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  constexpr unsigned kLevel2 = bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B;
  // The builtin also asks whether the operating system saves the wide registers.
  __builtin_cpu_init();
  add("sse4.2", (ecx & kLevel2) == kLevel2);
  add("avx2", __builtin_cpu_supports("avx2"));
  add("fma", __builtin_cpu_supports("fma"));
  add("f16c", __builtin_cpu_supports("avx") && (ecx & bit_F16C) != 0);
  add("avx512f", __builtin_cpu_supports("avx512f"));
  add("avx512bw", __builtin_cpu_supports("avx512bw"));
  add("avx512dq", __builtin_cpu_supports("avx512dq"));
  add("avx512vl", __builtin_cpu_supports("avx512vl"));
  add(kByteFeature, __builtin_cpu_supports("avx512vnni"));
#elif defined(__aarch64__)
  features.emplace_back("neon");
#ifdef __linux__
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDHP) != 0) features.emplace_back(kHalfFeature);
#endif
#endif
  if (has_matrix_unit()) features.emplace_back(kMatrixFeature);
  return features;
}

void request_cpu_features(const std::vector<std::string>& features) {
  if (std::ranges::count(features, kMatrixFeature) == 0 || request_matrix_unit()) return;
  fail(
      "the system refuses this process the use of AMX, as it does if a thread has a small signal stack; enlarge that, "
      "or compile the model with --cpu x86-64-v4");
}

bool is_x86_virtual_machine() {
#ifdef __x86_64__
  constexpr unsigned kHypervisor = 1U << 31;
  unsigned unused = 0;
  unsigned ecx = 0;
  return __get_cpuid(1, &unused, &unused, &ecx, &unused) != 0 && (ecx & kHypervisor) != 0;
#else
  return false;
#endif
}

int amd_family() {
#ifdef __x86_64__
  unsigned eax = 0;
  unsigned unused = 0;
  if (__builtin_cpu_is("amd") && __get_cpuid(1, &eax, &unused, &unused, &unused) != 0) {
    return static_cast<int>((eax >> 8 & 0xf) + (eax >> 20 & 0xff));
  }
#endif
  return 0;
}

std::optional<int> cgroup_core_limit(const std::string& membership_file, const std::string& mount_point) {
  int cores = kUnlimitedCores;
  std::ifstream membership(membership_file);
  // Each line is "id:controllers:path". The quota of every ancestor applies too.
  for (std::string line; std::getline(membership, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    std::string group = mount_point;
    if (!controllers.empty()) group += "/" + controllers;
    const size_t root_length = group.size();
    group += line.substr(second + 1);
    for (; group.size() >= root_length; group.resize(group.rfind('/'))) {
      cores = std::min(cores, cores_by_quota_in(group));
      if (group.size() == root_length) break;
    }
  }
  return cores == kUnlimitedCores ? std::nullopt : std::optional(cores);
}

int available_cores() {
  const int quota = cgroup_core_limit("/proc/self/cgroup", "/sys/fs/cgroup").value_or(kUnlimitedCores);
  return std::max(1, std::min(cores_by_affinity(), quota));
}

}  // namespace modelc
