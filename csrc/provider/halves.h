// float16 at the boundary of a subgraph, inside which reals are float32 or fixed point.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tidl {

// The float32 copies of one run's float16 tensors. It keeps their memory for the next run.
class HalfCopies {
 public:
  void begin_run() { used_ = 0; }
  const float* of_input(const void* halves, std::span<const int64_t> shape);
  float* of_output(void* halves, std::span<const int64_t> shape);
  // Rounds to the nearest, with ties to even. What is too large becomes an infinity.
  void write_outputs() const;

 private:
  struct Copy {
    std::vector<float> floats;
    size_t count = 0;
    void* output = nullptr;
  };

  std::vector<Copy> copies_;
  size_t used_ = 0;
};

}  // namespace tidl
