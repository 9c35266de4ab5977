#include "ops/move/transfer.h"

#include <algorithm>
#include <array>

namespace tidl {
namespace {

constexpr int64_t kTileBytes = 16 << 10;
constexpr int64_t kTileFloats = kTileBytes / sizeof(float);
constexpr int64_t kShareBytes = 64 << 10;
constexpr int64_t kShortSide = 32;  // Of a transposed tile: each of these lines is a stream through memory.
constexpr int64_t kEnoughRows = 16;
constexpr size_t kMaxAxes = 2 * kMaxRank + 2;

// Drops axes of one element, and joins those that continue each other on both sides, unless they are `kept`.
std::vector<Axis> merged(const std::vector<Axis>& axes, const std::vector<size_t>& kept = {}) {
  std::vector<Axis> result;
  bool open = false;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Axis& axis = axes[i];
    if (axis.size == 1) continue;
    const bool joins = std::find(kept.begin(), kept.end(), i) == kept.end();
    if (open && joins && result.back().source_stride == axis.size * axis.source_stride &&
        result.back().target_stride == axis.size * axis.target_stride) {
      result.back() = {result.back().size * axis.size, axis.source_stride, axis.target_stride};
    } else {
      result.push_back(axis);
    }
    open = joins;
  }
  return result;
}

// The last axis with a stride of 1 on that side, or the number of axes.
size_t contiguous_axis(const std::vector<Axis>& axes, int64_t Axis::* stride) {
  for (size_t i = axes.size(); i--;) {
    if (axes[i].*stride == 1) return i;
  }
  return axes.size();
}

// The length of equal pieces of at most `limit`, in whole vectors where the limit allows.
int64_t piece_of(int64_t size, int64_t limit) {
  if (size <= limit) return size;
  if (limit < 32) return limit;
  return round_up(divide_up(size, divide_up(size, limit / 16 * 16)), 16);
}

}  // namespace

std::vector<int64_t> strides_of(const Operand& operand) {
  std::vector<int64_t> strides(operand.shape.size());
  int64_t stride = 1;
  for (size_t i = strides.size(); i--;) {
    strides[i] = stride;
    stride *= i + 1 == strides.size() ? operand.pitch : operand.shape[i];
  }
  return strides;
}

StridedBox box_over(const Operand& source, const Operand& target) {
  const auto source_strides = strides_of(source), target_strides = strides_of(target);
  StridedBox box;
  for (size_t i = 0; i < source.shape.size(); ++i) {
    box.axes.push_back({source.shape[i], source_strides[i], target_strides[i]});
  }
  return box;
}

Transfer::Transfer(StridedBox box, DType type, const Kernels& kernels)
    : kernels_(&kernels.move),
      source_bytes_(size_of(type)),
      target_bytes_(size_of(type)),
      source_offset_(box.source_offset * source_bytes_),
      target_offset_(box.target_offset * target_bytes_),
      axes_(merged(box.axes)) {
  widen_elements();
  choose_tiles();
}

Transfer::Transfer(StridedBox box, const Conversion& conversion, const Kernels& kernels)
    : kernels_(&kernels.move),
      conversion_(conversion),
      source_bytes_(size_of(conversion.source->format().type)),
      target_bytes_(size_of(conversion.target->format().type)),
      source_offset_(box.source_offset * source_bytes_),
      target_offset_(box.target_offset * target_bytes_) {
  std::vector<size_t> kept;
  if (conversion.source->format().per_channel()) kept.push_back(conversion.source_channel_axis);
  if (conversion.target->format().per_channel()) kept.push_back(box.axes.size() - 1);
  axes_ = merged(box.axes, kept);
  choose_tiles();
}

// A run of 2, 4 or 8 bytes is one element, which lets vectors transpose it: depth to space with one channel, for
// example.
void Transfer::widen_elements() {
  if (axes_.size() < 3) return;
  const Axis run = axes_.back();
  const int64_t bytes = run.size * source_bytes_;
  if (run.source_stride != 1 || run.target_stride != 1 || (bytes != 2 && bytes != 4 && bytes != 8)) return;
  std::vector<Axis> wide(axes_.begin(), axes_.end() - 1);
  for (Axis& axis : wide) {
    if (axis.source_stride % run.size || axis.target_stride % run.size) return;
    axis.source_stride /= run.size;
    axis.target_stride /= run.size;
  }
  axes_ = std::move(wide);
  source_bytes_ = target_bytes_ = bytes;
}

void Transfer::choose_tiles() {
  bytes_ = std::max(source_bytes_, target_bytes_);
  for (const Axis& axis : axes_) bytes_ *= axis.size;
  if (bytes_ == 0) return;

  column_axis_ = contiguous_axis(axes_, &Axis::target_stride);
  row_axis_ = contiguous_axis(axes_, &Axis::source_stride);
  // A side without a contiguous axis gets one of a single element.
  axes_.push_back({1, 1, 1});
  const size_t single = axes_.size() - 1;
  // Planes that are too thin or too small to transpose are copied element by element, along a longer axis.
  const bool is_thin = std::max(row_axis_, column_axis_) == single;
  const bool is_small = axes_[row_axis_].size * axes_[column_axis_].size < kEnoughRows;
  if (!conversion_ && row_axis_ != column_axis_ && (is_thin || is_small)) row_axis_ = column_axis_ = single;
  transposes_ = row_axis_ != column_axis_;
  if (!transposes_) {
    // The innermost other axis that is long enough to pay for a call, or else the longest.
    axes_.insert(axes_.begin(), {1, 0, 0});
    ++column_axis_;
    row_axis_ = 0;
    for (size_t i = 1; i < axes_.size(); ++i) {
      if (i != column_axis_ && axes_[i].size >= std::min(axes_[row_axis_].size, kEnoughRows)) row_axis_ = i;
    }
  }

  const int64_t elements = conversion_ ? kTileFloats : kTileBytes / source_bytes_;
  size_t first = column_axis_, second = row_axis_;
  if (transposes_ && axes_[second].size < axes_[first].size) std::swap(first, second);
  tile_.assign(axes_.size(), 1);
  tile_[first] = piece_of(axes_[first].size, transposes_ ? kShortSide * elements / kTileFloats : elements);
  tile_[second] = piece_of(axes_[second].size, elements / tile_[first]);
  tiles_ = 1;
  for (size_t i = 0; i < axes_.size(); ++i) {
    tile_counts_.push_back(divide_up(axes_[i].size, tile_[i]));
    tiles_ *= tile_counts_.back();
  }
}

