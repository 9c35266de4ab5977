#include "runtime/planner.h"

#include <algorithm>

#include "runtime/arena.h"
#include "runtime/buffer.h"
#include "runtime/nesting.h"
#include "runtime/team.h"

namespace tidl {
namespace {

using Region = Place::Region;

// Results up to this size are computed while planning whenever they can be, even if no shape depends on them.
constexpr int64_t kFoldedElements = 1024;

void run_alone(const Job& job, std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
               int64_t* rows_found = nullptr) {
  if (!job.run) return;
  const Buffer shared_scratch(job.shared_scratch);
  Team alone;
  alone.run_on(nullptr, job.thread_scratch,
               [&] { job.run({inputs, outputs, shared_scratch.data(), alone, rows_found}); });
}

class Planner {
 public:
  Planner(const LoadedGraph& loaded, size_t stage)
      : loaded_(loaded), graph_(loaded.graph), stage_(loaded.stages[stage]) {
    plan_.stage = stage, plan_.first_layer = stage_.first, plan_.end_layer = stage_.end;
    plan_.tensors.resize(graph_.tensors.size());
    plan_.layers.resize(graph_.layers.size());
  }

  Plan make(std::span<const Input> inputs) && {
    for (int32_t tensor = 0; tensor < std::ssize(graph_.tensors); ++tensor) take_constant(tensor);
    for (size_t index = 0; index < inputs.size(); ++index) take_input(index, inputs[index]);
    return finish();
  }

  Plan resume(const Plan& earlier, std::span<const int64_t> rows_found) && {
    const Stage& before = loaded_.stages[earlier.stage];
    for (const int32_t tensor : before.carried) carry(tensor, earlier);
    for (size_t index = 0; index < before.finders.size(); ++index) {
      keep_rows(graph_.layers[before.finders[index]].outputs[0], rows_found[index]);
    }
    for (size_t layer = stage_.first; layer < stage_.end; ++layer) {
      for (const int32_t tensor : graph_.layers[layer].inputs) take_constant(tensor);
    }
    for (const int32_t tensor : graph_.outputs) take_constant(tensor);
    return finish();
  }

 private:
  Plan finish() {
    for (size_t layer = stage_.first; layer < stage_.end; ++layer) within(graph_.layers[layer], [&] { settle(layer); });

    const std::vector<Nesting::Position> positions = nest();
    for (const size_t layer : steps_) {
      const Job& job = plan_.layers[layer].job = within(graph_.layers[layer], [&] { return prepare(layer); });
      plan_.thread_scratch = std::max(plan_.thread_scratch, job.thread_scratch);
    }
    if (is_last_stage()) place_outputs(positions);
    place_in_arena(positions);
    return std::move(plan_);
  }

  bool is_last_stage() const { return stage_.finders.empty(); }
  int64_t element_size(int32_t tensor) const { return size_of(graph_.tensors[tensor].format.type); }
  bool has_value(int32_t tensor) const { return plan_.tensors[tensor].place.region == Region::value; }
  const std::byte* value(int32_t tensor) const {
    const Place& place = plan_.tensors[tensor].place;
    return has_value(tensor) ? plan_.values[place.index].data.get() + place.offset : nullptr;
  }

  void set_shape(int32_t tensor, const Shape& shape) {
    const TensorDef& definition = graph_.tensors[tensor];
    const int64_t count = element_count(shape);
    const int64_t channels = shape.empty() ? 1 : shape.back();
    const auto& scales = definition.format.scales;
    require(!definition.format.per_channel() || std::ssize(scales) == channels, "tensor '", definition.name, "' has ",
            channels, " channels, but was compiled for ", scales.size());
    require(!loaded_.decides_shape[tensor] || definition.constant || count <= kMaxShapeValueElements, "tensor '",
            definition.name, "' decides a shape and has ", count, " elements; the limit is ", kMaxShapeValueElements);
    plan_.tensors[tensor] = {shape, channels, static_cast<size_t>(count * element_size(tensor)), {}};
  }

  void set_value(int32_t tensor, Array array) {
    plan_.tensors[tensor].place = {Region::value, plan_.values.size()};
    plan_.values.push_back(std::move(array));
  }

  void take_constant(int32_t tensor) {
    if (const auto& constant = graph_.tensors[tensor].constant; constant && !has_value(tensor)) {
      set_shape(tensor, constant->shape);
      set_value(tensor, *constant);
    }
  }

