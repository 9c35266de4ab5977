#include "kernels/row.h"

#include "vec.h"

namespace tidl::TIDL_FAMILY {

extern const RowKernels kRow;
const RowKernels kRow{};

}  // namespace tidl::TIDL_FAMILY
