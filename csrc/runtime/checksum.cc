#include "runtime/checksum.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "runtime/file.h"

namespace tidl {
namespace {

constexpr uint64_t kPrime1 = 0x9E3779B185EBCA87;
constexpr uint64_t kPrime2 = 0xC2B2AE3D27D4EB4F;
constexpr uint64_t kPrime3 = 0x165667B19E3779F9;
constexpr uint64_t kPrime4 = 0x85EBCA77C2B2AE63;
constexpr uint64_t kPrime5 = 0x27D4EB2F165667C5;

template <class Word>
uint64_t load(const std::byte* data) {
  Word word;
  std::memcpy(&word, data, sizeof word);
  return word;
}

uint64_t mix(uint64_t lane, uint64_t word) { return std::rotl(lane + word * kPrime2, 31) * kPrime1; }

}  // namespace

Checksum::Checksum() : lanes_{kPrime1 + kPrime2, kPrime2, 0, 0 - kPrime1} {}

void Checksum::add_stripes(const std::byte* data, size_t count) {
  auto [a, b, c, d] = lanes_;
  for (; count > 0; --count, data += kStripe) {
    a = mix(a, load<uint64_t>(data));
    b = mix(b, load<uint64_t>(data + 8));
    c = mix(c, load<uint64_t>(data + 16));
    d = mix(d, load<uint64_t>(data + 24));
  }
  lanes_ = {a, b, c, d};
}

void Checksum::add(std::span<const std::byte> bytes) {
  const size_t waiting = length_ % kStripe;
  length_ += bytes.size();
  if (waiting > 0) {
    const size_t taken = std::min(kStripe - waiting, bytes.size());
    std::copy_n(bytes.begin(), taken, tail_.begin() + waiting);
    if (waiting + taken < kStripe) return;
    add_stripes(tail_.data(), 1);
    bytes = bytes.subspan(taken);
  }
  add_stripes(bytes.data(), bytes.size() / kStripe);
  std::ranges::copy(bytes.last(bytes.size() % kStripe), tail_.begin());
}

void Checksum::add_file(const std::string& path) {
  InputFile file(path);
  std::vector<std::byte> chunk(size_t{1} << 17);  // Small enough to be hashed from the cache.
  for (size_t left = file.size(); left > 0; left -= chunk.size()) {
    chunk.resize(std::min(left, chunk.size()));
    file.read(chunk);
    add(chunk);
  }
}

uint64_t Checksum::value() const {
  uint64_t hash = kPrime5;
  if (length_ >= kStripe) {
    hash = std::rotl(lanes_[0], 1) + std::rotl(lanes_[1], 7) + std::rotl(lanes_[2], 12) + std::rotl(lanes_[3], 18);
    for (const uint64_t lane : lanes_) hash = (hash ^ mix(0, lane)) * kPrime1 + kPrime4;
  }
  hash += length_;

  const std::byte* next = tail_.data();
  const std::byte* const end = next + length_ % kStripe;
  for (; end - next >= 8; next += 8) hash = std::rotl(hash ^ mix(0, load<uint64_t>(next)), 27) * kPrime1 + kPrime4;
  for (; end - next >= 4; next += 4) hash = std::rotl(hash ^ load<uint32_t>(next) * kPrime1, 23) * kPrime2 + kPrime3;
  for (; next < end; ++next) hash = std::rotl(hash ^ load<uint8_t>(next) * kPrime5, 11) * kPrime1;

  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return hash ^ hash >> 32;
}

uint64_t checksum_of(std::span<const std::byte> bytes) {
  Checksum checksum;
  checksum.add(bytes);
  return checksum.value();
}

}  // namespace tidl
