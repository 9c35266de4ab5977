#include "ops/broadcast_reader.h"

#include <algorithm>

namespace tidl {

BroadcastReader::BroadcastReader(const Codec& codec, const MathKernels& math, const Operand& operand,
                                 const Shape& output)
    : codec_(&codec), math_(&math), pitch_(operand.pitch), channels_(operand.channels()) {
  const Shape& shape = operand.shape;
  int64_t stride = 1;
  for (size_t back = 1; back <= std::max(shape.size(), output.size()); ++back) {
    const int64_t own = back <= shape.size() ? shape[shape.size() - back] : 1;
    const int64_t size = back <= output.size() ? output[output.size() - back] : 1;
    if (own != 1 && own != size) fail("the shape ", describe(shape), " does not broadcast to ", describe(output));
    if (back == 1 || size == 1) continue;
    if (!axes_.empty() && (axes_.back().stride == 0) == (own == 1)) {
      axes_.back().size *= size;
    } else {
      axes_.push_back({size, own == 1 ? 0 : stride});
    }
    stride *= own;
  }
  if (axes_.empty()) axes_.push_back({1, 1});
  one_per_row_ = !output.empty() && output.back() != channels_;
  may_cycle_in_buffer_ = one_per_row_ || axes_[0].stride == 0;

  if (operand.value && operand.rows() == 1 && (channels_ == 1 || axes_[0].stride == 0)) {
    constant_.resize(channels_ + kWrap);
    codec.load(static_cast<const std::byte*>(operand.value), channels_, {0, 1, 0, channels_}, constant_.data());
    math.repeat(constant_.data(), channels_, channels_ + kWrap, constant_.data());
  }
}

int64_t BroadcastReader::operand_row(int64_t output_row) const {
  int64_t row = 0;
  for (size_t i = 0; i + 1 < axes_.size(); ++i) {
    row += output_row % axes_[i].size * axes_[i].stride;
    output_row /= axes_[i].size;
  }
  return row + output_row * axes_.back().stride;
}

// Writes `rows`, which is counted in rows of the operand and channels of the output. With stride 0 they are all one.
void BroadcastReader::expand(const std::byte* tensor, const Block& rows, int64_t stride, float* values) const {
  if (one_per_row_) {
    constexpr int64_t kBatch = 256;
    float column[kBatch];
    const int64_t count = stride ? rows.rows : 1;
    const int64_t width = stride ? rows.channels : rows.rows * rows.channels;
    for (int64_t done = 0; done < count; done += kBatch) {
      const int64_t batch = std::min(kBatch, count - done);
      codec_->load(tensor, pitch_, {rows.row + done, batch, 0, 1}, column);
      math_->fill_rows(column, batch, width, values + done * width);
    }
  } else if (stride) {
    codec_->load(tensor, pitch_, rows, values);
  } else {
    codec_->load(tensor, pitch_, {rows.row, 1, rows.channel, rows.channels}, values);
    math_->repeat(values, rows.channels, rows.rows * rows.channels, values);
  }
}

Cycle BroadcastReader::read(const std::byte* tensor, const Block& block, float* buffer) const {
  if (!constant_.empty()) {
    if (channels_ == 1 || channels_ == block.channels) return {constant_.data(), channels_};
    if (block.rows == 1) return {constant_.data() + block.channel, kNoPeriod};
    math_->repeat(constant_.data() + block.channel, block.channels, block.channels + kWrap, buffer);
    return {buffer, block.channels};
  }

  // A run is a stretch of rows within the innermost axis.
  const auto [run_length, stride] = axes_[0];
  int64_t rows = std::min(block.rows, run_length - (axes_.size() == 1 ? block.row : block.row % run_length));
  const int64_t first = operand_row(block.row);
  if (rows == block.rows && (stride == 0 || (one_per_row_ && rows == 1))) {
    const Block row = one_per_row_ ? Block{first, 1, 0, 1} : Block{first, 1, block.channel, block.channels};
    codec_->load(tensor, pitch_, row, buffer);
    math_->repeat(buffer, row.channels, row.channels + kWrap, buffer);
    return {buffer, row.channels};
  }
  if (rows == block.rows && !one_per_row_ && codec_->format().type == DType::f32 &&
      (rows == 1 || pitch_ == block.channels)) {
    return {reinterpret_cast<const float*>(tensor) + first * pitch_ + block.channel, kNoPeriod};
  }
  for (int64_t done = 0; done < block.rows; done += rows, rows = std::min(run_length, block.rows - done)) {
    const int64_t row = done ? operand_row(block.row + done) : first;
    expand(tensor, {row, rows, block.channel, block.channels}, stride, buffer + done * block.channels);
  }
  return {buffer, kNoPeriod};
}

}  // namespace tidl
