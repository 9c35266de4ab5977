#include "kernels/x86/vnni.h"

namespace tidl::avx512vnni {

void refine(ConvKernels& table) { use_vnni_products(table); }

}  // namespace tidl::avx512vnni
