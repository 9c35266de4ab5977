// A layer lives in three stages. It is created when artifacts load (attributes checked, weights packed), prepared for
// each set of input shapes (sizes, tiles, scratch), and run. The first two trust nothing and throw Error. A run
// allocates nothing and changes no state, so any number of runs may share a layer.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/graph.h"
#include "base/memory.h"
#include "kernels/kernels.h"
#include "kernels/math.h"
#include "ops/layer_kind.h"

namespace tidl {

// A tensor as one plan sees it: `rows()` runs of `channels()` elements, which start `pitch` elements apart.
struct Operand {
  Shape shape;
  int64_t pitch = 0;            // Equals channels() unless the layer takes pitched tensors. Unset in output_shapes().
  const void* value = nullptr;  // The dense elements, for constants and for inputs that the layer needs_value() of.

  int64_t count() const { return element_count(shape); }
  int64_t channels() const { return shape.empty() ? 1 : shape.back(); }
  int64_t rows() const { return channels() ? count() / channels() : 0; }
  bool dense() const { return pitch == channels(); }
};
using Operands = std::span<const Operand>;

// Runs numbered tasks on the threads at hand. Neighbouring tasks tend to share a thread.
class Workers {
 public:
  using Task = void (*)(const void* closure, int64_t index, std::byte* scratch);
  virtual void run(int64_t count, Task task, const void* closure) = 0;

 protected:
  ~Workers() = default;
};

// The memory and threads of one run of one layer.
struct Run {
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  std::byte* shared_scratch;
  Workers& workers;
  // A kind that kFindsRows gives the most rows possible as its output's first size, and says here how many it wrote.
  int64_t* rows_found = nullptr;

  template <class T>
  const T* input(size_t index) const {
    return reinterpret_cast<const T*>(inputs[index]);
  }
  template <class T>
  T* output(size_t index) const {
    return reinterpret_cast<T*>(outputs[index]);
  }
  // Calls body(index, scratch) for each index below `count`, and returns when all have ended. `scratch` belongs to the
  // calling thread. The body must not throw, and its result must not depend on which thread takes which index.
  template <class Body>
  void parallel(int64_t count, const Body& body) const {
    const Workers::Task task = [](const void* closure, int64_t index, std::byte* scratch) {
      (*static_cast<const Body*>(closure))(index, scratch);
    };
    // Other threads read it for every task, so it must share no cache line with the rest of this thread's stack.
    const struct alignas(2 * kAlignment) {
      Body body;
    } apart{body};
    workers.run(count, task, &apart.body);
  }
};

// A layer prepared for one set of shapes. Scratch is aligned to kAlignment and holds leftovers.
struct Job {
  std::function<void(const Run&)> run;  // May throw Error outside `parallel`, for bad data such as an index.
  size_t thread_scratch = 0;
  size_t shared_scratch = 0;
  int64_t multiply_accumulates = 0;
  std::string method = {};  // The algorithm chosen, for profiles.
};

// An offer to the planner to save a copy by placing one tensor inside another. The planner may decline, so the job
// still copies whenever it finds source and destination at different addresses.
struct Overlay {
  enum class Kind { output_in_input, input_in_output };
  Kind kind;
  size_t input;    // Which input; the output is the first.
  int64_t offset;  // Of the inner tensor within the outer, in elements.
  bool pitched;    // True: some channels of every row, at the outer pitch. False: a dense run of a dense tensor.
};

class Layer {
 public:
  virtual ~Layer() = default;

  virtual std::vector<Shape> output_shapes(Operands inputs) const = 0;
  // Not called when every output is empty. The layer outlives the job; the operands and their values do not.
  // Per-channel formats have been checked against the shapes.
  virtual Job prepare(Operands inputs, Operands outputs) const = 0;
  // The same, but every result passes through a Codec, where a StoreProbe sees it. Its last bits may differ.
  virtual Job prepare_for_probe(Operands inputs, Operands outputs) const { return prepare(inputs, outputs); }

  // What no result can pass, whatever the input.
  virtual Bounds result_bounds() const { return kUnbounded; }
  // Whether the output holds the values of the first input and no others, perhaps in another order or format.
  virtual bool keeps_values() const { return false; }
  // Whether the input's elements must be known to plan the layer, like the target shape of a reshape.
  virtual bool needs_value(size_t /*input*/) const { return false; }
  // False for a layer that looks only at its inputs' shapes.
  virtual bool reads_elements() const { return true; }
  // Whether every input and output may have a pitch above its channel count.
  virtual bool takes_pitched() const { return false; }
  virtual std::vector<Overlay> overlays(Operands /*inputs*/, Operands /*outputs*/) const { return {}; }
};

// What a layer is created from. None of it outlives the constructor, except the kernels and copies of arrays.
struct LayerSource {
  const Attributes& attributes;
  std::vector<const TensorDef*> inputs;
  std::vector<const TensorDef*> outputs;
  const Kernels& kernels;

  void require_counts(size_t min_inputs, size_t max_inputs, size_t output_count) const {
    require(min_inputs <= inputs.size() && inputs.size() <= max_inputs && outputs.size() == output_count,
            "wrong number of inputs or outputs");
  }
};

struct LayerKind {
  std::string_view name;
  LayerSchema schema;
  std::unique_ptr<Layer> (*create)(const LayerSource&);

  // Refuses what the schema does not declare. A newer compiler may have written it, and ignoring it would be wrong.
  void check(const Attributes& attributes) const;
};

// Every kind that is linked in, by name.
const std::map<std::string_view, LayerKind>& layer_kinds();
bool add_layer_kind(const LayerKind& kind);

// Each layer's file ends with: const bool registered = register_layer<Pool>("pool", {.inputs = "image", ...});
template <class Kind>
bool register_layer(std::string_view name, LayerSchema schema) {
  return add_layer_kind({name, std::move(schema), [](const LayerSource& source) -> std::unique_ptr<Layer> {
                           return std::make_unique<Kind>(source);
                         }});
}

}  // namespace tidl
