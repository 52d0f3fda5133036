#include "check/trace.h"

#include "check/walk.h"
#include "runtime/sketch.h"

namespace modelc::check {
namespace {

class Tracer {
 public:
  Tracer(const artifact::Manifest& manifest, std::span<const ShippedKernel> kernels, const Trial& trial,
         const TraceOptions& options)
      : manifest_(manifest), kernels_(kernels), options_(options), target_(manifest, stored_start(manifest, trial)) {
    if (options.accumulates) exact_.emplace(target_);
  }

  void follow(runtime::Model& model, const Trial& trial) {
    const runtime::Model::Observation observation(model, [&](size_t stage, size_t launch, runtime::Executor& executor) {
      while (next() != nullptr && next()->stage == stage && next()->launch == launch) {
        const bool judges = !options_.judges.empty() && options_.judges[findings_.size()];
        take(target_.fetch(*next(), executor), judges);
      }
    });
    run_trial(model, trial, {});
  }

  void imitate() {
    const Walk::Mode mode = options_.rounds ? Walk::Mode::Rounded : Walk::Mode::Exact;
    while (next() != nullptr) take(target_.compute(*next(), mode).value, false);
  }

  Trace finish() && {
    Trace trace{std::move(findings_), oldest_first(manifest_, target_.buffers())};
    if (exact_) trace.exact_buffers = oldest_first(manifest_, exact_->buffers());
    return trace;
  }

 private:
  const ShippedKernel* next() const {
    return findings_.size() < kernels_.size() ? &kernels_[findings_.size()] : nullptr;
  }

  void take(const Tensor& result, bool judges) {
    const ShippedKernel& kernel = *next();
    Finding finding{range_of(result)};
    if (judges) {
      const Estimate want = target_.compute(kernel, Walk::Mode::Bounded);
      finding.judgement = judge(kernel, result, want, finding.range.root_mean_square);
      finding.own_error = relative_error(result, want.value);
    }
    if (kernel.inner_half) finding.inner_range = range_of(target_.compute(*kernel.inner_half, Walk::Mode::Exact).value);
    target_.store(kernel, result);
    const Tensor exact = exact_ ? exact_->compute(kernel, Walk::Mode::Exact).value : result;
    if (options_.sketches) finding.sketch = runtime::sketch_of(exact);
    if (exact_) {
      finding.accumulated_error = relative_error(result, exact);
      finding.exact_range = range_of(exact);
      exact_->store(kernel, exact);
    }
    findings_.push_back(finding);
  }

  const artifact::Manifest& manifest_;
  std::span<const ShippedKernel> kernels_;
  const TraceOptions& options_;
  Walk target_;
  std::optional<Walk> exact_;
  std::vector<Finding> findings_;
};

}  // namespace

Trace trace_trial(runtime::Model* model, const artifact::Manifest& manifest, std::span<const ShippedKernel> kernels,
                  const Trial& trial, const TraceOptions& options) {
  Tracer tracer(manifest, kernels, trial, options);
  model != nullptr ? tracer.follow(*model, trial) : tracer.imitate();
  return std::move(tracer).finish();
}

}  // namespace modelc::check
