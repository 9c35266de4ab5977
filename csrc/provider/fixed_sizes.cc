#include "provider/fixed_sizes.h"

#include <algorithm>

#include "base/error.h"

namespace tidl {
namespace {

[[noreturn]] void refuse(const FixedSize& fixed, const std::string& difference) {
  fail("the artifacts were compiled with a free-dimension override that fixes '", fixed.label, "' (axis ", fixed.axis,
       " of '", fixed.input, "') at ", fixed.size, ", but ", difference,
       "; use the same override, or compile again without it");
}

class GuardedKernel final : public Kernel {
 public:
  struct Guard {
    size_t input;
    FixedSize fixed;
  };

  GuardedKernel(std::unique_ptr<Kernel> kernel, std::vector<Guard> guards, const Ports& ports)
      : kernel_(std::move(kernel)), guards_(std::move(guards)), ports_(ports) {}

  void compute(OrtKernelContext* context, Stamp& inputs_ready) override {
    for (const auto& [input, fixed] : guards_) {
      const std::span<const int64_t> shape = ports_.input(context, input).shape;
      if (fixed.axis < shape.size() && shape[fixed.axis] != fixed.size) {
        refuse(fixed, "this run has " + std::to_string(shape[fixed.axis]));
      }
    }
    kernel_->compute(context, inputs_ready);
  }

 private:
  std::unique_ptr<Kernel> kernel_;
  std::vector<Guard> guards_;
  const Ports& ports_;
};

}  // namespace

void check_fixed_sizes(const std::vector<FixedSize>& sizes, const HostGraph& graph,
                       const std::vector<Region>& regions) {
  for (const FixedSize& fixed : sizes) {
    const HostValue* input = graph.find(fixed.input);
    if (!input) continue;  // An edited model, which only its hashes let in.
    const std::vector<int64_t> shape = input->type().shape.value_or(std::vector<int64_t>());
    const int64_t size = fixed.axis < shape.size() ? shape[fixed.axis] : -1;
    if (size == fixed.size) continue;
    if (size >= 0) refuse(fixed, "this session has " + std::to_string(size));
    const auto reads_it = [&](const Region& region) { return std::ranges::count(region.inputs, input) > 0; };
    if (std::ranges::none_of(regions, reads_it)) refuse(fixed, "this session leaves it open");
  }
}

std::unique_ptr<Kernel> guard_fixed_sizes(std::unique_ptr<Kernel> kernel, const std::vector<FixedSize>& sizes,
                                          const Ports& ports) {
  std::vector<GuardedKernel::Guard> guards;
  for (const FixedSize& fixed : sizes) {
    for (size_t i = 0; i < ports.input_names().size(); ++i) {
      if (ports.input_names()[i] == fixed.input) guards.push_back({i, fixed});
    }
  }
  if (guards.empty()) return kernel;
  return std::make_unique<GuardedKernel>(std::move(kernel), std::move(guards), ports);
}

}  // namespace tidl
