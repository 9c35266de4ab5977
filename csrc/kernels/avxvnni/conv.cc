#include "kernels/x86/vnni.h"

namespace tidl::avxvnni {

void refine(ConvKernels& table) { table = with_vnni_kernels(table); }

}  // namespace tidl::avxvnni
