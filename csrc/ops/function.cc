#include "ops/function.h"

#include <algorithm>
#include <limits>

#include "ops/broadcast_reader.h"
#include "ops/program.h"

namespace tidl {
namespace {

// A function runs step by step over pieces of a block, small enough that its live values stay in the first cache.
constexpr int64_t kLiveFloats = 4096;
constexpr int64_t kSmallestPiece = 512;
// Elements times passes that are worth handing to a thread.
constexpr int64_t kTaskWork = 96 * 1024;

// Cuts a block into parts of at most `limit` elements that follow each other in memory: whole rows, or parts of one.
struct Tiling {
  Tiling(const Block& whole, int64_t limit)
      : whole(whole),
        across(divide_up(whole.channels, limit)),
        rows(divide_up(whole.rows, divide_up(whole.rows, std::max<int64_t>(limit / whole.channels, 1)))),
        channels(std::min(whole.channels, limit)) {
    // Whole vectors in every part but the last, whatever the width.
    if (rows > kWrap && round_up(rows, 8) * channels <= limit) rows = round_up(rows, 8);
  }
  int64_t count() const { return divide_up(whole.rows, rows) * across; }
  Block operator[](int64_t index) const {
    const int64_t row = index / across * rows, channel = index % across * channels;
    return {whole.row + row, std::min(rows, whole.rows - row), whole.channel + channel,
            std::min(channels, whole.channels - channel)};
  }

  Block whole;
  int64_t across;
  int64_t rows;
  int64_t channels;
};

class Interpreter final : public FunctionEpilogue {
 public:
  // With `broadcast_result`, value 0 is read like an operand, from the shared scratch.
  Interpreter(std::shared_ptr<const Program> program, Operands inputs, const Operand& output,
              const Shape* broadcast_result)
      : program_(std::move(program)), floats_({}, program_->kernels), output_pitch_(output.pitch) {
    const MathKernels& math = program_->kernels.math;
    readers_.resize(program_->first_step());
    if (broadcast_result) {
      Operand result{*broadcast_result};
      result.pitch = result.channels();
      readers_[0].emplace(floats_, math, result, output.shape);
    }
    for (int value = 1; value < program_->first_step(); ++value) {
      readers_[value].emplace(program_->operand(value)->codec, math, inputs[input_of(value)], output.shape);
    }
    schedule();
    leave_clamp_to_store(broadcast_result);
  }

  size_t scratch_bytes() const override { return buffers_ * (piece_ + kWrap) * sizeof(float); }
  int64_t passes() const { return std::ssize(instructions_) + 1; }

  void finish(float* result, const Block& block, const Run& run, std::byte* scratch) const override {
    float* const buffers = reinterpret_cast<float*>(scratch);
    if (block.rows <= 0 || block.channels <= 0) return;
    if (buffers_ == 0 || block.rows * block.channels <= piece_) return finish_piece(result, block, run, buffers);
    const Tiling pieces(block, piece_);
    for (int64_t i = 0, count = pieces.count(); i < count; ++i) {
      const Block piece = pieces[i];
      finish_piece(result, piece, run, buffers);
      if (result) result += piece.rows * piece.channels;
    }
  }

 private:
  static constexpr int kInResult = -1;

  // Makes one value, by reading an operand or by running a step.
  struct Instruction {
    int value;
    int buffer;  // Which of the scratch's buffers it may fill, or kInResult.
  };

  size_t input_of(int value) const { return program_->own_inputs + value - 1; }

