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

// A tile's place in its block. Rows from `rows` on, and columns from `count` on, are computed but not stored.
struct Place {
  int64_t row;
  int rows;
  int64_t column;
  int count;
  int64_t block_columns;
};

template <int kRows, int kVectors>
struct Tile {
  __m256i sums[kRows][kVectors];

  [[gnu::always_inline]] void start(const int32_t* offsets) {
    TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
      const __m256i offset = load_bits(offsets + v * kLanes);
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = offset;
    }
  }

  // `high(r, v)` gives what lies above the sums, in units of 65536. It is asked only if the sink has offset_highs.
  template <class High>
  [[gnu::always_inline]] void emit(const Sink& sink, const Place& place, const High& high) const {
    F32 values[kRows][kVectors];
    if (sink.offset_highs) {
      scale(sink, place, values, [&](int r, int v) {
        const I32 sum = I32(sums[r][v]);
        const I32 upper = (sum >> 16) + high(r, v) + load(sink.offset_highs + place.column + v * kLanes);
        return fma(to_float(upper), splat(65536.0f), to_float(sum & 0xffff));
      });
      write(sink, place, values);
    } else {
      emit_narrow(sink, place);
    }
  }

  [[gnu::always_inline]] void emit_narrow(const Sink& sink, const Place& place) const {
    F32 values[kRows][kVectors];
    scale(sink, place, values, [&](int r, int v) { return to_float(I32(sums[r][v])); });
    write(sink, place, values);
  }

 private:
  using Values = F32[kRows][kVectors];

  template <class Total>
  [[gnu::always_inline]] static void scale(const Sink& sink, const Place& place, Values& values, const Total& total) {
    TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
      const F32 factor = load(sink.scales + place.column + v * kLanes);
      const F32 bias = load(sink.biases + place.column + v * kLanes);
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) values[r][v] = fma(total(r, v), factor, bias);
    }
  }

  [[gnu::always_inline]] static void write(const Sink& sink, const Place& place, Values& values) {
    if (!sink.values) return write_codes(sink, place, values);
    float* target = sink.values + place.row * place.block_columns + place.column;
    TIDL_UNROLL for (int r = 0; r < kRows; ++r, target += place.block_columns) {
      if (r >= place.rows) break;
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) store(target + v * kLanes, values[r][v]);
    }
  }

  [[gnu::always_inline]] static void write_codes(const Sink& sink, const Place& place, Values& values) {
    if (sink.residual) {
      const uint8_t* residual = sink.residual + place.row * sink.residual_pitch + place.column;
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
        TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
          const F32 factor = load(sink.residual_scales + place.column + v * kLanes);
          values[r][v] = fma(to_float(load(residual + v * kLanes)), factor, values[r][v]);
        }
        if (r + 1 < place.rows) residual += sink.residual_pitch;
      }
    }
    // A value too far below zero converts to the lowest integer, which packing then saturates.
    __m256i shorts[kRows];
    TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
      __m256i whole[kVectors];
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
        whole[v] = __m256i(to_int(min(values[r][v], load(sink.highs + place.column + v * kLanes))));
      }
      shorts[r] = _mm256_packs_epi32(whole[0], whole[kVectors - 1]);
    }
    const __m256i lows = load_twice(sink.lows + place.column), order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    const int64_t pitch = sink.codes_pitch;
    uint8_t* target = sink.codes + place.row * pitch + place.column;
    TIDL_UNROLL for (int r = 0; r < kRows; r += 2) {
      const __m256i packed = _mm256_packus_epi16(shorts[r], shorts[r + 1 < kRows ? r + 1 : r]);
      const __m256i codes = _mm256_max_epu8(_mm256_permutevar8x32_epi32(packed, order), lows);
      if (r < place.rows) store_codes(target + r * pitch, _mm256_castsi256_si128(codes), place.count);
      if (r + 1 < place.rows) store_codes(target + (r + 1) * pitch, _mm256_extracti128_si256(codes, 1), place.count);
    }
  }
};

}  // namespace tidl::avx2