size_t Transfer::scratch_bytes() const { return conversion_ ? 2 * kTileBytes + kSlack : 0; }

const char* Transfer::method() const {
  if (conversion_) return transposes_ ? "transpose and convert" : "convert";
  return transposes_ ? "transpose" : "copy";
}

bool Transfer::in_place(const std::byte* source, const std::byte* target) const {
  return bytes_ == 0 || source + source_offset_ == target + target_offset_;
}

// The plane's strides are in bytes. `row` and `column` give its place in the box, and so its channels.
void Transfer::convert(const Plane& plane, int64_t row, int64_t column, std::byte* scratch) const {
  const Codec &from = *conversion_->source, &to = *conversion_->target;
  const int64_t source_channel = !from.format().per_channel() ? 0 : transposes_ ? row : column;
  const int64_t target_channel = to.format().per_channel() ? conversion_->first_target_channel + column : 0;
  const std::byte* source = plane.source - source_channel * source_bytes_;
  float* values = reinterpret_cast<float*>(scratch);

  if (!transposes_) {
    from.load(source, plane.source_stride / source_bytes_, {0, plane.rows, source_channel, plane.columns}, values);
  } else {
    // Floats need no codec, so they are transposed straight out of their tensor, or into it.
    Plane floats = plane;
    if (from.format().type != DType::f32) {
      float* loaded = values + kTileFloats;
      from.load(source, plane.source_stride / source_bytes_, {0, plane.columns, source_channel, plane.rows}, loaded);
      floats.source = reinterpret_cast<const std::byte*>(loaded);
      floats.source_stride = plane.rows * sizeof(float);
    }
    if (to.format().type == DType::f32) return kernels_->transpose(floats, sizeof(float));
    floats.target = scratch;
    floats.target_stride = plane.columns * sizeof(float);
    kernels_->transpose(floats, sizeof(float));
  }
  to.store(values, {0, plane.rows, target_channel, plane.columns}, plane.target - target_channel * target_bytes_,
           plane.target_stride / target_bytes_);
}

void Transfer::run(const std::byte* source, std::byte* target, int64_t share, int64_t shares,
                   std::byte* scratch) const {
  const int64_t begin = tiles_ * share / shares, end = tiles_ * (share + 1) / shares;
  if (begin == end) return;
  std::array<int64_t, kMaxAxes> at;
  for (int64_t i = std::ssize(axes_) - 1, rest = begin; i >= 0; rest /= tile_counts_[i--]) {
    at[i] = rest % tile_counts_[i] * tile_[i];
  }
  const Axis &rows = axes_[row_axis_], &columns = axes_[column_axis_];
  for (int64_t tile = begin; tile < end; ++tile) {
    int64_t from = 0, to = 0;
    for (size_t i = 0; i < axes_.size(); ++i) {
      from += at[i] * axes_[i].source_stride;
      to += at[i] * axes_[i].target_stride;
    }
    Plane plane{source + (source_offset_ + from * source_bytes_),
                (transposes_ ? columns : rows).source_stride * source_bytes_,
                target + (target_offset_ + to * target_bytes_),
                rows.target_stride * target_bytes_,
                std::min(tile_[row_axis_], rows.size - at[row_axis_]),
                std::min(tile_[column_axis_], columns.size - at[column_axis_])};
    if (conversion_) {
      convert(plane, at[row_axis_], at[column_axis_], scratch);
    } else if (transposes_) {
      kernels_->transpose(plane, source_bytes_);
    } else {
      plane.columns *= source_bytes_;
      kernels_->copy(plane);
    }
    for (size_t i = axes_.size(); i-- && (at[i] += tile_[i]) >= axes_[i].size;) at[i] = 0;
  }
}

void Transfer::run(const std::byte* source, std::byte* target, const Run& run) const {
  if (in_place(source, target)) return;
  const int64_t shares = shares_for(bytes_);
  run.parallel(shares, [&](int64_t share, std::byte* scratch) { this->run(source, target, share, shares, scratch); });
}

int64_t shares_for(int64_t bytes) { return std::clamp<int64_t>(bytes / kShareBytes, 1, 1024); }

Job job_of(Transfer transfer) {
  Job job{.run = {}, .thread_scratch = transfer.scratch_bytes(), .method = transfer.method()};
  job.run = [transfer = std::move(transfer)](const Run& run) { transfer.run(run.inputs[0], run.outputs[0], run); };
  return job;
}

bool same_codes(const Format& source, const Format& target, int64_t first, int64_t channels) {
  if (source.type != target.type) return false;
  if (!source.per_channel() && !target.per_channel()) channels = 1;
  for (int64_t channel = 0; channel < channels; ++channel) {
    if (source.scale(channel) != target.scale(first + channel)) return false;
    if (source.zero_point(channel) != target.zero_point(first + channel)) return false;
  }
  return true;
}

}  // namespace tidl
