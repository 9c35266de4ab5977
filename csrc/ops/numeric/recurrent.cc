// One direction of an RNN, GRU or LSTM. The products with the sequence do not depend on the state, so a convolution has
// computed them all: the first input is [time, batch, gates * hidden], in ONNX's order of gates. The initial states
// [batch, hidden] may follow. The outputs are the hidden state at every time, and the final states.
#include <algorithm>

#include "kernels/math.h"
#include "ops/numeric/float_layer.h"

namespace tidl {
namespace {

// Sequences that share one pass over the weights.
constexpr int64_t kSequences = 6;

class Activation {
 public:
  Activation(const LayerSource& source, const std::string& attribute) {
    source.attributes.choice(attribute, {"sigmoid", "tanh", "relu"});
    const MathKernels& math = source.kernels.math;
    for (const StepKernel& step : std::span(math.steps, math.step_count)) {
      if (step.name == source.attributes.text(attribute)) step_ = &step;
    }
  }

  void operator()(float* values, int64_t count) const {
    const Cycle argument{values, kNoPeriod};
    if (step_) return step_->run(&argument, count, values);
    for (int64_t i = 0; i < count; ++i) values[i] = values[i] < 0 ? 0 : values[i];
  }

 private:
  const StepKernel* step_ = nullptr;  // None for relu.
};

class Recurrent : public Layer {
 public:
  explicit Recurrent(const LayerSource& source)
      : kernels_(source.kernels),
        store_(Format{}, kernels_),
        cell_(static_cast<Cell>(source.attributes.choice("cell", {"rnn", "gru", "gru_reset_last", "lstm"}))),
        reverse_(source.attributes.integer("reverse", 0, 1)),
        weights_(source.attributes.array("weights")),
        gate_(source, "gate"),
        candidate_(source, "candidate"),
        output_(source, "output"),
        states_(cell_ == kLstm ? 2 : 1) {
    source.require_counts(1, 1 + states_, 1 + states_);
    for (const auto& tensors : {source.inputs, source.outputs}) {
      for (const TensorDef* tensor : tensors) {
        require(tensor->format == Format{}, "'", tensor->name, "' must be float32");
      }
    }
    const int64_t gates = cell_ == kLstm ? 4 : cell_ == kRnn ? 1 : 3;
    require(
        !weights_.as<float>().empty() && weights_.shape.size() == 2 && weights_.shape[1] == gates * weights_.shape[0],
        "the weights must be [hidden, gates * hidden]");
    hidden_ = weights_.shape[0], width_ = weights_.shape[1];
    if (cell_ == kGruResetLast) {
      const std::span<const float> bias = source.attributes.array("bias").as<float>();
      require(std::ssize(bias) == hidden_, "the bias does not match the hidden size");
      bias_.assign(bias.begin(), bias.end());
    }
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape& gates = inputs[0].shape;
    require(gates.size() == 3 && gates[2] == width_, "the input ", describe(gates), " does not match the weights");
    std::vector<Shape> shapes(1 + states_, {gates[1], hidden_});
    for (const Operand& state : inputs.subspan(1)) {
      require(state.shape == shapes[1], "the initial state ", describe(state.shape), " is not ", describe(shapes[1]));
    }
    shapes[0] = {gates[0], gates[1], hidden_};
    return shapes;
  }

  Job prepare(Operands inputs, Operands) const override {
    const int64_t times = inputs[0].shape[0], batch = inputs[0].shape[1];
    ScratchLayout layout;
    const auto states = layout.add<float>(2 * kSequences * hidden_), gates = layout.add<float>(kSequences * width_);
    const auto spare = layout.add<float>(kSequences * hidden_);
    const auto run = [=, this](const Run& run) {
      run.parallel(divide_up(batch, kSequences), [&](int64_t task, std::byte* scratch) {
        const int64_t first = task * kSequences, rows = std::min(kSequences, batch - first), size = rows * hidden_;
        const State state{rows, states.at(scratch), states.at(scratch) + size, gates.at(scratch), spare.at(scratch)};
        std::fill_n(state.hidden, 2 * size, 0.0f);
        for (size_t i = 1; i < run.inputs.size(); ++i) {
          std::copy_n(run.input<float>(i) + first * hidden_, size, state.hidden + (i - 1) * size);
        }
        for (int64_t time = 0; time < times; ++time) {
          const int64_t row = (reverse_ ? times - 1 - time : time) * batch + first;
          std::copy_n(run.input<float>(0) + row * width_, rows * width_, state.gates);
          cell_ == kLstm ? advance_lstm(state) : cell_ == kRnn ? advance_rnn(state) : advance_gru(state);
          store_.store(state.hidden, {row, rows, 0, hidden_}, run.outputs[0], hidden_);
        }
        for (size_t i = 0; i < states_; ++i) {
          store_.store(state.hidden + i * size, {first, rows, 0, hidden_}, run.outputs[1 + i], hidden_);
        }
      });
    };
    return {.run = run, .thread_scratch = layout.bytes(), .multiply_accumulates = inputs[0].count() * hidden_};
  }

