// Times the convolution kernels on data that stays in cache, and prints each one's share of the peak of its own
// instructions, measured in the same run. Peaks are known for AVX2; other families get their rates alone.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <string>

#include "base/memory.h"
#include "kernels/conv.h"
#include "kernels/kernels.h"

namespace tidl {
namespace {

constexpr int kRows = 48, kColumns = 32;

// Billions of multiply-accumulates a second in the best of many short runs, which other programs hardly disturb.
double rate(double work, const std::function<void()>& call) {
  const int repeats = static_cast<int>(4e6 / work) + 1;
  double least = 1e30;
  for (int round = 0; round < 400; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < repeats; ++i) call();
    least = std::min(least, std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  return work * repeats / least;
}

// The rate of AVX2's integer multiplications with nothing else to do, at 16 multiply-accumulates each.
double pair_peak([[maybe_unused]] const Family& family) {
#if defined(__x86_64__)
  if (std::string_view(family.name) != "avx2") return 0;
  return rate(16.0 * 8 * 1000, [] {
    for (int i = 0; i < 1000; ++i) asm volatile(".rept 8\nvpmaddwd %%ymm0, %%ymm0, %%ymm1\n.endr" ::: "xmm1");
    asm volatile("vzeroupper");
  });
#else
  return 0;
#endif
}

class Bench {
 public:
  explicit Bench(const Kernels& kernels) : family_(kernels.family), kernels_(kernels.conv), peak_(pair_peak(family_)) {
    epilogue_.offsets = zeros<int32_t>();
    epilogue_.scales = epilogue_.biases = epilogue_.highs = zeros<float>();
    epilogue_.lows = zeros<uint8_t>();
    epilogue_.codes = codes_.data();
    epilogue_.codes_pitch = kColumns;
  }

  void run() {
    for (const int inputs : {16, 64, 256}) {
      for (const int depth : {1, 2, 4}) {
        if (depth > 1 && family_.packing.depth == DepthUse::ignored) break;
        product("8-bit, depth " + std::to_string(depth), kernels_.product_u8, inputs, 1, depth,
                2.0 * depth / (depth + 1));
      }
      product("16-bit", kernels_.product_i16, inputs, 2, 0, 1);
    }
    for (const int taps : {3, 5, 7}) {
      for (const int stride : {1, 2}) {
        taps <= family_.packing.bands.pairs ? band(taps, stride, 2) : depthwise(taps, stride);
        if (taps <= family_.packing.bands.bytes) band(taps, stride, 4);
      }
    }
  }

 private:
  template <class T>
  const T* zeros() const {
    return reinterpret_cast<const T*>(zeros_.data());
  }

  void report(const std::string& name, double achieved, double peak_factor) const {
    std::printf("%-36s %6.1f GMAC/s", name.c_str(), achieved);
    if (peak_ > 0) std::printf("  %3.0f%% of %.0f", 100 * achieved / (peak_ * peak_factor), peak_ * peak_factor);
    std::puts("");
  }

  void product(const std::string& name, void (*kernel)(const Product&, const Epilogue&), int inputs, int bytes,
               int depth, double peak_factor) const {
    int64_t origins[kRows];
    for (int row = 0; row < kRows; ++row) origins[row] = row * inputs * bytes;
    const Segment segment{0, inputs * bytes / 4, false};
    const std::byte* weights = zeros<std::byte>() + kRows * inputs * bytes;
    const Product job{zeros<std::byte>(), origins, kRows, &segment, 1, weights, segment.words, kColumns, depth};
    report(name + ", " + std::to_string(inputs) + " inputs",
           rate(kRows * kColumns * inputs, [&] { kernel(job, epilogue_); }), peak_factor);
  }

  void depthwise(int taps, int stride) const {
    const int16_t* rows[7];
    for (int row = 0; row < taps; ++row) rows[row] = zeros<int16_t>() + (row + 1) * 2048;
    const DepthwiseRow job{rows, taps, taps, taps / 2 + 1, 1, 1, stride == 1, zeros<int16_t>(), 24, kColumns};
    const std::string side = std::to_string(taps);
    report("depthwise " + side + "x" + side + ", stride " + std::to_string(stride),
           rate(job.pixels * kColumns * taps * taps, [&] { kernels_.depthwise(job, epilogue_); }), 1);
  }

  // `group` is 2 for 16-bit weights, and 4 for the dot product.
  void band(int taps, int stride, int group) const {
    constexpr int kPixels = kRows / 2;
    const std::byte* rows[7];
    for (int row = 0; row < 7; ++row) rows[row] = zeros<std::byte>() + (row + 1) * 2112;
    Lookahead none;
    const DepthwiseBand job{.input_rows = rows,
                            .padding = rows[0],
                            .bytes = true,
                            .taps = taps,
                            .group = group,
                            .pitch = kColumns,
                            .width = kPixels * stride + taps - 1,
                            .stride = stride,
                            .dilation = 1,
                            .weights = zeros<int32_t>(),
                            .pixels = kPixels,
                            .columns = kColumns,
                            .lookahead = &none};
    Epilogue lower = epilogue_;
    lower.codes += kPixels * kColumns;
    const std::string side = std::to_string(taps), kind = group == 4 ? " dot band" : " band";
    report("depthwise " + side + "x" + side + kind + ", stride " + std::to_string(stride),
           rate(kRows * kColumns * taps * taps, [&] { kernels_.depthwise_band(job, epilogue_, lower); }), 1);
  }

  const Family& family_;
  const ConvKernels& kernels_;
  const double peak_;
  const AlignedVector<std::byte> zeros_ = AlignedVector<std::byte>(1 << 16);
  AlignedVector<uint8_t> codes_ = AlignedVector<uint8_t>(kRows * kColumns);
  Epilogue epilogue_{};
};

}  // namespace
}  // namespace tidl

int main() {
  const tidl::Kernels& kernels = tidl::select_kernels();
  std::printf("Kernel family: %s\n", kernels.family.name);
  tidl::Bench(kernels).run();
}
