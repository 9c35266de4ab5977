#include "kernels/move.h"

#include <utility>

#if defined(__SSSE3__)
#include <tmmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace tidl::TIDL_FAMILY {
namespace {

template <class T, int kCount>
struct Lanes {
  typedef T Vector __attribute__((vector_size(kCount * sizeof(T))));
};

template <class T>
T read(const std::byte* source) {
  T value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
void write(std::byte* target, T value) {
  __builtin_memcpy(target, &value, sizeof value);
}

// Rows of kBytes to 2 * kBytes take two moves that overlap, so no length needs a loop or a call.
template <int kBytes>
void copy_short(Plane plane) {
  const int64_t tail = plane.columns - kBytes;
  for (int64_t row = 0; row < plane.rows; ++row) {
    const std::byte* source = plane.source + row * plane.source_stride;
    std::byte* target = plane.target + row * plane.target_stride;
    __builtin_memcpy(target, source, kBytes);
    if (tail) __builtin_memcpy(target + tail, source + tail, kBytes);
  }
}

void copy(const Plane& plane) {
  const int64_t bytes = plane.columns;
  if (bytes < 2) return copy_short<1>(plane);
  if (bytes < 4) return copy_short<2>(plane);
  if (bytes < 8) return copy_short<4>(plane);
  if (bytes < 16) return copy_short<8>(plane);
  if (bytes <= 32) return copy_short<16>(plane);
  if (bytes <= 64) return copy_short<32>(plane);
  if (bytes <= 128) return copy_short<64>(plane);
  for (int64_t row = 0; row < plane.rows; ++row) {
    __builtin_memcpy(plane.target + row * plane.target_stride, plane.source + row * plane.source_stride, bytes);
  }
}

// Alternates the lanes of one half of `a` with those of the same half of `b`: one instruction on every CPU.
template <int kHalf, class Vector, int... kLane>
Vector zip(Vector a, Vector b, std::integer_sequence<int, kLane...>) {
  constexpr int kCount = sizeof...(kLane);
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (kHalf * kCount / 2 + kLane / 2 + kLane % 2 * kCount)...);
#else
  return __builtin_shuffle(a, b, Vector{(kHalf * kCount / 2 + kLane / 2 + kLane % 2 * kCount)...});
#endif
}

// Each round of zips rotates the bits of an element's number by one, so log2(kSide) rounds swap row and column.
template <class T, int kSide>
void transpose_square(const std::byte* source, int64_t source_stride, std::byte* target, int64_t target_stride) {
  using Vector = typename Lanes<T, kSide>::Vector;
  constexpr std::make_integer_sequence<int, kSide> kLanes;
  Vector lines[kSide], zipped[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) lines[i] = read<Vector>(source + i * source_stride);
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(kSide); ++round) {
#pragma GCC unroll 16
    for (int i = 0; i < kSide / 2; ++i) {
      zipped[2 * i] = zip<0>(lines[i], lines[i + kSide / 2], kLanes);
      zipped[2 * i + 1] = zip<1>(lines[i], lines[i + kSide / 2], kLanes);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) lines[i] = zipped[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) write(target + i * target_stride, lines[i]);
}

// The last square of a row or column steps back over its neighbour instead of being partial.
template <class T, int kSide>
void transpose_squares(Plane plane) {
  const auto square = [&](int64_t row, int64_t column) {
    if (row > plane.rows - kSide) row = plane.rows - kSide;
    if (column > plane.columns - kSide) column = plane.columns - kSide;
    transpose_square<T, kSide>(plane.source + column * plane.source_stride + row * sizeof(T), plane.source_stride,
                               plane.target + row * plane.target_stride + column * sizeof(T), plane.target_stride);
  };
  // Lines that lie far apart may share a cache set, so each is finished before the next ones are begun.
  if (plane.source_stride > plane.target_stride) {
    for (int64_t column = 0; column < plane.columns; column += kSide) {
      for (int64_t row = 0; row < plane.rows; row += kSide) square(row, column);
    }
  } else {
    for (int64_t row = 0; row < plane.rows; row += kSide) {
      for (int64_t column = 0; column < plane.columns; column += kSide) {
        // Many short lines defeat the CPU's own prefetcher. Each square fetches a share of what the next tile writes.
        const int64_t ahead =
            (row + column / kSide % kSide) * plane.target_stride + (plane.columns + column) * sizeof(T);
        __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(plane.target) + ahead), 1, 2);
        square(row, column);
      }
    }
  }
}

