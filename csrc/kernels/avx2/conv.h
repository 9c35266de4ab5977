#pragma once

#include "kernels/conv.h"

namespace tidl::avx2 {

void product_u8(const Product& product, const Epilogue& epilogue);

}  // namespace tidl::avx2
