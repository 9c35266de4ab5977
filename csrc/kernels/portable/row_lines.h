// Folds and element-wise steps along lines. Part of row.cc.
#pragma once

#include "kernels/portable/row_exponential.h"
#include "kernels/row.h"
#include "vec.h"

namespace tidl::TIDL_FAMILY::lines {

// The order of a fold is fixed, so along one line it cannot use more lanes than there are partial results.
constexpr int kFoldLanes = kLanes < kPartials ? kLanes : kPartials;
using FoldVector = float __attribute__((vector_size(4 * kFoldLanes)));

template <Fold kFold>
constexpr float kIdentity = kFold == Fold::max       ? -__builtin_inff()
                            : kFold == Fold::min     ? __builtin_inff()
                            : kFold == Fold::product ? 1.0f
                                                     : 0.0f;

// NaN wins a maximum or a minimum.
template <Fold kFold, class T>
[[gnu::always_inline]] inline T combine(T result, T value) {
  if constexpr (kFold == Fold::max) return ((value > result) | (value != value)) ? value : result;
  if constexpr (kFold == Fold::min) return ((value < result) | (value != value)) ? value : result;
  return kFold == Fold::product ? result * value : result + value;
}

template <Fold kFold, class T>
[[gnu::always_inline]] inline T take(T result, T value) {
  return combine<kFold>(result, kFold == Fold::sum_of_squares ? value * value : value);
}

template <Fold kFold>
inline float fold_span(const float* values, int64_t length) {
  float result = kIdentity<kFold>;
  if (length <= kPartials) {
    for (int64_t i = 0; i < length; ++i) result = take<kFold>(result, values[i]);
    return result;
  }
  FoldVector vectors[kPartials / kFoldLanes];
  for (FoldVector& vector : vectors) vector = FoldVector{} + kIdentity<kFold>;
  int64_t i = 0;
  for (; i + kPartials <= length; i += kPartials) {
    for (int v = 0; v < kPartials / kFoldLanes; ++v) {
      FoldVector next;
      __builtin_memcpy(&next, values + i + v * kFoldLanes, sizeof next);
      vectors[v] = take<kFold>(vectors[v], next);
    }
  }
  float partials[kPartials];
  __builtin_memcpy(partials, vectors, sizeof partials);
  for (int p = 0; p < kPartials; ++p) {
    result = combine<kFold>(result, i + p < length ? take<kFold>(partials[p], values[i + p]) : partials[p]);
  }
  return result;
}

template <Fold kFold>
inline F32 fold_spans(const float* values, int64_t pitch, int64_t length) {
  F32 partials[kPartials], result = splat(kIdentity<kFold>);
  for (F32& partial : partials) partial = result;
  int64_t i = 0;
  for (; i + kPartials <= length; i += kPartials) {
    for (int p = 0; p < kPartials; ++p) partials[p] = take<kFold>(partials[p], load(values + (i + p) * pitch));
  }
  for (int p = 0; p < kPartials && p < length; ++p) {
    const F32 partial = i + p < length ? take<kFold>(partials[p], load(values + (i + p) * pitch)) : partials[p];
    result = combine<kFold>(result, partial);
  }
  return result;
}

template <Fold kFold>
void fold_lines(const LineBlock& block, float* results) {
  const auto [values, count, length, side_by_side] = block;
  const auto span_at = [length = length](int64_t i) { return length - i < kFoldSpan ? length - i : kFoldSpan; };
  if (side_by_side) {
    for (int64_t line = 0; line < count; line += kLanes) {
      F32 result = splat(kIdentity<kFold>);
      for (int64_t i = 0; i < length; i += kFoldSpan) {
        result = combine<kFold>(result, fold_spans<kFold>(values + i * count + line, count, span_at(i)));
      }
      store(results + line, result);
    }
    return;
  }
  for (int64_t line = 0; line < count; ++line) {
    float result = kIdentity<kFold>;
    for (int64_t i = 0; i < length; i += kFoldSpan) {
      result = combine<kFold>(result, fold_span<kFold>(values + line * length + i, span_at(i)));
    }
    results[line] = result;
  }
}

inline void fold(Fold fold, const LineBlock& block, float* results) {
  switch (fold) {
    case Fold::sum:
      return fold_lines<Fold::sum>(block, results);
    case Fold::sum_of_squares:
      return fold_lines<Fold::sum_of_squares>(block, results);
    case Fold::max:
      return fold_lines<Fold::max>(block, results);
    case Fold::min:
      return fold_lines<Fold::min>(block, results);
    case Fold::product:
      return fold_lines<Fold::product>(block, results);
  }
}

inline void shift_and_scale(const LineBlock& block, const float* __restrict shifts, const float* __restrict factors) {
  const int64_t count = block.count, length = block.length;
  float* __restrict values = block.values;
  if (block.side_by_side) {
    for (int64_t i = 0; i < length; ++i, values += count) {
      for (int64_t line = 0; line < count; ++line) {
        values[line] = (values[line] - (shifts ? shifts[line] : 0.0f)) * (factors ? factors[line] : 1.0f);
      }
    }
    return;
  }
  for (int64_t line = 0; line < count; ++line, values += length) {
    const float shift = shifts ? shifts[line] : 0.0f, factor = factors ? factors[line] : 1.0f;
    for (int64_t i = 0; i < length; ++i) values[i] = (values[i] - shift) * factor;
  }
}

inline void decay(float* values, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) store(values + i, exp_of_nonpositive(load(values + i)));
}

inline void invert(float* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) values[i] = 1 / values[i];
}

// Eight rows are added in `Partial`, the narrowest type that holds their sum, before they are widened.
template <class Code, class Partial>
void add_columns(const Code* __restrict codes, int64_t pitch, int64_t rows, int64_t columns, int32_t* __restrict sums) {
  constexpr int kRows = 8;
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows, codes += kRows * pitch) {
    for (int64_t column = 0; column < columns; ++column) {
      Partial partial = 0;
      for (int r = 0; r < kRows; ++r) partial += codes[r * pitch + column];
      sums[column] += partial;
    }
  }
  for (; row < rows; ++row, codes += pitch) {
    for (int64_t column = 0; column < columns; ++column) sums[column] += codes[column];
  }
}

}  // namespace tidl::TIDL_FAMILY::lines
