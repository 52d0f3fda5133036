#include "cli/devices.h"

#include <algorithm>

#include "base/cpu_features.h"
#include "base/error.h"
#include "runtime/cuda/device.h"
#include "runtime/opencl/device.h"

namespace modelc::cli {

namespace {

std::vector<runtime::cuda::Device> cuda_devices() {
  try {
    return runtime::cuda::list_devices();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::string devices_text() {
  const auto line = [](std::string_view target, std::string_view number, std::string_view description) {
    return fmt::format("{:<7} {:<7} {}\n", target, number, description);
  };
  std::string cpu = fmt::format("{}, {} cores:", host_architecture(), available_cores());
  for (const std::string& feature : host_cpu_features()) cpu += " " + feature;
  std::string text = line("target", "device", "description") + line("cpu", "", cpu);

  int number = 0;
  for (const runtime::cuda::Device& device : cuda_devices()) {
    text +=
        line("cuda", std::to_string(number++),
             fmt::format("{}: sm_{}, {} multiprocessors", device.name, device.architecture, device.multiprocessors));
  }
  number = 0;
  for (const runtime::opencl::Device& device : runtime::opencl::list_devices()) {
    text += line("opencl", std::to_string(number++),
                 fmt::format("{}: {}, {} compute units, {} MB", device.name, device.is_gpu ? "GPU" : "not a GPU",
                             device.compute_units, device.memory_bytes / 1'000'000));
    text += line("", "", fmt::format("{}, {}, driver {}", device.platform, device.version, device.driver));
    text +=
        line("", "",
             fmt::format("work-groups up to {}, {} KiB of local memory, {}", device.threads, device.local_bytes / 1024,
                         device.image.width == 0 ? "no images" : "images up to " + to_string(device.image)));
  }
  return text;
}

std::vector<std::string> devices_in_use(const artifact::Manifest& manifest) {
  std::vector<std::string> names;
  for (const artifact::Stage& stage : manifest.stages) {
    if (stage.target == "cpu") continue;
    const std::string name =
        stage.target == "cuda" ? runtime::cuda::choose_device(cuda_devices(), stage.device).name
                               : runtime::opencl::find_device(runtime::opencl::list_devices(), stage.device).identity();
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

}  // namespace modelc::cli
