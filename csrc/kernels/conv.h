#pragma once

namespace tidl {

struct ConvKernels {};

}  // namespace tidl
