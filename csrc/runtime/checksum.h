// XXH64 with seed 0. It finds accidents, not forgeries, at several gigabytes a second.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace tidl {

class Checksum {
 public:
  Checksum();
  // The value does not depend on how the bytes are divided among calls.
  void add(std::span<const std::byte> bytes);
  void add_file(const std::string& path);
  uint64_t value() const;

 private:
  static constexpr size_t kStripe = 32;
  void add_stripes(const std::byte* data, size_t count);

  std::array<uint64_t, 4> lanes_;
  std::array<std::byte, kStripe> tail_{};
  uint64_t length_ = 0;
};

uint64_t checksum_of(std::span<const std::byte> bytes);

}  // namespace tidl
