#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/memory.h"

namespace tidl {

// Uninitialised bytes, aligned to kAlignment and followed by kSlack readable ones. Copies share them.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size);
  static Buffer copy_of(std::span<const std::byte> bytes);
  // Read rather than mapped: a mapped file that someone truncates would kill the process.
  static Buffer read_file(const std::string& path, size_t max_size);

  std::byte* data() const { return data_.get(); }
  size_t size() const { return size_; }
  std::span<const std::byte> bytes() const { return {data(), size_}; }

  // A part that keeps the buffer alive. When its last copy goes, its whole pages go back to the system and their
  // contents are lost, so parts must not overlap.
  std::shared_ptr<const std::byte> lend(size_t offset, size_t size) const;

 private:
  std::shared_ptr<std::byte> data_;
  size_t size_ = 0;
};

}  // namespace tidl
