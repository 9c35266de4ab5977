// From a convolution's sums to its output tensor, whichever method made the sums.
#pragma once

#include "kernels/conv.h"
#include "ops/conv/filter.h"
#include "ops/function.h"

namespace tidl::conv {

// What turns a method's sums into exact ones, for each channel.
struct Offsets {
  Offsets(const Filter& filter, const std::optional<WeightSums>& sums, int centre, int panel);

  AlignedVector<int32_t> lows, highs;  // As Epilogue's offsets and offset_highs.
};

// The other numbers for each channel of an Epilogue, for the whole layer.
struct ChannelTable {
  ChannelTable(const LayerSource& source, const Filter& filter, const std::optional<WeightSums>& sums,
               const std::optional<LinearForm>& form);

  AlignedVector<float> scales, biases;

  // For a linear function with u8 output, the output's format folded in. Empty otherwise.
  AlignedVector<float> code_scales, code_biases, residual_scales, highs;
  AlignedVector<uint8_t> lows;
  bool clamps = false;
  int panel;
};

// The table and the layer's function, bound to one plan.
class ConvEpilogue {
 public:
  // Floats pass through a block that stays in the first-level cache.
  static int64_t block_values(const Family& family) { return family.caches.first / 2 / sizeof(float); }

  // Writes codes straight from the kernels' registers.
  ConvEpilogue(const ChannelTable& table, const Offsets& offsets, const Operand& output, std::optional<size_t> residual,
               Operands inputs)
      : table_(&table),
        offsets_(&offsets),
        pitch_(output.pitch),
        residual_(residual),
        residual_pitch_(inputs[residual.value_or(0)].pitch) {}
  ConvEpilogue(const ChannelTable& table, const Offsets& offsets, std::shared_ptr<const FunctionEpilogue> function)
      : table_(&table), offsets_(&offsets), function_(std::move(function)) {}

  bool direct() const { return !function_; }

  // Takes scratch for blocks of up to that many values. Call it once, before copying the epilogue into a job.
  void reserve(ScratchLayout& layout, int64_t values) {
    if (direct()) return;
    values_ = layout.add<float>(values + table_->panel);
    function_scratch_ = layout.add<std::byte>(function_->scratch_bytes());
  }

  // The output from that row on, if the kernels store it themselves.
  Lookahead lookahead(const Run& run, int64_t row) const {
    return {0, reinterpret_cast<uintptr_t>(run.outputs[0]) + row * pitch_, direct() ? 2 : 0};
  }

  // Has compute(epilogue) produce a block, and stores it.
  template <class Compute>
  void write(const Run& run, const Block& block, std::byte* scratch, const Compute& compute) const {
    const int64_t channel = block.channel;
    Epilogue epilogue{};
    epilogue.offsets = &offsets_->lows[channel];
    epilogue.offset_highs = offsets_->highs.empty() ? nullptr : &offsets_->highs[channel];
    epilogue.scales = &(direct() ? table_->code_scales : table_->scales)[channel];
    epilogue.biases = &(direct() ? table_->code_biases : table_->biases)[channel];
    if (direct()) {
      epilogue.codes = run.output<uint8_t>(0) + block.row * pitch_ + channel;
      epilogue.codes_pitch = pitch_;
      epilogue.highs = &table_->highs[channel];
      epilogue.lows = &table_->lows[channel];
      epilogue.clamps = table_->clamps;
      if (residual_) {
        epilogue.residual = run.input<uint8_t>(*residual_) + block.row * residual_pitch_ + channel;
        epilogue.residual_pitch = residual_pitch_;
        epilogue.residual_scales = &table_->residual_scales[channel];
      }
    } else {
      epilogue.values = values_.at(scratch);
    }
    compute(epilogue);
    if (!direct()) function_->finish(epilogue.values, block, run, function_scratch_.at(scratch));
  }

 private:
  const ChannelTable* table_;
  const Offsets* offsets_;
  int64_t pitch_ = 0;
  std::optional<size_t> residual_;
  int64_t residual_pitch_ = 0;
  std::shared_ptr<const FunctionEpilogue> function_;
  ScratchLayout::Part<float> values_;
  ScratchLayout::Part<std::byte> function_scratch_;
};

}  // namespace tidl::conv
