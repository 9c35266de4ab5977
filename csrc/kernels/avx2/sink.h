// The end of every AVX2 convolution kernel: from a tile of sums in registers to floats or codes in memory.
#pragma once

#include "kernels/conv.h"
#include "vec.h"

#define TIDL_UNROLL _Pragma("GCC unroll 16")

namespace tidl::avx2 {

inline __m256i load_bits(const void* source) { return _mm256_loadu_si256(static_cast<const __m256i_u*>(source)); }
inline void store_bits(void* target, __m256i bits) { _mm256_storeu_si256(static_cast<__m256i_u*>(target), bits); }
inline __m256i load_twice(const void* source) {
  return _mm256_broadcastsi128_si256(_mm_loadu_si128(static_cast<const __m128i_u*>(source)));
}

// Pins a value to a register here and now. Without it GCC reorders chains of additions, and spills.
[[gnu::always_inline]] inline void settle(__m256i& value) { asm volatile("" : "+x"(value)); }

// sums += the products of neighbouring 16-bit lanes
[[gnu::always_inline]] inline void add_pairs(__m256i& sums, __m256i a, __m256i b) {
  sums = _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
  settle(sums);
}

[[gnu::always_inline]] inline void store_codes(uint8_t* target, __m128i codes, int count) {
  if (count == kPanel) return _mm_storeu_si128(reinterpret_cast<__m128i_u*>(target), codes);
  if (count & 8) {
    _mm_storeu_si64(target, codes);
    codes = _mm_unpackhi_epi64(codes, codes);
  }
  if (count & 4) {
    _mm_storeu_si32(target + (count & 8), codes);
    codes = _mm_srli_epi64(codes, 32);
  }
  if (count & 2) {
    _mm_storeu_si16(target + (count & 12), codes);
    codes = _mm_srli_epi64(codes, 16);
  }
  if (count & 1) target[count - 1] = static_cast<uint8_t>(_mm_cvtsi128_si32(codes));
}

template <int kRows, int kVectors>
struct Tile {
  __m256i sums[kRows][kVectors];
};

// A Sink narrowed to one panel, which takes tiles from the top down. It copies what it needs: to the compiler, every
// store of a code might change the Sink, and reading it again for each tile would cost as much as a shallow product.
template <int kVectors>
class PanelSink {
 public:
  [[gnu::always_inline]] PanelSink(const Sink& sink, int64_t row, int64_t column, int count, int64_t block_columns)
      : count_(count),
        clamps_(sink.clamps),
        floats_(sink.values),
        pitch_(floats_ ? 4 * block_columns : sink.codes_pitch),
        target_((floats_ ? reinterpret_cast<uint8_t*>(sink.values + column) : sink.codes + column) + row * pitch_),
        residual_pitch_(sink.residual_pitch),
        residual_(sink.residual ? sink.residual + row * residual_pitch_ + column : nullptr),
        offset_highs_(sink.offset_highs ? sink.offset_highs + column : nullptr) {
    TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
      const int64_t first = column + v * kLanes;
      offsets_[v] = load_bits(sink.offsets + first);
      scales_[v] = load(sink.scales + first);
      biases_[v] = load(sink.biases + first);
      highs_[v] = clamps_ ? load(sink.highs + first) : F32{};
      residual_scales_[v] = residual_ ? load(sink.residual_scales + first) : F32{};
    }
    lows_ = clamps_ ? _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(sink.lows + column)) : __m128i{};
  }

  bool wide() const { return offset_highs_; }

  template <int kRows>
  [[gnu::always_inline]] Tile<kRows, kVectors> start() const {
    Tile<kRows, kVectors> tile;
    TIDL_UNROLL for (int i = 0; i < kRows * kVectors; ++i) tile.sums[i / kVectors][i % kVectors] =
        offsets_[i % kVectors];
    return tile;
  }

  // Stores the tile's first `rows` rows.
  template <int kRows>
  [[gnu::always_inline]] void take(const Tile<kRows, kVectors>& tile, int rows = kRows) {
    write<kRows>(rows, [&](int r, int v) { return to_float(I32(tile.sums[r][v])); });
  }

  // For a wide() sink. `high(r, v)` is what was carried out of a sum, in units of 65536.
  template <int kRows, class High>
  [[gnu::always_inline]] void take_wide(const Tile<kRows, kVectors>& tile, int rows, const High& high) {
    write<kRows>(rows, [&](int r, int v) {
      const I32 sum = I32(tile.sums[r][v]);
      const I32 upper = (sum >> 16) + high(r, v) + load(offset_highs_ + v * kLanes);
      return fma(to_float(upper), splat(65536.0f), to_float(sum & 0xffff));
    });
  }

 private:
  template <int kRows, class Total>
  [[gnu::always_inline]] void write(int rows, const Total& total) {
    F32 values[kRows][kVectors];
    TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) values[r][v] = fma(total(r, v), scales_[v], biases_[v]);
    }
    if (floats_) {
      TIDL_UNROLL for (int r = 0; r < kRows && r < rows; ++r, target_ += pitch_) {
        TIDL_UNROLL for (int v = 0; v < kVectors; ++v)
            store(reinterpret_cast<float*>(target_) + v * kLanes, values[r][v]);
      }
      return;
    }
    if (residual_) {
      TIDL_UNROLL for (int r = 0; r < kRows && r < rows; ++r, residual_ += residual_pitch_) {
        TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
          values[r][v] = fma(to_float(load(residual_ + v * kLanes)), residual_scales_[v], values[r][v]);
        }
      }
    }
    __m128i codes[kRows + 1];
    if (__builtin_expect(clamps_, false)) {
      pack<kRows>(codes, [&](int r, int v) { return min(values[r][v], highs_[v]); });
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) codes[r] = _mm_max_epu8(codes[r], lows_);
    } else {
      pack<kRows>(codes, [&](int r, int v) { return values[r][v]; });
    }
    if (kVectors == 2 && count_ == kPanel) {
      TIDL_UNROLL for (int r = 0; r < kRows && r < rows; ++r, target_ += pitch_) store_codes(target_, codes[r], kPanel);
    } else if (kVectors == 1 && count_ == kLanes) {
      TIDL_UNROLL for (int r = 0; r < kRows && r < rows; ++r, target_ += pitch_) store_codes(target_, codes[r], kLanes);
    } else {
      TIDL_UNROLL for (int r = 0; r < kRows && r < rows; ++r, target_ += pitch_) store_codes(target_, codes[r], count_);
    }
  }

  // A value too far below zero converts to the lowest integer, which packing then saturates like any other.
  template <int kRows, class Value>
  [[gnu::always_inline]] static void pack(__m128i* codes, const Value& value) {
    const auto shorts = [&](int r) {
      return _mm256_packs_epi32(__m256i(to_int(value(r, 0))), __m256i(to_int(value(r, kVectors - 1))));
    };
    TIDL_UNROLL for (int r = 0; r < kRows; r += 2) {
      const __m256i both = _mm256_packus_epi16(shorts(r), shorts(r + 1 < kRows ? r + 1 : r));
      const __m128i low = _mm256_castsi256_si128(both), high = _mm256_extracti128_si256(both, 1);
      codes[r] = _mm_unpacklo_epi32(low, high);
      codes[r + 1] = _mm_unpackhi_epi32(low, high);
    }
  }

  const int count_;
  const bool clamps_, floats_;
  const int64_t pitch_;  // In bytes.
  uint8_t* target_;
  const int64_t residual_pitch_;
  const uint8_t* residual_;
  const int32_t* const offset_highs_;
  __m256i offsets_[kVectors];
  F32 scales_[kVectors], biases_[kVectors], highs_[kVectors], residual_scales_[kVectors];
  __m128i lows_;
};

}  // namespace tidl::avx2
