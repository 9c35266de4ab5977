#include "kernels/portable/conv.h"

#include "kernels/x86/vnni.h"

namespace tidl::avx512vnni {

extern const ConvKernels kConv;
constinit const ConvKernels kConv = with_portable_kernels(with_vnni_kernels({}));

}  // namespace tidl::avx512vnni
