#pragma once

#include "kernels/portable/conv.h"

namespace tidl::neon {

// Arm multiplies bytes only of one signedness, so the kernels take 128 off the input. This fills a panel's spare step
// with what that takes off each sum.
void store_corrections(std::byte* panel, int64_t steps);

void arrange_u8(std::byte* panel, int64_t steps);
void arrange_i16(int16_t* weights, int64_t count);

}  // namespace tidl::neon
