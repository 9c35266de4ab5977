#pragma once

namespace tidl {

struct MoveKernels {};

}  // namespace tidl
