#include "kernels/x86/vnni.h"

namespace tidl::avxvnni {

void refine(ConvKernels& table) { use_vnni_products(table); }

}  // namespace tidl::avxvnni
