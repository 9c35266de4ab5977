// Cuts a product into register tiles.
#pragma once

#include "kernels/avx2/conv.h"
#include "kernels/avx2/sink.h"

namespace tidl::avx2 {

inline __m256i broadcast_step(const std::byte* source) {
  int32_t bits;
  __builtin_memcpy(&bits, source, sizeof bits);
  return _mm256_set1_epi32(bits);
}

constexpr int kStepBytes = 4 * kPanel;

// Runs Kernel::run<rows, vectors> over rows [row, end) of one panel, with ever smaller tiles for what is left over.
template <class Kernel, int kRows, int kVectors, class... Arguments>
[[gnu::noinline]] void tile_rows(int64_t row, int64_t end, int64_t column, int count, int64_t columns,
                                 const Arguments&... arguments) {
  if (count == kPanel) {
    for (; row + kRows <= end; row += kRows) {
      Kernel::template run<kRows, kVectors>({row, kRows, column, kPanel, columns}, arguments...);
    }
  } else {
    for (; row + kRows <= end; row += kRows) {
      Kernel::template run<kRows, kVectors>({row, kRows, column, count, columns}, arguments...);
    }
  }
  if constexpr (kRows > 1) {
    if (row < end) tile_rows<Kernel, kRows / 2, kVectors>(row, end, column, count, columns, arguments...);
  }
}

template <class Kernel, int kRows, class... Arguments>
void tile_block(int64_t rows, int64_t columns, const Arguments&... arguments) {
  for_each_panel(columns, [&](int64_t column, int count) {
    if (count > kLanes) {
      tile_rows<Kernel, kRows, 2>(0, rows, column, count, columns, arguments...);
    } else {
      tile_rows<Kernel, kRows, 1>(0, rows, column, count, columns, arguments...);
    }
  });
}

}  // namespace tidl::avx2
