#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

namespace tidl {

constexpr size_t kAlignment = 64;

// Kernels read whole vectors, so this many readable bytes follow every integer tensor and every scratch area.
constexpr size_t kSlack = 64;

constexpr int64_t divide_up(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return divide_up(value, step) * step; }

template <class T>
struct AlignedAllocator {
  using value_type = T;
  AlignedAllocator() = default;
  template <class U>
  AlignedAllocator(const AlignedAllocator<U>&) {}
  T* allocate(size_t count) { return static_cast<T*>(operator new(count * sizeof(T), std::align_val_t{kAlignment})); }
  void deallocate(T* data, size_t) { operator delete(data, std::align_val_t{kAlignment}); }
  bool operator==(const AlignedAllocator&) const = default;
};

template <class T>
using AlignedVector = std::vector<T, AlignedAllocator<T>>;

// Divides a scratch area into aligned parts when a job is prepared; `at` finds a part when it runs.
class ScratchLayout {
 public:
  template <class T>
  struct Part {
    size_t offset = 0;
    T* at(std::byte* scratch) const { return reinterpret_cast<T*>(scratch + offset); }
  };

  template <class T>
  Part<T> add(int64_t count) {
    const Part<T> part{bytes_};
    bytes_ += round_up(count * sizeof(T) + kSlack, kAlignment);
    return part;
  }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace tidl
