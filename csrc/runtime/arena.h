#pragma once

#include <cstddef>
#include <span>

namespace tidl {

// Memory that is in use from step `first` to step `last`, both included.
struct Allocation {
  size_t bytes;
  size_t first;
  size_t last;
  size_t* offset;  // Receives its place.
};

// Gives each allocation an aligned offset such that those in use together are apart, and returns the bytes needed.
//
// The largest go first, each to the lowest offset that is free. That is close to the least possible size, and keeps
// the cache warm: a chain of layers alternates between two places at the bottom, which shrink as its tensors do.
size_t lay_out_arena(std::span<Allocation> allocations);

}  // namespace tidl
