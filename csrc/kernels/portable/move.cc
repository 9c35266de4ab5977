#include "kernels/move.h"

#include "vec.h"

namespace tidl::TIDL_FAMILY {

extern const MoveKernels kMove;
const MoveKernels kMove{};

}  // namespace tidl::TIDL_FAMILY
