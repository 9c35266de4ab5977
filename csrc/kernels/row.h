#pragma once

namespace tidl {

struct RowKernels {};

}  // namespace tidl
