#include "provider/halves.h"

#include <cstring>

#include "base/graph.h"
#include "runtime/float_environment.h"

#ifdef __x86_64__
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

namespace tidl {
namespace {

// The two functions convert whole vectors, and return how many elements that was.
#ifdef __x86_64__
using Half = _Float16;
constexpr size_t kLanes = 8;

// Every CPU with AVX2 has F16C, for which not every compiler can ask.
bool has_vectors() { return __builtin_cpu_supports("avx2"); }

__attribute__((target("avx,f16c"))) size_t widen_vectors(const uint16_t* halves, size_t count, float* floats) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    _mm256_storeu_ps(floats + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(halves + i))));
  }
  return i;
}

__attribute__((target("avx,f16c"))) size_t narrow_vectors(const float* floats, size_t count, uint16_t* halves) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(halves + i),
                     _mm256_cvtps_ph(_mm256_loadu_ps(floats + i), _MM_FROUND_TO_NEAREST_INT));
  }
  return i;
}
#else
using Half = __fp16;
constexpr size_t kLanes = 4;

bool has_vectors() { return true; }

size_t widen_vectors(const uint16_t* halves, size_t count, float* floats) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    vst1q_f32(floats + i, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(halves + i))));
  return i;
}

size_t narrow_vectors(const float* floats, size_t count, uint16_t* halves) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    vst1_u16(halves + i, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(floats + i))));
  return i;
}
#endif

void widen_halves(const uint16_t* halves, size_t count, float* floats) {
  const StandardFloatEnvironment environment;
  for (size_t i = has_vectors() ? widen_vectors(halves, count, floats) : 0; i < count; ++i) {
    Half half;
    std::memcpy(&half, halves + i, sizeof half);
    floats[i] = static_cast<float>(half);
  }
}

void narrow_to_halves(const float* floats, size_t count, uint16_t* halves) {
  const StandardFloatEnvironment environment;
  for (size_t i = has_vectors() ? narrow_vectors(floats, count, halves) : 0; i < count; ++i) {
    const Half half = static_cast<Half>(floats[i]);
    std::memcpy(halves + i, &half, sizeof half);
  }
}

}  // namespace

const float* HalfCopies::of_input(const void* halves, std::span<const int64_t> shape) {
  float* floats = of_output(nullptr, shape);
  widen_halves(static_cast<const uint16_t*>(halves), element_count(shape), floats);
  return floats;
}

float* HalfCopies::of_output(void* halves, std::span<const int64_t> shape) {
  if (used_ == copies_.size()) copies_.emplace_back();
  Copy& copy = copies_[used_++];
  copy.count = element_count(shape);
  copy.output = halves;
  if (copy.floats.size() < copy.count) copy.floats.resize(copy.count);
  return copy.floats.data();
}

void HalfCopies::write_outputs() const {
  for (const Copy& copy : std::span(copies_).first(used_)) {
    if (copy.output) narrow_to_halves(copy.floats.data(), copy.count, static_cast<uint16_t*>(copy.output));
  }
}

}  // namespace tidl
