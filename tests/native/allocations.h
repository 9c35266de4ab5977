// Replaces the global operator new, to count allocations and to make them fail.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace tidl::test {

struct Allocations {
  std::atomic<int64_t> count{0};
  std::atomic<int64_t> failing{-1};  // The allocation that finds `count` at this number fails.
  std::atomic<size_t> max_bytes{SIZE_MAX};
};
extern Allocations allocations;

}  // namespace tidl::test