  // Reads each operand just before its first use, and reuses buffers once their values are dead.
  void schedule() {
    const Program& program = *program_;
    std::vector<int> last_use(program.last() + 1, -1), buffer_of(program.last() + 1, kInResult), unused;
    std::vector<bool> ready(program.first_step());
    for (int value = program.first_step(); value <= program.last(); ++value) {
      for (const int argument : program.steps[value - program.first_step()].arguments()) last_use[argument] = value;
    }
    const auto emit = [&](int value) {
      // Only steps may take over the result's memory: it lacks the room behind it that readers need.
      const auto suits = [&](int buffer) { return buffer != kInResult || value >= program.first_step(); };
      const auto found = std::ranges::find_if(unused, suits);
      buffer_of[value] = found == unused.end() ? buffers_++ : *found;
      std::erase(unused, buffer_of[value]);
      instructions_.push_back({value, buffer_of[value]});
    };
    const auto needs_buffer = [&](int value) { return !program.operand(value) || readers_[value]->needs_buffer(); };
    const auto read = [&](int value) {
      if (value >= program.first_step() || !readers_[value] || ready[value]) return;
      ready[value] = true;
      needs_buffer(value) ? emit(value) : instructions_.push_back({value, kInResult});
    };
    for (int value = program.first_step(); value <= program.last(); ++value) {
      const auto arguments = program.steps[value - program.first_step()].arguments();
      const auto release = [&](bool cycles) {
        for (const int argument : arguments) {
          const bool cycle =
              argument < program.first_step() && readers_[argument] && readers_[argument]->may_cycle_in_buffer();
          if (cycle != cycles || last_use[argument] != value || !needs_buffer(argument)) continue;
          unused.push_back(buffer_of[argument]);
          last_use[argument] = -1;
        }
      };
      std::ranges::for_each(arguments, read);
      release(false);
      emit(value);
      release(true);  // A step reads a cycle again and again, so it must not write over it.
    }
    if (program.steps.empty() && readers_[program.last()]) emit(program.last());
    piece_ = std::max(kLiveFloats / std::max<int64_t>(buffers_, 1) / kWrap * kWrap, kSmallestPiece);
  }

  // A closing ReLU costs far less within the store than as a pass of its own.
  void leave_clamp_to_store(bool broadcast_result) {
    const std::optional<Program::Clamp> clamp = program_->closing_clamp();
    if (!clamp || !program_->output.format().quantized()) return;
    if (clamp->value == 0 ? broadcast_result : clamp->value < program_->first_step()) return;  // It may be a cycle.
    instructions_.pop_back();
    clamp_ = clamp;
  }

  void finish_piece(float* result, const Block& block, const Run& run, float* buffers) const {
    const Program& program = *program_;
    const int first_step = program.first_step();
    const int64_t count = block.rows * block.channels;
    Cycle values[kMaxValues];
    values[0] = {result, kNoPeriod};
    float* target = result;
    for (const auto [value, buffer] : instructions_) {
      target = buffer == kInResult ? result : buffers + buffer * (piece_ + kWrap);
      if (value < first_step) {
        values[value] = readers_[value]->read(value ? run.inputs[input_of(value)] : run.shared_scratch, block, target);
        continue;
      }
      const Program::Step& step = program.steps[value - first_step];
      Cycle arguments[kMaxArity];
      for (int i = 0; i < step.kernel->arity; ++i) arguments[i] = values[step.values[i]];
      step.kernel->run(arguments, count, target);
      values[value] = {target, kNoPeriod};
    }
    if (clamp_) {
      return program.output.store_clamped(values[clamp_->value].data, clamp_->bounds, block, run.outputs[0],
                                          output_pitch_);
    }
    Cycle stored = values[program.last()];
    if (stored.period != kNoPeriod) {
      program.kernels.math.repeat(stored.data, stored.period, count, target);
      stored.data = target;
    }
    program.output.store(stored.data, block, run.outputs[0], output_pitch_);
  }

  std::shared_ptr<const Program> program_;
  Codec floats_;
  int64_t output_pitch_;
  std::vector<std::optional<BroadcastReader>> readers_;  // By value.
  std::vector<Instruction> instructions_;
  std::optional<Program::Clamp> clamp_;
  int buffers_ = 0;
  int64_t piece_ = 0;
};

// Gathers the whole result at the start of the shared scratch, for a function that broadcasts it.
class Collector final : public FunctionEpilogue {
 public:
  explicit Collector(int64_t channels) : channels_(channels) {}

  size_t scratch_bytes() const override { return 0; }

