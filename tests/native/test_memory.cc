#include <doctest/doctest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "runtime/arena.h"
#include "runtime/buffer.h"
#include "runtime/checksum.h"
#include "runtime/format.h"
#include "runtime/network.h"

namespace tidl::test {
namespace {

TEST_CASE("allocations that live together lie apart, in little more than the least possible memory") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 50; ++trial) {
    constexpr size_t kSteps = 120;
    std::vector<size_t> offsets(kSteps);
    std::vector<Allocation> allocations;
    std::vector<size_t> live(kSteps + 40);
    for (size_t step = 0; step < kSteps; ++step) {
      allocations.push_back({random() % 50000, step, step + random() % (step % 8 ? 3 : 40), &offsets[step]});
      for (size_t at = step; at <= allocations.back().last; ++at) live[at] += allocations.back().bytes;
    }
    const size_t total = lay_out_arena(allocations);
    int faults = 0;
    for (const Allocation& a : allocations) {
      faults += *a.offset % kAlignment != 0 || *a.offset + a.bytes > total;
      for (const Allocation& b : allocations) {
        const bool together = &a != &b && a.first <= b.last && b.first <= a.last;
        faults += together && *a.offset < *b.offset + b.bytes && *b.offset < *a.offset + a.bytes;
      }
    }
    CHECK(faults == 0);
    CHECK(total < 1.3 * std::ranges::max(live));
  }
}

TEST_CASE("a checksum does not depend on how the bytes are divided") {
  std::vector<std::byte> bytes(200);
  std::ranges::generate(bytes, [random = std::mt19937(1)]() mutable { return std::byte(random()); });
  for (size_t step = 1; step < 70; ++step) {
    Checksum checksum;
    for (size_t at = 0; at < bytes.size(); at += step) checksum.add({&bytes[at], std::min(step, bytes.size() - at)});
    CHECK(checksum.value() == checksum_of(bytes));
  }
}

size_t resident_bytes(const Buffer& buffer) {
  const size_t page = sysconf(_SC_PAGESIZE);
  std::vector<unsigned char> pages(buffer.size() / page);
  REQUIRE(mincore(buffer.data() - reinterpret_cast<uintptr_t>(buffer.data()) % page, pages.size() * page,
                  pages.data()) == 0);
  return page * std::ranges::count_if(pages, [](unsigned char flags) { return flags & 1; });
}

TEST_CASE("a loaded network keeps its constants in the file's buffer, and frees its raw weights") {
  constexpr int64_t kCount = 1 << 19;
  const std::vector<float> ones(4 * kCount, 1.0f);
  const Shape rows = {512, 1024};
  GraphDef graph{{{"kept", {}, rows, Array::copy_of(DType::f32, rows, ones.data())}, {"y", {}, {512, 2048}, {}}},
                 {{"conv", "product", {0}, {1}, {}}},
                 {},
                 {1}};
  const int64_t units[] = {1, 1}, zeros[4] = {};
  graph.layers[0].attributes.values = {{"weights", Array::copy_of(DType::f32, {2048, 1, 1, 1024}, ones.data())},
                                       {"bias", Array::copy_of(DType::f32, {2048}, ones.data())},
                                       {"groups", Array::copy_of(DType::i64, {}, units)},
                                       {"strides", Array::copy_of(DType::i64, {2}, units)},
                                       {"dilations", Array::copy_of(DType::i64, {2}, units)},
                                       {"pads", Array::copy_of(DType::i64, {4}, zeros)},
                                       {"padding", "explicit"}};
  const std::string bytes = serialize(graph, "");
  const Buffer file = Buffer::copy_of(std::as_bytes(std::span(bytes)));
  REQUIRE(resident_bytes(file) > 4.9 * kCount * sizeof(float));

  const Network network(parse(file).graph, select_kernels());
  CHECK(resident_bytes(file) < 1.2 * kCount * sizeof(float));
  const auto kept = network.graph().tensors[0].constant->as<float>();
  CHECK(std::as_bytes(kept).data() > file.data());
  CHECK(std::as_bytes(kept).data() < file.data() + file.size());
  CHECK(std::ranges::count(kept, 1.0f) == kCount);
}

}  // namespace
}  // namespace tidl::test
