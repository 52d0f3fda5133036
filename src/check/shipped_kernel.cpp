#include "check/shipped_kernel.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "codegen/plan/describe.h"

namespace modelc::check {
namespace {

Arithmetic arithmetic_of(const codegen::GroupPlan& plan, const artifact::Stage& stage, codegen::Precision precision) {
  const bool is_half = precision == codegen::Precision::Fp16;
  const auto holds_halves = [](const artifact::Image& image) { return image.contents && image.dtype == DType::F16; };
  Arithmetic arithmetic{plan.arithmetic, is_half, std::ranges::any_of(stage.images, holds_halves),
                        is_half && is_on_gpu(stage)};
  // What one part of a group hands to the next may be a half.
  arithmetic.rounds_operands = arithmetic.rounds_operands || (is_half && plan.group.size() > 1);
  return arithmetic;
}

void add_stage(const artifact::Stage& stage, size_t index, const codegen::StagePlan& plan, codegen::Precision precision,
               std::vector<ShippedKernel>& kernels) {
  const codegen::Fusion& fusion = plan.fusion;
  std::map<ir::Value, size_t> producers;
  std::map<ir::Value, size_t> last_readers;
  for (size_t launch = 0; launch < plan.launches.size(); ++launch) {
    for (const codegen::GroupPlan& planned : plan.launches[launch]) {
      const codegen::Group& group = planned.group;
      artifact::Launch described = codegen::describe(fusion, {group});
      ShippedKernel kernel{.stage = index,
                           .launch = launch,
                           .stage_name = stage.name,
                           .description = std::move(described.description),
                           .source_nodes = std::move(described.source_nodes),
                           .flops = described.flops,
                           .graph = fusion.graph,
                           .root = group.back().root};
      for (const codegen::Kernel& part : group) {
        kernel.computed.insert(kernel.computed.end(), part.computed.begin(), part.computed.end());
        for (const ir::Value read : part.reads) {
          if (!producers.contains(read)) continue;
          kernel.producers.push_back(producers[read]);
          kernel.reads_half_images = kernel.reads_half_images || kernels[producers[read]].stores_half_image();
          last_readers[read] = kernels.size();
        }
      }
      std::ranges::sort(kernel.computed);
      kernel.computed.erase(std::unique(kernel.computed.begin(), kernel.computed.end()), kernel.computed.end());
      kernel.location = plan.schedule.locations.at(kernel.root);
      if (fusion.places.contains(kernel.root)) kernel.place = fusion.places.at(kernel.root);
      kernel.arithmetic = arithmetic_of(planned, stage, precision);
      if (planned.arithmetic.hands_on_half) {
        kernel.inner_half = std::make_shared<const ShippedKernel>(
            ShippedKernel{.stage = index, .graph = fusion.graph, .root = group[0].root, .computed = group[0].computed});
      }
      producers[kernel.root] = kernels.size();
      kernels.push_back(std::move(kernel));
    }
  }
  for (const auto& [value, reader] : last_readers) kernels[reader].last_reads.push_back(value);
}

}  // namespace

std::string ShippedKernel::name() const {
  constexpr size_t kMostNodes = 4;
  std::string nodes;
  for (size_t i = 0; i < std::min(source_nodes.size(), kMostNodes); ++i) {
    nodes += (i > 0 ? ", " : source_nodes.size() > 1 ? ", from nodes " : ", from node ") + quote(source_nodes[i]);
  }
  if (source_nodes.size() > kMostNodes) nodes += fmt::format(" and {} more", source_nodes.size() - kMostNodes);
  return fmt::format("kernel {} of the {} stage ({}{})", launch, stage_name, description, nodes);
}

bool takes_steps(const ShippedKernel& kernel) {
  return std::ranges::any_of(kernel.computed,
                             [&](ir::Value value) { return has_steps(*kernel.graph, (*kernel.graph)[value]); });
}

std::vector<ShippedKernel> list_kernels(const artifact::Manifest& manifest, std::span<const codegen::StagePlan> plans,
                                        codegen::Precision precision) {
  MODELC_ASSERT(plans.size() == manifest.stages.size());
  MODELC_ASSERT(std::ranges::is_sorted(manifest.stages, {}, &artifact::Stage::phase));
  std::vector<ShippedKernel> kernels;
  for (size_t i = 0; i < plans.size(); ++i) add_stage(manifest.stages[i], i, plans[i], precision, kernels);
  return kernels;
}

}  // namespace modelc::check
