// What the layers of this folder share: they read any format as floats, and end in a Function.
#pragma once

#include "kernels/row.h"
#include "ops/function.h"

namespace tidl {

// Floats that a layer handles at a time, so that they stay in the first-level cache.
constexpr int64_t kPieceFloats = 4096;

// `rows` runs of `width` elements that start `stride` apart, counted through a tensor as if it were dense.
struct Patch {
  int64_t start;
  int64_t rows;
  int64_t width;
  int64_t stride;

  static Patch run(int64_t start, int64_t count) { return {start, 1, count, count}; }
};

// One input of a prepared layer.
class Source {
 public:
  Source(const Codec& codec, size_t input, const Operand& operand)
      : codec_(&codec), input_(input), channels_(operand.channels()), pitch_(operand.pitch) {}

  // The patch, dense.
  void load(const Run& run, const Patch& patch, float* values) const;

 private:
  const Codec* codec_;
  size_t input_;
  int64_t channels_, pitch_;
};

// Where a prepared layer hands its result.
class PatchEpilogue {
 public:
  PatchEpilogue(std::shared_ptr<const FunctionEpilogue> function, const Shape& result, ScratchLayout shared)
      : function_(std::move(function)), channels_(result.empty() ? 1 : result.back()), shared_(shared) {}

  // The start of each thread's scratch, and of the shared one, is the function's. The layer adds its own parts.
  ScratchLayout scratch() const;
  ScratchLayout shared_scratch() const { return shared_; }
  // Takes the patch, dense, and may overwrite it and the kSlack bytes that follow.
  void finish(const Run& run, const Patch& patch, float* values, std::byte* scratch) const;

 private:
  std::shared_ptr<const FunctionEpilogue> function_;
  int64_t channels_;
  ScratchLayout shared_;
};

class FloatLayer : public Layer {
 public:
  std::vector<Shape> output_shapes(Operands inputs) const final;
  Job prepare(Operands inputs, Operands outputs) const final;
  Bounds result_bounds() const final { return function_.bounds(); }
  bool takes_pitched() const final { return true; }

 protected:
  FloatLayer(const LayerSource& source, size_t min_inputs, size_t max_inputs);

  virtual Shape result_shape(Operands inputs) const = 0;
  virtual Job prepare_result(Operands inputs, const Shape& result, const PatchEpilogue& epilogue) const = 0;
  // Tried first where there is no function, for a way that writes the output itself.
  virtual std::optional<Job> prepare_plain(Operands /*inputs*/, const Operand& /*output*/) const { return {}; }

  size_t own_inputs() const { return function_.own_inputs(); }

  const Kernels& kernels_;
  const Codec input_, output_;  // Of the first of each.

 private:
  Function function_;
  bool plain_;
};

// Runs body(first, end, scratch) over [0, count), in tasks that are large enough to be worth handing to a thread.
// `cost` is about the number of elements that one index touches.
template <class Body>
void parallel_ranges(const Run& run, int64_t count, int64_t cost, const Body& body) {
  constexpr int64_t kTaskElements = 32768;
  const int64_t size = divide_up(kTaskElements, cost < 1 ? 1 : cost);
  run.parallel(divide_up(count, size), [&](int64_t task, std::byte* scratch) {
    body(task * size, count < (task + 1) * size ? count : (task + 1) * size, scratch);
  });
}

}  // namespace tidl
