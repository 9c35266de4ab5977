// What is known of a kind of layer without creating one. Each kind declares it once, at the end of its file. The
// loader's checks, the compiler (tidl_ep/_compiler/graph/schema.py) and the table in docs/format.md all read that.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace tidl {

// What it asks of the formats of its real-valued tensors.
enum class Formats {
  any,                 // Each may be u8, i16 or f32, whatever the others are.
  float_only,          // All are f32.
  copies,              // Codes are copied as they are, so a channel and its copy need the same format.
  copies_or_converts,  // Any will do, but it is faster and loses nothing when they match as for `copies`.
};

// What the compiler may assume. A kind without traits is safe: it is then only kept in float and left where it is.
using Traits = uint32_t;
constexpr Traits kTakesFunction = 1 << 0;           // It may end in a function, with the attributes of function.h.
constexpr Traits kFuses = 1 << 1 | kTakesFunction;  // That is also faster than a layer of its own.
constexpr Traits kWeighted = 1 << 2;                // It multiplies its first input by weights, which are quantized.
constexpr Traits kStreams = 1 << 3;                 // Memory bounds it, and it does not amplify its inputs' rounding.
constexpr Traits kSelects = 1 << 4;                 // It writes only values that it reads.
constexpr Traits kCommutes = 1 << 5;                // An element-wise function may as well come before it.
constexpr Traits kReorders = 1 << 6;                // It writes each element of its input once.
constexpr Traits kJoins = 1 << 7;                   // Every real input is data. Otherwise the later ones only steer it.
constexpr Traits kSizedByInput = 1 << 8;            // Its other input only says how large the result is.
constexpr Traits kReadsShapeOnly = 1 << 9;          // The input's values do not matter.
constexpr Traits kAccumulates = 1 << 10;            // Its results grow with the sizes of its inputs.
constexpr Traits kNormalises = 1 << 11;             // Its results' range does not depend on its input's.
constexpr Traits kCheap = 1 << 12;                  // Two such layers are quickly compared, to find a repeat.
constexpr Traits kFindsRows = 1 << 13;              // The data decides how many rows its one output has.
constexpr Traits kPerFrame = 1 << 14;  // It mixes nothing along the first axis, unless `axis` or `axes` names that.

constexpr std::pair<std::string_view, Traits> kTraitNames[] = {{"takes_function", kTakesFunction},
                                                               {"fuses", kFuses},
                                                               {"weighted", kWeighted},
                                                               {"streams", kStreams},
                                                               {"selects", kSelects},
                                                               {"commutes", kCommutes},
                                                               {"reorders", kReorders},
                                                               {"joins", kJoins},
                                                               {"sized_by_input", kSizedByInput},
                                                               {"reads_shape_only", kReadsShapeOnly},
                                                               {"accumulates", kAccumulates},
                                                               {"normalises", kNormalises},
                                                               {"cheap", kCheap},
                                                               {"finds_rows", kFindsRows},
                                                               {"per_frame", kPerFrame}};

// What an attribute holds. Integers are int64 and reals float32; `numbers` is an array whose type the layer checks.
enum class Holds { integer, integers, real, reals, numbers, text };
constexpr bool kRequired = false, kOptional = true;

struct AttributeRule {
  std::string_view name;
  Holds holds;
  bool optional = kRequired;
  std::string_view note = {};  // For the manual.
};
constexpr AttributeRule kAxisRange = {"axes", Holds::integers, kRequired, "the first, and the one after the last"};

struct LayerSchema {
  std::string_view inputs;  // For the manual. Brackets mark optional ones.
  Formats formats;
  Traits traits = 0;
  std::vector<AttributeRule> attributes = {};

  bool has(Traits wanted) const { return (traits & wanted) == wanted; }
};

}  // namespace tidl
