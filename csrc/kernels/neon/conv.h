#pragma once

#include "kernels/conv.h"

namespace tidl::neon {

void product_u8(const Product& product, const Epilogue& epilogue);
void arrange_u8(int8_t* weights, int64_t count);

void product_i16(const Product& product, const Epilogue& epilogue);
void product_i16_sums(const Product& product, int32_t* sums, int64_t pitch);
void arrange_i16(int16_t* weights, int64_t count);

void pair_u8(const PairRun& run);
void pair_i16(const PairRun& run);
void depthwise(const DepthwiseRow& row, const Epilogue& epilogue);

}  // namespace tidl::neon
