#include "runtime/observer.h"

#include <cstring>

namespace tidl {

void TensorView::copy_to(void* destination, DType type) const {
  const int64_t count = element_count(shape);
  const int64_t run = shape.empty() || shape.back() == pitch ? count : shape.back();
  const int64_t size = size_of(type);
  for (int64_t row = 0; row * run < count; ++row) {
    std::memcpy(static_cast<std::byte*>(destination) + row * run * size, data + row * pitch * size, run * size);
  }
}

}  // namespace tidl
