// From a convolution's sums to its output tensor, whichever method made the sums.
#pragma once

#include "kernels/conv.h"
#include "ops/conv/filter.h"
#include "ops/function.h"

namespace tidl::conv {

// The per-channel numbers of a Sink, for the whole layer.
struct ChannelTable {
  ChannelTable(const LayerSource& source, const Filter& filter, const std::optional<WeightSums>& sums,
               const std::optional<LinearForm>& form);

  AlignedVector<int32_t> offsets, offset_highs;
  AlignedVector<float> scales, biases;

  // For a linear function with u8 output, the output's format folded in. Empty otherwise.
  AlignedVector<float> code_scales, code_biases, residual_scales, highs;
  AlignedVector<uint8_t> lows;
  bool clamps = false;
};

// The table and the layer's function, bound to one plan.
class Outlet {
 public:
  // Floats pass through a block that stays in the first-level cache.
  static constexpr int64_t kBlockValues = 4096;

  // Writes codes straight from the kernels' registers.
  Outlet(const ChannelTable& table, const Operand& output, std::optional<size_t> residual, Operands inputs)
      : table_(&table),
        pitch_(output.pitch),
        residual_(residual),
        residual_pitch_(inputs[residual.value_or(0)].pitch) {}
  Outlet(const ChannelTable& table, std::shared_ptr<const Finisher> finisher)
      : table_(&table), finisher_(std::move(finisher)) {}

  bool direct() const { return !finisher_; }

  // Takes scratch for blocks of up to that many values. Call it once, before copying the outlet into a job.
  void reserve(ScratchLayout& layout, int64_t block_values) {
    if (direct()) return;
    values_ = layout.add<float>(block_values + kPanel);
    finisher_scratch_ = layout.add<std::byte>(finisher_->scratch_bytes());
  }

  // The output from that row on, if the kernels store it themselves.
  Lookahead lookahead(const Run& run, int64_t row) const {
    return {0, reinterpret_cast<uintptr_t>(run.outputs[0]) + row * pitch_, direct() ? 2 * kPanel : 0};
  }

  // Has compute(sink) produce a block, and stores it.
  template <class Compute>
  void write(const Run& run, const Block& block, std::byte* scratch, const Compute& compute) const {
    const int64_t channel = block.channel;
    Sink sink{};
    sink.offsets = &table_->offsets[channel];
    sink.offset_highs = table_->offset_highs.empty() ? nullptr : &table_->offset_highs[channel];
    sink.scales = &(direct() ? table_->code_scales : table_->scales)[channel];
    sink.biases = &(direct() ? table_->code_biases : table_->biases)[channel];
    if (direct()) {
      sink.codes = run.output<uint8_t>(0) + block.row * pitch_ + channel;
      sink.codes_pitch = pitch_;
      sink.highs = &table_->highs[channel];
      sink.lows = &table_->lows[channel];
      sink.clamps = table_->clamps;
      if (residual_) {
        sink.residual = run.input<uint8_t>(*residual_) + block.row * residual_pitch_ + channel;
        sink.residual_pitch = residual_pitch_;
        sink.residual_scales = &table_->residual_scales[channel];
      }
    } else {
      sink.values = values_.at(scratch);
    }
    compute(sink);
    if (!direct()) finisher_->finish(sink.values, block, run, finisher_scratch_.at(scratch));
  }

 private:
  const ChannelTable* table_;
  int64_t pitch_ = 0;
  std::optional<size_t> residual_;
  int64_t residual_pitch_ = 0;
  std::shared_ptr<const Finisher> finisher_;
  ScratchLayout::Part<float> values_;
  ScratchLayout::Part<std::byte> finisher_scratch_;
};

// A way to compute the sums, with the weights packed for it.
class Method {
 public:
  virtual ~Method() = default;
  // `shared` holds what the caller has already taken of the shared scratch.
  virtual Job prepare(const Geometry& geometry, int64_t input_pitch, Outlet outlet, ScratchLayout shared) const = 0;
};

// The size of the parts when `total` is cut evenly into multiples of `unit`, none above `limit` unless `unit` is.
constexpr int64_t even_part(int64_t total, int64_t limit, int64_t unit) {
  const int64_t units = divide_up(total, unit), most = limit > unit ? limit / unit : 1;
  return divide_up(units, divide_up(units, most)) * unit;
}

// Takes one digit off a task's number, and gives the start and the size of that part of `total`.
constexpr std::pair<int64_t, int64_t> take_part(int64_t& task, int64_t total, int64_t part) {
  const int64_t parts = divide_up(total, part), first = task % parts * part;
  task /= parts;
  return {first, first + part < total ? part : total - first};
}

}  // namespace tidl::conv
