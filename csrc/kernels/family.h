// A family's descriptor: the shape of its kernels and their speed, as plain data. Layers ask it how to pack and cut
// their work, and the compiler what a layer costs. Every build knows all descriptors, also of kernels that it lacks.
// docs/glossary.md defines the terms.
#pragma once

#include <cstdint>

namespace tidl {

// Blocks are cut to multiples of these, so that they hold whole tiles.
struct TileShape {
  int rows;     // A multiple of every tile's height.
  int columns;  // The widest tile's width, or two panels if that is more.
};

// What the 8-bit product makes of a layer's depth.
enum class DepthUse { ignored, helps, needed };

// The side of the largest depthwise filter that has a band kernel, or 0.
struct Bands {
  int pairs = 0;  // For any operands.
  int bytes = 0;  // By dot product, for 8-bit input and weights.
};

struct Packing {
  int panel;  // Output channels whose weights lie side by side: a multiple of 16.
  DepthUse depth = DepthUse::ignored;
  int centre = 0;            // What the 8-bit kernels take off each input code, if they multiply signed bytes.
  int word_unit = 1;         // The 8-bit product's segments are padded to a multiple of this many words.
  bool byte_planes = false;  // Whether it can also multiply 16-bit operands, byte by byte.
  Bands bands = {};
};

// The data caches of one core, in bytes. Layers size their blocks as shares of them.
struct Caches {
  int64_t first = 32 << 10;
  int64_t second = 512 << 10;
};

// What one core sustains in a whole layer.
struct Rates {
  // Multiply-accumulates in a cycle.
  double bytes[3];  // The 8-bit product, at a depth of 1, of 2, and of 4 or more.
  double unbounded_bytes;
  double shorts;    // The 16-bit product,
  double carrying;  // and the same where sums may pass 32 bits.
  double winograd;  // Of its own, fewer, products. 0 where it never pays.
  double depthwise;
  double depthwise_bytes;  // By dot product.
  double floats;
  double float_depthwise;

  double weight_bytes;  // Fetched in a cycle.

  // Cycles.
  double winograd_transform;  // For one channel of one tile.
  double element;             // To finish and store a result, or for a light layer to pass over a value.
  double curve;               // More, for a function that a convolution cannot do in its registers.
  double wide_store;          // More for 16 bits than for 8.
  double wide_load;
};

struct Family {
  const char* name;
  int lanes;  // Floats in a vector.
  TileShape tile;
  Packing packing;
  Caches caches = {};
  Rates rates;
};

}  // namespace tidl
