// Winograd's minimal filtering for 3x3 layers, exact in integers: 2.25 or 4 times fewer multiplications.
//
// The weights' transform is scaled up until it has no fractions, and then fits 16 bits, as the input's does. The sums
// wrap at 32 bits. That loses nothing, since all steps are linear and the scaled result is known to fit.
#include <algorithm>

#include "ops/conv/methods.h"

namespace tidl::conv {
namespace {

constexpr int kMaxSize = 6;
constexpr int64_t kMinChannels = 16;
constexpr int64_t kBlockColumns = 32;
constexpr int64_t kMaxBlockTiles = 30;

// The last row for 4x4 would be 24, which does not fit; the output transform makes up for it.
constexpr int16_t kWeightTransform2[4][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
constexpr int16_t kWeightTransform4[6][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};

bool is_exact(const WeightSums& sums, int tile) {
  return 255 * sums.largest_one_sign < int64_t{1} << (tile == 2 ? 29 : 25);
}

class Winograd final : public Method {
 public:
  Winograd(const Filter& filter, const Array& weights, int tile, const ConvKernels& kernels)
      : filter_(filter),
        kernels_(kernels),
        transforms_(tile == 2 ? kernels.winograd_2x2 : kernels.winograd_4x4),
        tile_(tile),
        size_(tile + 2),
        steps_(divide_up(filter.inputs, 2)),
        weights_(size_ * size_ * round_up(filter.outputs, kBlockColumns) * steps_ * 2),
        padding_(filter.padding_pixel(DType::u8)) {
    pack(weights.as<int8_t>());
    if (kernels.arrange_i16) kernels.arrange_i16(weights_.data(), std::ssize(weights_));
  }

  Job prepare(const Geometry& geometry, int64_t input_pitch, Outlet outlet, ScratchLayout shared) const override {
    Patches patches{.geometry = geometry, .pitch = input_pitch};
    const int64_t tiles_down = divide_up(geometry.y.output, tile_), tiles_across = divide_up(geometry.x.output, tile_);
    patches.across = even_part(tiles_across, kMaxBlockTiles, 1);
    patches.down = even_part(tiles_down, kMaxBlockTiles / patches.across, 1);
    const int64_t tiles = patches.across * patches.down;
    const int64_t count =
        geometry.images * divide_up(tiles_down, patches.down) * divide_up(tiles_across, patches.across);

    // With few patches, threads share one and split its columns, so that each reads only its share of the weights.
    const bool share = count < 4 && filter_.outputs > kBlockColumns;
    ScratchLayout layout;
    const int64_t channels = round_up(filter_.inputs, kPanel);
    // An odd number of cache lines between places, or they would all compete for one set of the cache.
    patches.input_stride = (divide_up(tiles * channels, 32) | 1) * 32;
    patches.sums_stride = tiles * kBlockColumns + 16;
    const int64_t spread_size = size_ * size_ * patches.input_stride;
    const auto spread = share ? shared.add<int16_t>(count * spread_size) : layout.add<int16_t>(spread_size);
    patches.sums = layout.add<int32_t>(size_ * size_ * patches.sums_stride);
    patches.pixels = layout.add<int32_t>(patches.across * tile_ * tile_ * kBlockColumns);
    outlet.reserve(layout, patches.across * tile_ * kBlockColumns);
    for (int64_t tile = 0; tile < tiles; ++tile) patches.origins.push_back(tile * channels * sizeof(int16_t));

    auto run_all = [=, this](const Run& run) {
      if (!share) {
        return run.parallel(count, [&](int64_t index, std::byte* scratch) {
          const Patch patch = find_patch(patches, index);
          for (int64_t row = 0; row < patch.down; ++row) spread_row(run, patches, patch, row, spread.at(scratch));
          for (int64_t column = 0; column < filter_.outputs; column += kBlockColumns) {
            compute(run, patches, patch, spread.at(scratch), column, outlet, scratch);
          }
        });
      }
      int16_t* all = spread.at(run.shared_scratch);
      run.parallel(count * patches.down, [&](int64_t task, std::byte*) {
        const int64_t index = task / patches.down, row = task % patches.down;
        const Patch patch = find_patch(patches, index);
        if (row < patch.down) spread_row(run, patches, patch, row, all + index * spread_size);
      });
      run.parallel(divide_up(filter_.outputs, kBlockColumns) * count, [&](int64_t task, std::byte* scratch) {
        const int64_t index = task % count, column = task / count * kBlockColumns;
        compute(run, patches, find_patch(patches, index), all + index * spread_size, column, outlet, scratch);
      });
    };
    return {.run = std::move(run_all),
            .thread_scratch = layout.bytes(),
            .shared_scratch = shared.bytes(),
            .method = tile_ == 2 ? "winograd 2x2" : "winograd 4x4"};
  }

 private:
  // A patch is a rectangle of tiles that are multiplied together.
  struct Patch {
    int64_t image, top, left;  // In output pixels.
    int64_t down, across;      // In tiles.
  };

  struct Patches {
    Geometry geometry;
    int64_t pitch;
    int64_t down = 0, across = 0, input_stride = 0, sums_stride = 0;
    std::vector<int64_t> origins = {};
    ScratchLayout::Part<int32_t> sums = {}, pixels = {};
  };

  // Weights lie in the order in which they are read: [block of columns][place][panel][step][kPanel][2].
  int64_t weight_index(int64_t column, int64_t place) const {
    const int64_t block = column / kBlockColumns * size_ * size_ + place;
    return (block * kBlockColumns + column % kBlockColumns) * steps_ * 2;
  }

  void pack(std::span<const int8_t> stored) {
    constexpr int kWidth = 2 * kPanel;
    const auto& transform = tile_ == 2 ? &kWeightTransform2[0] : &kWeightTransform4[0];
    for (int64_t column = 0; column < filter_.outputs; column += kPanel) {
      for (int64_t step = 0; step < steps_; ++step) {
        int16_t taps[3][3][kWidth] = {}, half[kMaxSize][3][kWidth];
        for (int i = 0; i < kWidth; ++i) {
          const int64_t output = column + i / 2, input = 2 * step + i % 2;
          if (output >= filter_.outputs || input >= filter_.inputs) continue;
          for (int tap = 0; tap < 9; ++tap)
            taps[tap / 3][tap % 3][i] = stored[(output * 9 + tap) * filter_.inputs + input];
        }
        const auto mix = [](const int16_t (&by)[3], const int16_t* a, const int16_t* b, const int16_t* c,
                            int16_t* __restrict target) {
          for (int i = 0; i < kWidth; ++i) target[i] = static_cast<int16_t>(by[0] * a[i] + by[1] * b[i] + by[2] * c[i]);
        };
        for (int y = 0; y < size_; ++y) {
          for (int x = 0; x < 3; ++x) mix(transform[y], taps[0][x], taps[1][x], taps[2][x], half[y][x]);
          for (int x = 0; x < size_; ++x) {
            int16_t* target = &weights_[weight_index(column, y * size_ + x) + step * kWidth];
            mix(transform[x], half[y][0], half[y][1], half[y][2], target);
          }
        }
      }
    }
  }

  Patch find_patch(const Patches& patches, int64_t index) const {
    const int64_t height = patches.geometry.y.output, width = patches.geometry.x.output;
    const int64_t across = divide_up(width, patches.across * tile_), down = divide_up(height, patches.down * tile_);
    const int64_t top = index / across % down * patches.down * tile_, left = index % across * patches.across * tile_;
    return {index / across / down, top, left, std::min(patches.down, divide_up(height - top, tile_)),
            std::min(patches.across, divide_up(width - left, tile_))};
  }

  // Transforms the input of one row of a patch's tiles.
  void spread_row(const Run& run, const Patches& patches, const Patch& patch, int64_t row, int16_t* target) const {
    const Axis &y = patches.geometry.y, &x = patches.geometry.x;
    const int64_t channels = round_up(filter_.inputs, kPanel), top = patch.top + row * tile_ - y.before;
    const auto* padding = reinterpret_cast<const uint8_t*>(padding_.data());
    for (int64_t tile = 0; tile < patch.across; ++tile) {
      const int64_t left = patch.left + tile * tile_ - x.before;
      const uint8_t* pixels[kMaxSize * kMaxSize];
      const uint8_t** pixel = pixels;
      for (int64_t v = top; v < top + size_; ++v) {
        const int64_t line = (patch.image * y.input + v) * x.input, width = v >= 0 && v < y.input ? x.input : 0;
        for (int64_t u = left; u < left + size_; ++u) {
          *pixel++ = u >= 0 && u < width ? run.input<uint8_t>(0) + (line + u) * patches.pitch : padding;
        }
      }
      transforms_.input(pixels, channels, target + (row * patch.across + tile) * channels, patches.input_stride);
    }
  }

  // Multiplies a patch by one block of columns, transforms the sums back, and stores them.
  void compute(const Run& run, const Patches& patches, const Patch& patch, const int16_t* spread, int64_t column,
               const Outlet& outlet, std::byte* scratch) const {
    const int64_t columns = std::min(kBlockColumns, filter_.outputs - column), padded = round_up(columns, 8);
    int32_t *sums = patches.sums.at(scratch), *pixels = patches.pixels.at(scratch);
    const Segment whole{0, static_cast<int32_t>(steps_), false};
    for (int64_t place = 0; place < size_ * size_; ++place) {
      const Product product{.input = reinterpret_cast<const std::byte*>(spread + place * patches.input_stride),
                            .origins = patches.origins.data(),
                            .rows = patch.down * patch.across,
                            .segments = &whole,
                            .segment_count = 1,
                            .weights = reinterpret_cast<const std::byte*>(&weights_[weight_index(column, place)]),
                            .steps = steps_,
                            .columns = padded,
                            .depth = 0};
      kernels_.product_i16_sums(product, sums + place * patches.sums_stride, kBlockColumns);
    }

    const int64_t height = patches.geometry.y.output, width = patches.geometry.x.output;
    const int64_t line_pitch = patch.across * tile_ * kBlockColumns;
    for (int64_t row = 0; row < patch.down; ++row) {
      for (int64_t tile = 0; tile < patch.across; ++tile) {
        transforms_.output(sums + (row * patch.across + tile) * kBlockColumns, patches.sums_stride, padded,
                           pixels + tile * tile_ * kBlockColumns, kBlockColumns, line_pitch);
      }
      const int64_t top = patch.top + row * tile_;
      for (int64_t line = 0; line < std::min(tile_, height - top); ++line) {
        const Block block{(patch.image * height + top + line) * width + patch.left,
                          std::min(patch.across * tile_, width - patch.left), column, columns};
        outlet.write(run, block, scratch, [&](const Sink& sink) {
          kernels_.drain(pixels + line * line_pitch, kBlockColumns, block.rows, columns, sink);
        });
      }
    }
  }

  const Filter& filter_;
  const ConvKernels& kernels_;
  const WinogradKernels transforms_;
  const int64_t tile_, size_, steps_;
  AlignedVector<int16_t> weights_;
  const AlignedVector<std::byte> padding_;
};

}  // namespace

bool suits_winograd(const Filter& filter, const WeightSums& sums) {
  constexpr std::array<int64_t, 2> kOnes{1, 1}, kThrees{3, 3};
  return filter.input_format.type == DType::u8 && filter.weight_type == DType::i8 && filter.groups == 1 &&
         filter.taps == kThrees && filter.strides == kOnes && filter.dilations == kOnes &&
         std::min(filter.inputs, filter.outputs) >= kMinChannels && !sums.wide && is_exact(sums, 2);
}

int best_winograd_tile(const Filter& filter, const WeightSums& sums, const Geometry& geometry) {
  // In multiplications for each pair of channels. Fetching a weight costs about as much as using it a few times.
  constexpr int64_t kFetchCost = 4, kTransformChannels = 12;
  const int64_t channels = std::min(filter.inputs, filter.outputs);
  int best = 0;
  int64_t least = 9 * (geometry.y.output * geometry.x.output + kFetchCost);
  for (const int tile : {2, 4}) {
    const int64_t tiles = divide_up(geometry.y.output, tile) * divide_up(geometry.x.output, tile);
    const int64_t cost = (tile + 2) * (tile + 2) * (tiles + tiles * kTransformChannels / channels + kFetchCost);
    if (cost < least && is_exact(sums, tile)) least = cost, best = tile;
  }
  return best;
}

std::unique_ptr<Method> make_winograd(const Filter& filter, const Array& weights, int tile,
                                      const ConvKernels& kernels) {
  return std::make_unique<Winograd>(filter, weights, tile, kernels);
}

}  // namespace tidl::conv
