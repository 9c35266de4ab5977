// Lets AddressSanitizer see a layer stray from its tensors and scratch, although all lie in one allocation.
#pragma once

#include "runtime/buffer.h"
#include "runtime/plan.h"

#if defined(TIDL_ADDRESS_SANITIZER)
#include <sanitizer/asan_interface.h>
#endif

namespace tidl {

#if defined(TIDL_ADDRESS_SANITIZER)
class ArenaFence {
 public:
  ArenaFence(const Buffer& arena, const GraphDef& graph, const Plan& plan, size_t layer) : arena_(arena) {
    ASAN_POISON_MEMORY_REGION(arena.data(), arena.size() + kSlack);
    const PlannedLayer& planned = plan.layers[layer];
    ASAN_UNPOISON_MEMORY_REGION(arena.data() + planned.shared_scratch_offset, planned.job.shared_scratch + kSlack);
    for (const auto* tensors : {&graph.layers[layer].inputs, &graph.layers[layer].outputs}) {
      for (const int32_t index : *tensors) {
        const PlannedTensor& tensor = plan.tensors[index];
        if (tensor.place.region != Place::Region::arena) continue;
        const size_t slack = graph.tensors[index].format.type == DType::f32 ? 0 : kSlack;
        ASAN_UNPOISON_MEMORY_REGION(arena.data() + tensor.place.offset, tensor.bytes + slack);
      }
    }
  }
  ~ArenaFence() { ASAN_UNPOISON_MEMORY_REGION(arena_.data(), arena_.size() + kSlack); }

 private:
  const Buffer& arena_;
};
#else
struct ArenaFence {
  ArenaFence(const Buffer&, const GraphDef&, const Plan&, size_t) {}
};
#endif

}  // namespace tidl
