#include "allocations.h"

#include <cstdlib>
#include <new>

namespace tidl::test {

constinit Allocations allocations;

namespace {

void* try_allocate(size_t bytes, std::align_val_t alignment = std::align_val_t{alignof(std::max_align_t)}) {
  void* memory = nullptr;
  const bool failed = bytes > allocations.max_bytes || posix_memalign(&memory, size_t(alignment), bytes) != 0;
  return failed ? nullptr : memory;
}

template <class... Alignment>
void* allocate(size_t bytes, Alignment... alignment) {
  void* const memory = allocations.count++ == allocations.failing ? nullptr : try_allocate(bytes, alignment...);
  if (!memory) throw std::bad_alloc();
  return memory;
}

}  // namespace
}  // namespace tidl::test

void* operator new(size_t bytes) { return tidl::test::allocate(bytes); }
void* operator new(size_t bytes, std::align_val_t alignment) { return tidl::test::allocate(bytes, alignment); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return tidl::test::try_allocate(bytes); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }
