// The ways to compute a convolution. They give the same sums, so the choice is free. The filter and the kernels must
// outlive a method.
#pragma once

#include "ops/conv/outlet.h"
#include "ops/conv/packing.h"

namespace tidl::conv {

// Takes every filter.
std::unique_ptr<Method> make_direct(const Filter& filter, PackedFilter packed, const ConvKernels& kernels);

bool suits_depthwise(const Filter& filter, const WeightSums& sums);
std::unique_ptr<Method> make_depthwise(const Filter& filter, const Array& weights, const ConvKernels& kernels);

bool suits_depthwise_bands(const Filter& filter, const WeightSums& sums, const ConvKernels& kernels);
std::unique_ptr<Method> make_depthwise_bands(const Filter& filter, const Array& weights, const ConvKernels& kernels);

bool suits_winograd(const Filter& filter, const WeightSums& sums);
// The outputs along each side of the fastest tile, 2 or 4; or 0 where the direct method is faster.
int best_winograd_tile(const Filter& filter, const WeightSums& sums, const Geometry& geometry);
std::unique_ptr<Method> make_winograd(const Filter& filter, const Array& weights, int tile, const ConvKernels& kernels);

}  // namespace tidl::conv
