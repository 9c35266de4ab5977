// Preloaded into Python, it counts the calls of operator new that the plugin makes, itself or through the C++ library.
#include <dlfcn.h>
#include <execinfo.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>

namespace {

std::atomic<long> count = -1;  // Negative until the first call of take_count.

bool called_by_plugin() {
  void* frames[16];
  for (int index = 0, depth = backtrace(frames, 16); index < depth; ++index) {
    Dl_info library;
    if (!dladdr(frames[index], &library)) return false;
    if (std::strstr(library.dli_fname, "count_allocations.so") || std::strstr(library.dli_fname, "libstdc++")) continue;
    return std::strstr(library.dli_fname, "libtidl_ep_provider.so");
  }
  return false;
}

}  // namespace

extern "C" long take_count() { return count.exchange(0); }

// The usual operator delete calls free.
void* operator new(size_t bytes, std::align_val_t alignment) {
  if (count >= 0 && called_by_plugin()) ++count;
  void* memory = nullptr;
  if (posix_memalign(&memory, static_cast<size_t>(alignment), bytes) != 0) throw std::bad_alloc();
  return memory;
}

void* operator new(size_t bytes) { return operator new(bytes, std::align_val_t{__STDCPP_DEFAULT_NEW_ALIGNMENT__}); }