  // The tensor stays where the earlier stage has left it.
  void carry(int32_t tensor, const Plan& earlier) {
    Place& place = (plan_.tensors[tensor] = earlier.tensors[tensor]).place;
    if (place.region == Region::arena) place = {Region::earlier_arena, earlier.stage, place.offset};
    if (place.region != Region::value) return;
    plan_.values.push_back(earlier.values[place.index]);
    place.index = plan_.values.size() - 1;
  }

  void keep_rows(int32_t index, int64_t rows) {
    PlannedTensor& tensor = plan_.tensors[index];
    if (tensor.shape.empty()) return;  // Nothing reads it.
    tensor.shape[0] = rows;
    tensor.bytes = element_count(tensor.shape) * element_size(index);
  }

  void take_input(size_t index, const Input& input) {
    const int32_t tensor = graph_.inputs[index];
    const TensorDef& definition = graph_.tensors[tensor];
    const auto agree = [](int64_t declared, int64_t given) { return declared < 0 || declared == given; };
    if (!std::ranges::equal(definition.shape, input.shape, agree)) {
      fail("input '", definition.name, "' has the shape ", describe(input.shape), ", but was compiled for ",
           describe(definition.shape));
    }
    const Shape shape(input.shape.begin(), input.shape.end());
    set_shape(tensor, shape);
    if (loaded_.decides_shape[tensor]) {
      set_value(tensor, Array::copy_of(definition.format.type, shape, input.data));
    } else if (definition.format.type == DType::f32) {  // Integers need slack, so a run copies them to the arena.
      plan_.tensors[tensor].place = {Region::input, index};
    }
  }

  std::vector<Operand> operands(std::span<const int32_t> tensors) const {
    std::vector<Operand> list;
    for (const int32_t tensor : tensors) list.push_back({plan_.tensors[tensor].shape, plan_.tensors[tensor].pitch});
    return list;
  }

  std::vector<Operand> input_operands(size_t layer) const {
    const auto& tensors = graph_.layers[layer].inputs;
    std::vector<Operand> list = operands(tensors);
    for (size_t input = 0; input < tensors.size(); ++input) {
      if (graph_.tensors[tensors[input]].constant || loaded_.layers[layer]->needs_value(input)) {
        list[input].value = value(tensors[input]);
      }
    }
    return list;
  }

  Job prepare(size_t layer) const {
    return loaded_.layers[layer]->prepare(input_operands(layer), operands(graph_.layers[layer].outputs));
  }

  // Finds the layer's output shapes, and either computes it now or makes it a step of the run.
  void settle(size_t layer) {
    const LayerDef& definition = graph_.layers[layer];
    const std::vector<Shape> shapes = loaded_.layers[layer]->output_shapes(input_operands(layer));
    require(shapes.size() == definition.outputs.size(), "wrong number of outputs");
    int64_t elements = 0;
    bool decides_shape = false;
    for (size_t output = 0; output < shapes.size(); ++output) {
      set_shape(definition.outputs[output], shapes[output]);
      elements += element_count(shapes[output]);
      decides_shape |= loaded_.decides_shape[definition.outputs[output]];
    }
    const auto is_small_value = [&](int32_t tensor) {
      return has_value(tensor) && element_count(plan_.tensors[tensor].shape) <= kFoldedElements;
    };
    const bool folds = elements <= kFoldedElements && std::ranges::all_of(definition.inputs, is_small_value);
    if (decides_shape || folds || elements == 0 || !loaded_.layers[layer]->reads_elements()) {
      evaluate(layer, elements > 0 ? prepare(layer) : Job{});
    } else {
      steps_.push_back(layer);
    }
  }

  void evaluate(size_t layer, const Job& job) {
    std::vector<const std::byte*> inputs;
    for (const int32_t tensor : graph_.layers[layer].inputs) inputs.push_back(value(tensor));
    std::vector<std::byte*> outputs;
    for (const int32_t tensor : graph_.layers[layer].outputs) {
      const Buffer buffer(plan_.tensors[tensor].bytes);
      outputs.push_back(buffer.data());
      set_value(tensor, {graph_.tensors[tensor].format.type, plan_.tensors[tensor].shape, buffer.lend(0, 0)});
    }
    int64_t rows = 0;
    run_alone(job, inputs, outputs, &rows);
    if (std::ranges::binary_search(stage_.finders, layer)) keep_rows(graph_.layers[layer].outputs[0], rows);
  }

