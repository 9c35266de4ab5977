#include "runtime/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "runtime/file.h"

namespace tidl {

Buffer::Buffer(size_t size) : size_(size) {
  try {
    data_ = {AlignedAllocator<std::byte>().allocate(size + kSlack),
             [](std::byte* data) { AlignedAllocator<std::byte>().deallocate(data, 0); }};
  } catch (const std::bad_alloc&) {
    fail("out of memory: cannot allocate ", size, " bytes");
  }
  std::fill_n(data() + size, kSlack, std::byte{});
}

Buffer Buffer::copy_of(std::span<const std::byte> bytes) {
  Buffer buffer(bytes.size());
  std::copy(bytes.begin(), bytes.end(), buffer.data());
  return buffer;
}

Buffer Buffer::read_file(const std::string& path, size_t max_size) {
  InputFile file(path);
  require(file.size() <= max_size, path, " has ", file.size(), " bytes; the limit is ", max_size);
  Buffer buffer(file.size());
  file.read({buffer.data(), buffer.size()});
  return buffer;
}

std::shared_ptr<const std::byte> Buffer::lend(size_t offset, size_t size) const {
  static const uintptr_t page = sysconf(_SC_PAGESIZE);
  std::byte* const part = data() + offset;
  const uintptr_t address = reinterpret_cast<uintptr_t>(part);
  const uintptr_t begin = (address + page - 1) / page * page;
  const uintptr_t end = (address + size) / page * page;
  if (begin >= end) return {data_, part};
  return {part, [whole = data_, pages = part + (begin - address), length = end - begin](const std::byte*) {
            madvise(pages, length, MADV_DONTNEED);
          }};
}

}  // namespace tidl
