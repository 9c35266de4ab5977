// scalar/tile_ops.h for AVX2, and the multiplications that x86/ needs.
#pragma once

#include "kernels/x86/ymm.h"

namespace tidl::avx2 {

// Tiles two panels wide and half as high need fewer instructions, which counts most where another thread shares the
// core.
constexpr int kTileVectors = 4;

// sums += the products of neighbouring 16-bit lanes. Given intrinsics, GCC reorders the additions and spills, copies
// the sums between registers, and loads an operand anew for each use. Full tiles lose a tenth of their speed to that.
[[gnu::always_inline]] inline void add_pairs(I32& sums, I32 a, I32 b) {
  I32 products;
  asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sums), "=x"(products) : "x"(a), "x"(b));
}
[[gnu::always_inline]] inline void add_pairs(I32& sums, I32 a, const int32_t* b) {
  I32 products;
  asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sums), "=x"(products) : "x"(a), "m"(in_memory(b)));
}
// The same, starting from `earlier`.
[[gnu::always_inline]] inline void continue_pairs(I32& sums, I32 earlier, I32 a, const int32_t* b) {
  I32 products;
  asm volatile("vpmaddwd %4, %3, %1; vpaddd %1, %2, %0"
               : "=x"(sums), "=&x"(products)
               : "x"(earlier), "x"(a), "m"(in_memory(b)));
}

}  // namespace tidl::avx2
