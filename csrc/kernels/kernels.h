// A family is a descriptor and one table of microkernels for one instruction set. All families give the same bits.
//
// The files in portable/ are compiled once for each folder that has a vec.h, into that folder's namespace. Kernel files
// use no library template or inline function that is not inlined: the linker could pick an AVX copy for everyone.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "kernels/family.h"

namespace tidl {

struct ConvKernels;  // kernels/conv.h
struct MathKernels;  // kernels/math.h
struct MoveKernels;  // kernels/move.h
struct RowKernels;   // kernels/row.h

struct Kernels {
  const Family& family;
  const ConvKernels& conv;
  const MathKernels& math;
  const MoveKernels& move;
  const RowKernels& row;
};

// Every family's descriptor, whatever the build and the CPU.
std::span<const Family* const> known_families();

// The families that this CPU can run, the fastest last.
const std::vector<Kernels>& available_kernels();

// The family of that name; for an empty name, the one that TIDL_EP_ISA forces, or else the fastest.
const Kernels& select_kernels(std::string_view name = {});

}  // namespace tidl