// Compilers turn these two into shuffles, and on Arm into the structured loads and stores.
template <class T, int kColumns>
void interleave(const std::byte* __restrict source, int64_t stride, std::byte* __restrict target, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int column = 0; column < kColumns; ++column) {
      write(target + (row * kColumns + column) * sizeof(T), read<T>(source + column * stride + row * sizeof(T)));
    }
  }
}

template <class T, int kRows>
void deinterleave(const std::byte* __restrict source, std::byte* __restrict target, int64_t stride, int64_t columns) {
#if !defined(__clang__)
#pragma GCC ivdep
#endif
  for (int64_t column = 0; column < columns; ++column) {
    for (int row = 0; row < kRows; ++row) {
      write(target + row * stride + column * sizeof(T), read<T>(source + (column * kRows + row) * sizeof(T)));
    }
  }
}

template <class T, int kFew>
bool transpose_few(const Plane& plane) {
  constexpr int64_t kPacked = kFew * sizeof(T);
  if (plane.columns == kFew && plane.target_stride == kPacked) {
    interleave<T, kFew>(plane.source, plane.source_stride, plane.target, plane.rows);
  } else if (plane.rows == kFew && plane.source_stride == kPacked) {
    deinterleave<T, kFew>(plane.source, plane.target, plane.target_stride, plane.columns);
  } else {
    return false;
  }
  return true;
}

template <class T>
void transpose_elements(const Plane& plane) {
  if (transpose_few<T, 2>(plane) || transpose_few<T, 3>(plane) || transpose_few<T, 4>(plane)) return;
  if constexpr (sizeof(T) < 8) {
    constexpr int kSide = 16 / sizeof(T);
    const int64_t shorter = plane.rows < plane.columns ? plane.rows : plane.columns;
    if (shorter >= kSide) return transpose_squares<T, kSide>(plane);
    if (shorter >= kSide / 2) return transpose_squares<T, kSide / 2>(plane);
  }
  transpose_squares<T, 1>(plane);
}

void transpose(const Plane& plane, int64_t element_bytes) {
  if (element_bytes == 1) return transpose_elements<uint8_t>(plane);
  if (element_bytes == 2) return transpose_elements<uint16_t>(plane);
  if (element_bytes == 4) return transpose_elements<uint32_t>(plane);
  transpose_elements<uint64_t>(plane);
}

using Window = Lanes<uint8_t, kWindowBytes>::Vector;

Window pick(Window source, Window picks) {
#if defined(__SSSE3__)
  return Window(_mm_shuffle_epi8(__m128i(source), __m128i(picks)));
#elif defined(__aarch64__)
  return vqtbl1q_u8(source, picks);
#else
  Window picked{};
  for (int i = 0; i < kWindowBytes; ++i) picked[i] = picks[i] == WindowShare::kNone ? 0 : source[picks[i]];
  return picked;
#endif
}

template <int kRows>
void shuffle_rows(Plane plane, int64_t first, const WindowShare* shares, int64_t count) {
  const std::byte* source = plane.source + first * plane.source_stride;
  std::byte* target = plane.target + first * plane.target_stride;
  for (const WindowShare* share = shares; share < shares + count;) {
    Window windows[kRows] = {};
    const int64_t target_offset = share->target_offset;
    do {
      const auto picks = read<Window>(reinterpret_cast<const std::byte*>(share->picks));
      for (int row = 0; row < kRows; ++row) {
        windows[row] |= pick(read<Window>(source + row * plane.source_stride + share->source_offset), picks);
      }
    } while (!share++->last);
    for (int row = 0; row < kRows; ++row) write(target + row * plane.target_stride + target_offset, windows[row]);
  }
}

void shuffle(const Plane& plane, const WindowShare* shares, int64_t count) {
  int64_t row = 0;
  for (; row + 4 <= plane.rows; row += 4) shuffle_rows<4>(plane, row, shares, count);
  for (; row < plane.rows; ++row) shuffle_rows<1>(plane, row, shares, count);
}

}  // namespace

extern const MoveKernels kMove;
const MoveKernels kMove{copy, transpose, shuffle};

}  // namespace tidl::TIDL_FAMILY
