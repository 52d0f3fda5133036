#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace modelc {

// "x86-64", "aarch64", or "unknown".
std::string host_architecture();

// What this processor and its operating system can run, of: sse4.2 (standing for all of x86-64-v2), avx2, fma, f16c,
// avx512f, avx512bw, avx512dq, avx512vl and the first two below on x86-64, and neon and the third on aarch64.
std::vector<std::string> host_cpu_features();
constexpr std::string_view kByteFeature = "avx512vnni";
constexpr std::string_view kMatrixFeature = "amx-int8";
constexpr std::string_view kHalfFeature = "asimdhp";

// Call before running code that needs these features, since Linux lends AMX only to a process that has asked for it.
void request_cpu_features(const std::vector<std::string>& features);

bool is_x86_virtual_machine();

// 25 for Zen 3 and 4, 26 for Zen 5, and 0 unless the processor is AMD's.
int amd_family();

// How many threads this process can run at once, by its affinity mask and its cgroup's quota. At least 1.
int available_cores();

// The tightest CPU quota, in cores rounded up, of the groups that a file like /proc/self/cgroup lists.
std::optional<int> cgroup_core_limit(const std::string& membership_file, const std::string& mount_point);

}  // namespace modelc
