// Which method computes a convolution on a family, and what that costs. The loader and the compiler both ask here.
// Nothing depends on the CPU at hand or on a timing.
#pragma once

#include <array>
#include <string>

#include "base/graph.h"
#include "kernels/family.h"

namespace tidl::conv {

// A convolution without its numbers.
struct Form {
  DType input_type, weight_type;
  int64_t inputs, outputs, groups;
  std::array<int64_t, 2> taps, strides, dilations;

  bool quantized() const { return weight_type != DType::f32; }
  bool depthwise() const { return groups > 1 && groups == inputs && groups == outputs; }
  // Whether a row of taps is one run of memory.
  bool has_adjacent_taps() const { return groups == 1 && taps[1] > 1 && dilations[1] == 1; }
  bool has_bytes() const { return input_type == DType::u8 && weight_type == DType::i8; }
  int64_t group_inputs() const { return inputs / groups; }
  int64_t weights_per_output() const { return taps[0] * taps[1] * group_inputs(); }
};

// What the integer weights allow. The defaults are those of usual weights.
struct Limits {
  int depth = 0;
  bool wide = false;      // Whether a sum, less its zero points' share, may pass 32 bits,
  bool carries = false;   // and whether the sum of the codes themselves may, beside a 16-bit offset.
  bool splits = true;     // Whether each weight is 256 times a signed byte, plus another.
  int winograd_tile = 4;  // The largest that is exact, or 0.
};

struct OutputSize {
  int64_t images, height, width;
};

struct Choice {
  enum class Method { direct, byte_planes, depthwise, depthwise_bands, winograd };

  Method method;
  DType operands = DType::i16;  // As the kernel reads them: u8 input is widened for weights that need it.
  int depth = 0;                // Of a direct product that makes use of it.
  int tile = 0;                 // Winograd's outputs along each side.

  std::string name() const;
};

constexpr int64_t kMaxDepthwiseTaps = 63;

// Direct, or by byte planes. It takes every convolution.
Choice choose_direct(const Family& family, const Form& form, const Limits& limits);
Choice choose(const Family& family, const Form& form, const Limits& limits, const OutputSize& size);
bool depends_on_size(const Family& family, const Form& form, const Limits& limits);

// On one core, without the epilogue.
double cycles(const Family& family, const Form& form, const Limits& limits, const OutputSize& size,
              const Choice& choice);

}  // namespace tidl::conv