  std::vector<Nesting::Position> nest() {
    Nesting nesting(graph_, plan_.tensors);
    for (const int32_t tensor : stage_.carried) nesting.keep_dense(tensor);
    for (const size_t layer : steps_) {
      if (loaded_.layers[layer]->takes_pitched()) continue;
      for (const int32_t tensor : graph_.layers[layer].inputs) nesting.keep_dense(tensor);
      for (const int32_t tensor : graph_.layers[layer].outputs) nesting.keep_dense(tensor);
    }
    for (const size_t layer : steps_) {
      const LayerDef& definition = graph_.layers[layer];
      const auto overlays = within(definition, [&] {
        return loaded_.layers[layer]->overlays(input_operands(layer), operands(definition.outputs));
      });
      for (const Overlay& overlay : overlays) nesting.offer(definition, overlay);
    }

    std::vector<Nesting::Position> positions = nesting.positions();
    for (int32_t index = 0; index < std::ssize(positions); ++index) {
      PlannedTensor& tensor = plan_.tensors[index];
      if (positions[index].pitch == tensor.pitch || tensor.bytes == 0) continue;
      const int64_t rows = element_count(tensor.shape) / tensor.pitch;
      tensor.bytes = ((rows - 1) * positions[index].pitch + tensor.pitch) * element_size(index);
      tensor.pitch = positions[index].pitch;
    }
    return positions;
  }

  // A float output that fills its root is written straight to the caller's buffer. A run copies the others there.
  void place_outputs(std::span<const Nesting::Position> positions) {
    for (size_t index = 0; index < graph_.outputs.size(); ++index) {
      const int32_t output = graph_.outputs[index];
      plan_.output_shapes.push_back(plan_.tensors[output].shape);
      PlannedTensor& root = plan_.tensors[positions[output].root];
      if (graph_.tensors[output].format.type == DType::f32 && root.place.region == Region::arena &&
          root.bytes == plan_.tensors[output].bytes) {
        root.place = {Region::output, index};
      }
    }
  }

  void place_in_arena(std::span<const Nesting::Position> positions) {
    std::vector<Allocation> allocations;
    std::vector<size_t> allocation_of(positions.size(), SIZE_MAX);
    const auto use = [&](std::span<const int32_t> tensors, size_t step) {
      for (const int32_t tensor : tensors) {
        PlannedTensor& root = plan_.tensors[positions[tensor].root];
        if (root.place.region != Region::arena) continue;
        size_t& index = allocation_of[positions[tensor].root];
        if (index == SIZE_MAX) {
          index = allocations.size();
          allocations.push_back({root.bytes, step, step, &root.place.offset});
        }
        allocations[index].last = step;
      }
    };
    size_t step = 0;
    use(graph_.inputs, step);
    for (const size_t layer : steps_) {
      use(graph_.layers[layer].inputs, step);
      use(graph_.layers[layer].outputs, step);
      PlannedLayer& planned = plan_.layers[layer];
      allocations.push_back({planned.job.shared_scratch, step, step, &planned.shared_scratch_offset});
      ++step;
    }
    use(is_last_stage() ? graph_.outputs : stage_.carried, step);
    plan_.arena_bytes = lay_out_arena(allocations);

    for (int32_t tensor = 0; tensor < std::ssize(positions); ++tensor) {
      Place& place = plan_.tensors[tensor].place = plan_.tensors[positions[tensor].root].place;
      place.offset += positions[tensor].offset * element_size(tensor);
    }
  }

  const LoadedGraph& loaded_;
  const GraphDef& graph_;
  const Stage& stage_;
  Plan plan_;
  std::vector<size_t> steps_;  // The layers that are left for the run.
};

}  // namespace

Plan make_plan(const LoadedGraph& loaded, std::span<const Input> inputs) { return Planner(loaded, 0).make(inputs); }

Plan make_next_plan(const LoadedGraph& loaded, const Plan& earlier, std::span<const int64_t> rows_found) {
  return Planner(loaded, earlier.stage + 1).resume(earlier, rows_found);
}

void run_again(const LoadedGraph& loaded, const Plan& plan, size_t layer, std::span<const std::byte* const> inputs) {
  const LayerDef& definition = loaded.graph.layers[layer];
  std::vector<Operand> sources, targets;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const PlannedTensor& tensor = plan.tensors[definition.inputs[input]];
    const bool known =
        loaded.graph.tensors[definition.inputs[input]].constant || loaded.layers[layer]->needs_value(input);
    sources.push_back({tensor.shape, tensor.pitch, known ? inputs[input] : nullptr});
  }
  std::vector<Buffer> buffers;
  std::vector<std::byte*> outputs;
  for (const int32_t tensor : definition.outputs) {
    targets.push_back({plan.tensors[tensor].shape, plan.tensors[tensor].pitch});
    outputs.push_back(buffers.emplace_back(plan.tensors[tensor].bytes).data());
  }
  run_alone(loaded.layers[layer]->prepare_for_probe(sources, targets), inputs, outputs);
}

}  // namespace tidl