  void finish(float* result, const Block& block, const Run& run, std::byte*) const override {
    float* target = reinterpret_cast<float*>(run.shared_scratch) + block.row * channels_ + block.channel;
    for (int64_t row = 0; row < block.rows; ++row) {
      std::copy_n(result + row * block.channels, block.channels, target + row * channels_);
    }
  }

 private:
  int64_t channels_;
};

Job job_over_output(std::shared_ptr<const Interpreter> interpreter, const Operand& output) {
  if (output.count() == 0) return {.run = [](const Run&) {}};
  const Tiling tasks({0, output.rows(), 0, output.channels()},
                     std::max(kTaskWork / interpreter->passes(), kLiveFloats));
  const auto run_tasks = [interpreter, tasks](const Run& run) {
    run.parallel(tasks.count(),
                 [&](int64_t task, std::byte* scratch) { interpreter->finish(nullptr, tasks[task], run, scratch); });
  };
  return {.run = run_tasks, .thread_scratch = interpreter->scratch_bytes()};
}

}  // namespace

Function::Function(const LayerSource& source) : program_(std::make_shared<Program>(source, false)) {}

Function Function::standalone(const LayerSource& source) { return Function(std::make_shared<Program>(source, true)); }

size_t Function::own_inputs() const { return program_->own_inputs; }

std::optional<LinearForm> Function::linear_form() const {
  const Program& program = *program_;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  LinearForm form{std::nullopt, -kInfinity, kInfinity};
  int value = program.last();
  if (const std::optional<Program::Clamp> clamp = program.closing_clamp()) {
    form = {std::nullopt, clamp->bounds.low, clamp->bounds.high};
    value = clamp->value;
  }
  if (const Program::Step* add = program.step(value, "add")) {
    const auto [first, second] = std::minmax(add->values[0], add->values[1]);
    if (!program.operand(second) || program.operand(second)->constant) return std::nullopt;
    form.residual = program.own_inputs + second - 1;
    value = first;
  }
  return value == 0 ? std::optional(form) : std::nullopt;
}

Bounds Function::bounds() const {
  if (const std::optional<Program::Clamp> clamp = program_->closing_clamp()) return clamp->bounds;
  constexpr std::pair<std::string_view, Bounds> kCurves[] = {{"sigmoid", {0, 1}},
                                                             {"tanh", {-1, 1}},
                                                             {"silu", {-0.2785f, kUnbounded.high}},
                                                             {"gelu", {-0.17f, kUnbounded.high}},
                                                             {"hardswish", {-0.375f, kUnbounded.high}}};
  for (const auto& [name, bounds] : kCurves) {
    if (program_->step(program_->last(), name)) return bounds;
  }
  return kUnbounded;
}

bool Function::has_steps() const { return !program_->steps.empty(); }

Shape Function::output_shape(const Shape& result, Operands inputs) const {
  Shape shape = result;
  for (const Operand& operand : inputs.subspan(program_->own_inputs)) shape = broadcast_together(shape, operand.shape);
  return shape;
}

Job Function::prepare(const Shape& result, Operands inputs, const Operand& output, const Compute& compute) const {
  if (result == output.shape) return compute(std::make_shared<Interpreter>(program_, inputs, output, nullptr), {});
  ScratchLayout shared;
  shared.add<float>(element_count(result));
  Job job = compute(std::make_shared<Collector>(Operand{result}.channels()), shared);
  const Job apply = job_over_output(std::make_shared<Interpreter>(program_, inputs, output, &result), output);
  job.run = [first = std::move(job.run), second = apply.run](const Run& run) {
    first(run);
    second(run);
  };
  job.thread_scratch = std::max(job.thread_scratch, apply.thread_scratch);
  job.shared_scratch = std::max(job.shared_scratch, shared.bytes());
  return job;
}

Job Function::prepare_standalone(Operands inputs, const Operand& output) const {
  return job_over_output(std::make_shared<Interpreter>(program_, inputs, output, nullptr), output);
}

}  // namespace tidl
