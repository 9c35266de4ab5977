#pragma once

#include "kernels/conv.h"

namespace tidl::neon {

// Arm multiplies bytes only of one signedness, so the kernels take 128 off the input. This fills a panel's spare step
// with what that takes off each sum.
void store_corrections(std::byte* panel, int64_t steps);

void arrange_u8(std::byte* panel, int64_t steps);
void arrange_i16(int16_t* weights, int64_t count);
void product_u8(const Product& product, const Sink& sink);
void product_i16(const Product& product, const Sink& sink);
void product_i16_sums(const Product& product, int32_t* sums, int64_t pitch);
void drain(const int32_t* sums, int64_t pitch, int64_t rows, int64_t columns, const Sink& sink);
void pair_u8(const PairRun& run);
void pair_i16(const PairRun& run);
void depthwise(const DepthwiseRow& row, const Sink& sink);

}  // namespace tidl::neon
