#include "kernels/math.h"

#include "kernels/portable/codes.h"
#include "kernels/portable/transcendental.h"

namespace tidl::TIDL_FAMILY {
namespace {

static_assert(kQuadLanes <= kWrap);

// Readers of a step's arguments: `next` gives a Quad and moves on; `rest` gives lanes of the last, incomplete one.
struct ArrayReader {
  const float* data;
  TIDL_INLINE explicit ArrayReader(const Cycle& cycle) : data(cycle.data) {}
  TIDL_INLINE Quad next() { return load_quad((data += kQuadLanes) - kQuadLanes); }
  TIDL_INLINE F32 rest(int64_t first, int count) const { return load_first(data + first, count); }
};

struct ScalarReader {
  F32 value;
  TIDL_INLINE explicit ScalarReader(const Cycle& cycle) : value(splat(*cycle.data)) {}
  TIDL_INLINE Quad next() const { return value; }
  TIDL_INLINE F32 rest(int64_t, int) const { return value; }
};

struct CycleReader {
  const float* data;
  CyclePosition position;
  TIDL_INLINE explicit CycleReader(const Cycle& cycle) : data(cycle.data), position(cycle.period) {}
  TIDL_INLINE Quad next() {
    const Quad quad = load_quad(data + position.offset());
    position.advance();
    return quad;
  }
  TIDL_INLINE F32 rest(int64_t first, int count) const { return load_first(data + position.offset() + first, count); }
};

// Steps that take Quads get them. The others are short or rare, and go part by part.
template <class Step, class... Readers>
[[gnu::flatten]] void sweep(int64_t count, float* target, Readers... readers) {
  for (; count >= kQuadLanes; count -= kQuadLanes, target += kQuadLanes) {
    if constexpr (requires { Step{}(readers.next()...); }) {
      store(target, Step{}(readers.next()...));
    } else {
      store(target, each(Step{}, readers.next()...));
    }
  }
#pragma GCC unroll 1
  for (int64_t i = 0; i < count; i += kLanes) {
    const int lanes = count - i < kLanes ? static_cast<int>(count - i) : kLanes;
    const F32 result = Step{}(readers.rest(i, lanes)...);
    lanes == kLanes ? store(target + i, result) : store_first(target + i, result, lanes);
  }
}

// `kHot` steps get loops of their own for an array followed by scalars, or by values for each channel.
template <class Step, bool kHot, int... kLater>
void run_step(const Cycle* arguments, int64_t count, float* target) {
  if constexpr (kHot) {
    if (arguments[0].period == kNoPeriod) {
      const ArrayReader first(arguments[0]);
      if (((arguments[kLater].period == 1) && ...)) {
        return sweep<Step>(count, target, first, ScalarReader(arguments[kLater])...);
      }
      return sweep<Step>(count, target, first, CycleReader(arguments[kLater])...);
    }
  }
  sweep<Step>(count, target, CycleReader(arguments[0]), CycleReader(arguments[kLater])...);
}

template <class Step>
constexpr StepKernel unary(const char* name, Step) {
  return {name, 1, run_step<Step, false>};
}
template <bool kHot = true, class Step>
constexpr StepKernel binary(const char* name, Step) {
  return {name, 2, run_step<Step, kHot, 1>};
}
template <class Step>
constexpr StepKernel ternary(const char* name, Step) {
  return {name, 3, run_step<Step, true, 1, 2>};
}

constexpr StepKernel kSteps[] = {
    binary("add", [](F32 a, F32 b) { return a + b; }),
    binary("sub", [](F32 a, F32 b) { return a - b; }),
    binary("mul", [](F32 a, F32 b) { return a * b; }),
    binary("div", [](F32 a, F32 b) { return a / b; }),
    binary("min", [](F32 a, F32 b) { return a != a ? a : min(a, b); }),
    binary("max", [](F32 a, F32 b) { return a != a ? a : max(a, b); }),
    binary("prelu", [](F32 x, F32 slope) { return x < 0.0f ? x * slope : x; }),
    binary<false>("pow", [](F32 a, F32 b) { return pow(a, b); }),
    binary<false>("less", [](F32 a, F32 b) { return a < b ? splat(1.0f) : splat(0.0f); }),
    binary<false>("equal", [](F32 a, F32 b) { return a == b ? splat(1.0f) : splat(0.0f); }),
    ternary("fma", [](F32 a, F32 b, F32 c) { return fma(a, b, c); }),
    ternary("clamp", [](F32 x, F32 low, F32 high) { return min(high, max(low, x)); }),
    ternary("select", [](F32 condition, F32 a, F32 b) { return condition != 0.0f ? a : b; }),
    unary("neg", [](F32 x) { return -x; }),
    unary("abs", [](F32 x) { return abs(x); }),
    unary("sqrt", [](F32 x) { return sqrt(x); }),
    unary("floor", [](F32 x) { return floor(x); }),
    unary("round", [](F32 x) { return round_to_even(x); }),
    unary("log", [](F32 x) { return log(x); }),
    unary("log1p", [](F32 x) { return log1p(x); }),
    unary("sin", [](F32 x) { return sin(x); }),
    unary("cos", [](F32 x) { return cos(x); }),
    unary("atan", [](F32 x) { return atan(x); }),
    unary("exp", [](const auto& x) { return exp(x); }),
    unary("expm1", [](const auto& x) { return expm1(x); }),
    unary("sigmoid", [](const auto& x) { return sigmoid(x); }),
    unary("tanh", [](const auto& x) { return tanh(x); }),
    unary("erf", [](const auto& x) { return erf(x); }),
    unary("silu", [](const auto& x) { return silu(x); }),
    unary("gelu", [](const auto& x) { return gelu(x); }),
    unary("hardswish",
          [](const auto& x) {
            const auto bounded = at_least(x, -3.0f);
            return bounded * at_most((bounded + splat(3.0f)) * splat(1.0f / 6), 1.0f);
          }),
};

// Copies at least one vector; the last overlaps the one before it.
TIDL_INLINE void copy_floats(const float* source, int64_t count, float* target) {
  for (int64_t i = 0; i + kLanes < count; i += kLanes) store(target + i, load(source + i));
  store(target + count - kLanes, load(source + count - kLanes));
}

void repeat(const float* source, int64_t period, int64_t count, float* target) {
  int64_t done = 0;
  for (; period < kLanes && done < count && done < kLanes; done += period) {
    for (int64_t i = 0; i < period && done + i < count; ++i) target[done + i] = source[i];
  }
  if (done) source = target, period = done;
  if (source == target) done = period;
  for (; done < count; done += period) {
    const int64_t length = count - done < period ? count - done : period;
    length < kLanes ? store_first(target + done, load(source), static_cast<int>(length))
                    : copy_floats(source, length, target + done);
  }
}

void fill_rows(const float* source, int64_t rows, int64_t width, float* target) {
  for (int64_t row = 0; row < rows; ++row, target += width) {
    const F32 value = splat(source[row]);
    for (int64_t i = 0; i < width; i += kLanes) store(target + i, value);
  }
}

Extremes extremes(const float* values, int64_t count) {
  Quad low = splat(kUnbounded.high), high = splat(kUnbounded.low);
  I32 nans = {};
  int64_t i = 0;
  for (; i + kQuadLanes <= count; i += kQuadLanes) {
    const Quad quad = load_quad(values + i);
    // Both give their second argument if the first is NaN.
    low = each([](F32 x, F32 least) { return min(x, least); }, quad, low);
    high = max(quad, high);
    for (const F32 part : quad.parts) nans |= part != part;
  }
  float lows[kQuadLanes], highs[kQuadLanes];
  int32_t flags[kLanes];
  store(lows, low), store(highs, high), store(flags, nans);
  Extremes all{{kUnbounded.high, kUnbounded.low}, false};
  const auto add = [&](float least, float greatest, bool is_nan) {
    all = {{least < all.bounds.low ? least : all.bounds.low, greatest > all.bounds.high ? greatest : all.bounds.high},
           all.has_nan || is_nan};
  };
  for (int lane = 0; lane < kQuadLanes; ++lane) add(lows[lane], highs[lane], flags[lane % kLanes]);
  for (; i < count; ++i) add(values[i], values[i], values[i] != values[i]);
  return all;
}

}  // namespace

extern const MathKernels kMath;
const MathKernels kMath{kCodecKernels<uint8_t>,
                        kCodecKernels<int16_t>,
                        kCodecKernels<float>,
                        kSteps,
                        sizeof kSteps / sizeof *kSteps,
                        repeat,
                        fill_rows,
                        extremes};

}  // namespace tidl::TIDL_FAMILY
