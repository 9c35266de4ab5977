// The exponential of a softmax. Its argument is never positive, which saves the general one's care for overflow, and
// it gives 0 well before the result or its products would be subnormal, which some CPUs are very slow on.
#pragma once

#include "vec.h"

namespace tidl::TIDL_FAMILY {

[[gnu::always_inline]] inline F32 exp_of_nonpositive(F32 x) {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, here with the exponent's bias.
  const F32 rounder = splat(12582912.0f + 127.0f);
  const F32 shifted = fma(x, splat(1.44269502f), rounder);
  const F32 rest = fma(shifted - rounder, splat(-0.693147182f), x);
  F32 series = fma(splat(0.00829028897f), rest, splat(0.0418981202f));
  series = fma(series, rest, splat(0.166676372f));
  series = fma(series, rest, splat(0.499991477f));
  series = fma(series, rest, splat(0.999999702f));
  series = fma(series, rest, splat(1.0f));
  const F32 power = from_bits(I32(U32(bits_of(shifted)) << 23));
  return x < splat(-64.0f) ? splat(0.0f) : series * power;
}

}  // namespace tidl::TIDL_FAMILY
