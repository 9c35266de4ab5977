#pragma once

#include <cfenv>
#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

// A user's CXXFLAGS reach the build. Clang defines only the first two of these.
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    defined(__NO_SIGNED_ZEROS__)
#error "tidl-ep's results depend on exact float arithmetic; remove -ffast-math, -Ofast and the like from CXXFLAGS"
#endif

namespace tidl {

// Rounds to nearest, keeps subnormal numbers and traps nothing on this thread for as long as it lives. Hosts change
// these settings (ONNX Runtime's `session.set_denormal_as_zero` does), and our results must not change with them.
class StandardFloatEnvironment {
 public:
  StandardFloatEnvironment(const StandardFloatEnvironment&) = delete;
  StandardFloatEnvironment& operator=(const StandardFloatEnvironment&) = delete;

#if defined(__x86_64__)  // The portable way would also save the x87 unit's state, which is slow and of no concern.
  StandardFloatEnvironment() : saved_(_mm_getcsr()) { _mm_setcsr(_MM_MASK_MASK); }
  ~StandardFloatEnvironment() { _mm_setcsr(saved_); }

 private:
  uint32_t saved_;
#else
  StandardFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace tidl
