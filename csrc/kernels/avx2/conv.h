#pragma once

#include "kernels/portable/conv.h"

namespace tidl::avx2 {

void product_u8(const Product& product, const Sink& sink);
void product_i16(const Product& product, const Sink& sink);
void product_i16_sums(const Product& product, int32_t* sums, int64_t pitch);
void drain(const int32_t* sums, int64_t pitch, int64_t rows, int64_t columns, const Sink& sink);
void pair_u8(const PairRun& run);
void pair_i16(const PairRun& run);
void depthwise(const DepthwiseRow& row, const Sink& sink);

}  // namespace tidl::avx2
