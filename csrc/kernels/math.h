#pragma once

namespace tidl {

struct MathKernels {};

}  // namespace tidl