 private:
  enum Cell { kRnn, kGru, kGruResetLast, kLstm };
  struct State {
    int64_t rows;
    float *hidden, *memory, *gates, *spare;
  };

  // Adds to `sums` the product of `state` with the weights of `count` gates from `gate` on.
  void add_product(int64_t rows, const float* state, int64_t gate, int64_t count, float* sums, int64_t pitch) const {
    const float* weights = reinterpret_cast<const float*>(weights_.data.get()) + gate * hidden_;
    kernels_.row.multiply({rows, count * hidden_, hidden_, state, hidden_, 1, weights, width_, sums, pitch, true});
  }

  void advance_rnn(const State& s) const {
    add_product(s.rows, s.hidden, 0, 1, s.gates, width_);
    candidate_(s.gates, s.rows * hidden_);
    std::copy_n(s.gates, s.rows * hidden_, s.hidden);
  }

  void advance_gru(const State& s) const {
    add_product(s.rows, s.hidden, 0, 2, s.gates, width_);
    for (int64_t row = 0; row < s.rows; ++row) {
      const float *reset = s.gates + row * width_ + hidden_, *hidden = s.hidden + row * hidden_;
      gate_(s.gates + row * width_, 2 * hidden_);
      for (int64_t i = 0; i < hidden_; ++i) {
        s.spare[row * hidden_ + i] = cell_ == kGru ? reset[i] * hidden[i] : bias_[i];
      }
    }
    if (cell_ == kGru) {
      add_product(s.rows, s.spare, 2, 1, s.gates + 2 * hidden_, width_);
    } else {
      add_product(s.rows, s.hidden, 2, 1, s.spare, hidden_);
    }
    for (int64_t row = 0; row < s.rows; ++row) {
      float *update = s.gates + row * width_, *reset = update + hidden_, *candidate = reset + hidden_;
      float* hidden = s.hidden + row * hidden_;
      for (int64_t i = 0; cell_ == kGruResetLast && i < hidden_; ++i) {
        candidate[i] += reset[i] * s.spare[row * hidden_ + i];
      }
      candidate_(candidate, hidden_);
      for (int64_t i = 0; i < hidden_; ++i) hidden[i] = (1 - update[i]) * candidate[i] + update[i] * hidden[i];
    }
  }

  void advance_lstm(const State& s) const {
    add_product(s.rows, s.hidden, 0, 4, s.gates, width_);
    for (int64_t row = 0; row < s.rows; ++row) {
      float *input = s.gates + row * width_, *output = input + hidden_, *forget = output + hidden_;
      float *candidate = forget + hidden_, *memory = s.memory + row * hidden_, *hidden = s.hidden + row * hidden_;
      gate_(input, 3 * hidden_);
      candidate_(candidate, hidden_);
      for (int64_t i = 0; i < hidden_; ++i) hidden[i] = memory[i] = forget[i] * memory[i] + input[i] * candidate[i];
      output_(hidden, hidden_);
      for (int64_t i = 0; i < hidden_; ++i) hidden[i] *= output[i];
    }
  }

  const Kernels& kernels_;
  Codec store_;
  Cell cell_;
  bool reverse_;
  Array weights_;
  std::vector<float> bias_;  // What a GRU adds to the state's product before it resets it.
  Activation gate_, candidate_, output_;
  size_t states_;
  int64_t hidden_, width_;
};

const bool registered = register_layer<Recurrent>(
    "recurrent", {.inputs = "the gates' inputs, [initial states]; it gives the sequence and the final states",
                  .formats = Formats::float_only,
                  .attributes = {{"cell", Holds::text},
                                 {"reverse", Holds::integer},
                                 {"weights", Holds::reals},
                                 {"bias", Holds::reals, kOptional},
                                 {"gate", Holds::text, kRequired, "an activation"},
                                 {"candidate", Holds::text, kRequired, "an activation"},
                                 {"output", Holds::text, kRequired, "an activation"}}});

}  // namespace
}  // namespace tidl
