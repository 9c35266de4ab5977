// The kernels of Codec. The loops are written once, for a direction that is Load or Store.
#pragma once

#include "kernels/math.h"
#include "kernels/move.h"
#include "kernels/portable/transcendental.h"

namespace tidl::TIDL_FAMILY {

extern const MoveKernels kMove;

// A place in a Cycle that moves on by one Quad at a time.
class CyclePosition {
 public:
  TIDL_INLINE explicit CyclePosition(int64_t period)
      : period_(period), advance_(period > kQuadLanes ? kQuadLanes : kQuadLanes % static_cast<uint32_t>(period)) {}
  TIDL_INLINE int64_t offset() const { return offset_; }
  TIDL_INLINE void advance() {
    offset_ += advance_;
    if (offset_ >= period_) offset_ -= period_;
  }

 private:
  int64_t period_;
  int64_t advance_;
  int64_t offset_ = 0;
};

template <class Element>
struct Load {
  using Stored = const Element;
  using Value = float;
  using Plain = Element;
  static constexpr bool kStores = false;

  TIDL_INLINE void convert(Stored* stored, Value* values, F32 scale, F32 zero_point) const {
    if constexpr (sizeof(Element) == sizeof(float)) {
      store(values, load(stored));
    } else {
      store(values, (to_float(load(stored)) - zero_point) * scale);
    }
  }
  TIDL_INLINE void convert_quad(Stored* stored, Value* values, const Quad& scale, const Quad& zero_point) const {
    for (int i = 0; i < 4; ++i) convert(stored + i * kLanes, values + i * kLanes, scale.parts[i], zero_point.parts[i]);
  }
};

template <class Element, bool kClamps>
struct Store {
  using Stored = Element;
  using Value = const float;
  using Plain = Element;
  static constexpr bool kStores = true;

  F32 low = {}, high = {};

  TIDL_INLINE F32 bounded(F32 value) const { return kClamps ? min(high, max(low, value)) : value; }
  TIDL_INLINE void convert(Stored* stored, Value* values, F32 scale, F32 zero_point) const {
    const F32 value = bounded(load(values));
    if constexpr (sizeof(Element) == sizeof(float)) {
      store(stored, value != value ? splat(kNan) : value);  // CPUs disagree on the sign and payload of a NaN.
    } else {
      store_rounded(stored, fma(value, scale, zero_point));
    }
  }
  TIDL_INLINE void convert_quad(Stored* stored, Value* values, const Quad& scale, const Quad& zero_point) const {
    if constexpr (sizeof(Element) == sizeof(float)) {
      for (int i = 0; i < 4; ++i) convert(stored + i * kLanes, values + i * kLanes, F32{}, F32{});
    } else {
      const Quad quad = each([this](F32 value) { return bounded(value); }, load_quad(values));
      store_rounded(stored, fma(quad, scale, zero_point).parts);
    }
  }
};

template <class Direction>
struct BlockConverter {
  using Stored = typename Direction::Stored;
  using Value = typename Direction::Value;

  static void convert(const Direction direction, Stored* stored, Value* values, const CodecBlock& block) {
    // Rows of whole Quads are quicker row by row, unless one Quad of parameters serves the whole run.
    const bool cycles =
        block.period == block.channels && (block.period <= kQuadLanes || block.period % kQuadLanes != 0);
    const bool dense = block.pitch == block.channels && (block.period == 1 || cycles);
    if ((dense || block.rows == 1) && block.rows * block.channels >= kLanes) {
      convert_run(direction, stored, values, block.rows * block.channels, block.scales, block.zero_points,
                  block.period);
    } else if (block.channels >= kLanes) {
      convert_rows(direction, stored, values, block);
    } else if (block.rows >= kLanes && (block.period == 1 || block.period == block.channels)) {
      convert_packed(direction, stored, values, block);
    } else {
      convert_columns(direction, stored, values, block);
    }
  }

  // At least one vector of neighbouring elements. The last vector overlaps the one before it.
  static void convert_run(const Direction direction, Stored* stored, Value* values, int64_t count, const float* scales,
                          const float* zero_points, int64_t period) {
    int64_t i = 0;
    if (period <= kQuadLanes && (period & (period - 1)) == 0) {
      const Quad scale = load_quad(scales), zero_point = load_quad(zero_points);
      for (; i + kQuadLanes <= count; i += kQuadLanes)
        direction.convert_quad(stored + i, values + i, scale, zero_point);
    } else {
      CyclePosition position(period);
      for (; i + kQuadLanes <= count; i += kQuadLanes, position.advance()) {
        const int64_t at = position.offset();
        direction.convert_quad(stored + i, values + i, load_quad(scales + at), load_quad(zero_points + at));
      }
    }
    for (; i < count; i += kLanes) {
      const int64_t first = i + kLanes <= count ? i : count - kLanes;
      const int64_t at = static_cast<uint32_t>(first) % static_cast<uint32_t>(period);
      direction.convert(stored + first, values + first, load(scales + at), load(zero_points + at));
    }
  }

  // Rows that are apart or partial. A group of channels keeps its parameters in registers for a few rows.
  static void convert_rows(const Direction direction, Stored* stored, Value* values, const CodecBlock& block) {
    constexpr int64_t kBatch = 32;
    const auto [rows, channels, pitch, scales, zero_points, period, bounds] = block;
    for (int64_t top = 0; top < rows; top += kBatch) {
      const int64_t bottom = top + kBatch < rows ? top + kBatch : rows;
      for (int64_t c = 0; c < channels;) {
        const bool quad = channels >= kQuadLanes && channels - c > 2 * kLanes;
        const int64_t width = quad ? kQuadLanes : kLanes;
        if (c + width > channels) c = channels - width;
        const int64_t at = period == 1 ? 0 : c;
        if (quad) {
          const Quad scale = load_quad(scales + at), zero_point = load_quad(zero_points + at);
          for (int64_t row = top; row < bottom; ++row) {
            direction.convert_quad(stored + row * pitch + c, values + row * channels + c, scale, zero_point);
          }
        } else {
          const F32 scale = load(scales + at), zero_point = load(zero_points + at);
#pragma GCC unroll 2
          for (int64_t row = top; row < bottom; ++row) {
            direction.convert(stored + row * pitch + c, values + row * channels + c, scale, zero_point);
          }
        }
        c += width;
      }
    }
  }

  // Whole rows that are narrower than a vector and apart. A batch of them is one run on its way through a buffer.
  static void convert_packed(const Direction direction, Stored* stored, Value* values, const CodecBlock& block) {
    constexpr int64_t kBatch = 128, kBytes = sizeof(Stored);
    const auto [rows, channels, pitch, scales, zero_points, period, bounds] = block;
    typename Direction::Plain codes[kBatch * kLanes];
    auto* const packed = reinterpret_cast<std::byte*>(codes);
    const int64_t batch = rows < kBatch ? rows : kBatch, width = channels * kBytes;
    for (int64_t top = 0; top < rows; top += batch) {
      if (top + batch > rows) top = rows - batch;
      if constexpr (!Direction::kStores) {
        kMove.copy(
            {reinterpret_cast<const std::byte*>(stored + top * pitch), pitch * kBytes, packed, width, batch, width});
      }
      convert_run(direction, codes, values + top * channels, batch * channels, scales, zero_points, period);
      if constexpr (Direction::kStores) {
        kMove.copy({packed, width, reinterpret_cast<std::byte*>(stored + top * pitch), pitch * kBytes, batch, width});
      }
    }
  }

  // Other rows narrower than a vector: each vector holds one channel of several rows.
  static void convert_columns(const Direction direction, Stored* stored, Value* values, const CodecBlock& block) {
    constexpr int64_t kBatch = 64;
    const auto [rows, channels, pitch, scales, zero_points, period, bounds] = block;
    typename Direction::Plain codes[kBatch] = {};
    float floats[kBatch] = {};
    for (int64_t top = 0; top < rows; top += kBatch) {
      const int64_t count = top + kBatch < rows ? kBatch : rows - top;
      for (int64_t c = 0; c < channels; ++c) {
        const auto copy = [&](bool stored_side) {
          for (int64_t i = 0; i < count; ++i) {
            Stored& code = stored[(top + i) * pitch + c];
            Value& value = values[(top + i) * channels + c];
            if constexpr (Direction::kStores) {
              stored_side ? void(code = codes[i]) : void(floats[i] = value);
            } else {
              stored_side ? void(codes[i] = code) : void(value = floats[i]);
            }
          }
        };
        const F32 scale = splat(scales[period == 1 ? 0 : c]), zero_point = splat(zero_points[period == 1 ? 0 : c]);
        copy(!Direction::kStores);
        for (int64_t i = 0; i < count; i += kLanes) direction.convert(codes + i, floats + i, scale, zero_point);
        copy(Direction::kStores);
      }
    }
  }
};

template <class Element>
void load_block(const std::byte* first, const CodecBlock& block, float* values) {
  BlockConverter<Load<Element>>::convert({}, reinterpret_cast<const Element*>(first), values, block);
}

template <class Element, bool kClamps>
void store_block(const float* values, const CodecBlock& block, std::byte* first) {
  BlockConverter<Store<Element, kClamps>>::convert({splat(block.bounds.low), splat(block.bounds.high)},
                                                   reinterpret_cast<Element*>(first), values, block);
}

template <class Element>
constexpr CodecKernels kCodecKernels = {load_block<Element>, store_block<Element, false>, store_block<Element, true>};
template <>
inline constexpr CodecKernels kCodecKernels<float> = {load_block<float>, store_block<float, false>, nullptr};

}  // namespace tidl::TIDL_FAMILY
