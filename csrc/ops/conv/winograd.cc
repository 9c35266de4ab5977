// Winograd's minimal filtering for 3x3 layers, exact in integers: 2.25 or 4 times fewer multiplications.
//
// The weights' transform is scaled up until it has no fractions, and then fits 16 bits, as the input's does. The sums
// wrap at 32 bits. That loses nothing, since it is all linear and the scaled result is known to fit.
#include <algorithm>

#include "ops/conv/methods.h"

namespace tidl::conv {
namespace {

constexpr int kMaxSize = 6;
constexpr int64_t kMaxBlockTiles = 30;

// The last row for 4x4 would be 24, which does not fit; the output transform makes up for it.
constexpr int16_t kWeightTransform2[4][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
constexpr int16_t kWeightTransform4[6][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};

class Winograd final : public Method {
 public:
  Winograd(const Filter& filter, const Array& weights, int tile, const Kernels& kernels)
      : filter_(filter),
        family_(kernels.family),
        kernels_(kernels.conv),
        panel_(family_.packing.panel),
        block_columns_(2 * panel_),
        transforms_(tile == 2 ? kernels_.winograd_2x2 : kernels_.winograd_4x4),
        tile_(tile),
        size_(tile + 2),
        words_(divide_up(filter.inputs, 2)),
        weights_(size_ * size_ * round_up(filter.outputs, block_columns_) * words_ * 2),
        padding_(filter.padding_pixel()) {
    pack(weights.as<int8_t>());
    if (kernels_.arrange_i16) kernels_.arrange_i16(weights_.data(), std::ssize(weights_));
  }

  Job prepare(const Geometry& geometry, int64_t input_pitch, ConvEpilogue epilogue,
              ScratchLayout shared) const override {
    Patches patches{.geometry = geometry, .pitch = input_pitch};
    const int64_t tiles_down = divide_up(geometry.y.output, tile_), tiles_across = divide_up(geometry.x.output, tile_);
    patches.across = even_part(tiles_across, kMaxBlockTiles, 1);
    patches.down = even_part(tiles_down, kMaxBlockTiles / patches.across, 1);
    const int64_t tiles = patches.across * patches.down;
    const int64_t count =
        geometry.images * divide_up(tiles_down, patches.down) * divide_up(tiles_across, patches.across);

    // With few patches, threads share one and split its columns, so that each reads only its share of the weights.
    const bool share = count < 4 && filter_.outputs > block_columns_;
    ScratchLayout layout;
    const int64_t channels = round_up(filter_.inputs, panel_);
    // An odd number of cache lines between places, or they would all compete for one set of the cache.
    patches.input_stride = (divide_up(tiles * channels, 32) | 1) * 32;
    patches.sums_stride = tiles * block_columns_ + 16;
    const int64_t transformed_size = size_ * size_ * patches.input_stride;
    const auto transformed =
        share ? shared.add<int16_t>(count * transformed_size) : layout.add<int16_t>(transformed_size);
    patches.sums = layout.add<int32_t>(size_ * size_ * patches.sums_stride);
    patches.pixels = layout.add<int32_t>(patches.across * tile_ * tile_ * block_columns_);
    epilogue.reserve(layout, patches.across * tile_ * block_columns_);
    for (int64_t tile = 0; tile < tiles; ++tile) patches.origins.push_back(tile * channels * sizeof(int16_t));

    auto run_all = [=, this](const Run& run) {
      if (!share) {
        return run.parallel(count, [&](int64_t index, std::byte* scratch) {
          const Patch patch = find_patch(patches, index);
          for (int64_t row = 0; row < patch.down; ++row)
            transform_row(run, patches, patch, row, transformed.at(scratch));
          for (int64_t column = 0; column < filter_.outputs; column += block_columns_) {
            compute(run, patches, patch, transformed.at(scratch), column, epilogue, scratch);
          }
        });
      }
      int16_t* all = transformed.at(run.shared_scratch);
      run.parallel(count * patches.down, [&](int64_t task, std::byte*) {
        const int64_t index = task / patches.down, row = task % patches.down;
        const Patch patch = find_patch(patches, index);
        if (row < patch.down) transform_row(run, patches, patch, row, all + index * transformed_size);
      });
      run.parallel(divide_up(filter_.outputs, block_columns_) * count, [&](int64_t task, std::byte* scratch) {
        const int64_t index = task % count, column = task / count * block_columns_;
        compute(run, patches, find_patch(patches, index), all + index * transformed_size, column, epilogue, scratch);
      });
    };
    return {.run = std::move(run_all), .thread_scratch = layout.bytes(), .shared_scratch = shared.bytes()};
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

  // Weights lie in the order in which they are read: [block of columns][place][panel][word][column][2].
  int64_t weight_index(int64_t column, int64_t place) const {
    const int64_t block = column / block_columns_ * size_ * size_ + place;
    return (block * block_columns_ + column % block_columns_) * words_ * 2;
  }

  void pack(std::span<const int8_t> stored) {
    constexpr int kColumns = 16, kWidth = 2 * kColumns;  // Taken together, so that the loops vectorise.
    const auto& transform = tile_ == 2 ? &kWeightTransform2[0] : &kWeightTransform4[0];
    for (int64_t column = 0; column < filter_.outputs; column += kColumns) {
      const int64_t first = weight_index(column / panel_ * panel_, 0) + column % panel_ * 2;
      const int64_t place_stride = weight_index(0, 1);
      for (int64_t word = 0; word < words_; ++word) {
        int16_t taps[3][3][kWidth] = {}, half[kMaxSize][3][kWidth];
        for (int i = 0; i < kWidth; ++i) {
          const int64_t output = column + i / 2, input = 2 * word + i % 2;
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
            int16_t* target = &weights_[first + (y * size_ + x) * place_stride + word * 2 * panel_];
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
  void transform_row(const Run& run, const Patches& patches, const Patch& patch, int64_t row, int16_t* target) const {
    const Axis &y = patches.geometry.y, &x = patches.geometry.x;
    const int64_t channels = round_up(filter_.inputs, panel_), top = patch.top + row * tile_ - y.before;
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
  void compute(const Run& run, const Patches& patches, const Patch& patch, const int16_t* transformed, int64_t column,
               const ConvEpilogue& epilogue, std::byte* scratch) const {
    const int64_t columns = std::min(block_columns_, filter_.outputs - column),
                  padded = round_up(columns, family_.lanes);
    int32_t *sums = patches.sums.at(scratch), *pixels = patches.pixels.at(scratch);
    const Segment whole{0, static_cast<int32_t>(words_), false};
    for (int64_t place = 0; place < size_ * size_; ++place) {
      const Product product{.input = reinterpret_cast<const std::byte*>(transformed + place * patches.input_stride),
                            .origins = patches.origins.data(),
                            .rows = patch.down * patch.across,
                            .segments = &whole,
                            .segment_count = 1,
                            .weights = reinterpret_cast<const std::byte*>(&weights_[weight_index(column, place)]),
                            .words = words_,
                            .columns = padded,
                            .depth = 0};
      kernels_.product_i16_sums(product, sums + place * patches.sums_stride, block_columns_);
    }

    const int64_t height = patches.geometry.y.output, width = patches.geometry.x.output;
    const int64_t line_pitch = patch.across * tile_ * block_columns_;
    for (int64_t row = 0; row < patch.down; ++row) {
      for (int64_t tile = 0; tile < patch.across; ++tile) {
        transforms_.output(sums + (row * patch.across + tile) * block_columns_, patches.sums_stride, padded,
                           pixels + tile * tile_ * block_columns_, block_columns_, line_pitch);
      }
      const int64_t top = patch.top + row * tile_;
      for (int64_t line = 0; line < std::min(tile_, height - top); ++line) {
        const Block block{(patch.image * height + top + line) * width + patch.left,
                          std::min(patch.across * tile_, width - patch.left), column, columns};
        epilogue.write(run, block, scratch, [&](const Epilogue& epilogue) {
          kernels_.drain(pixels + line * line_pitch, block_columns_, block.rows, columns, epilogue);
        });
      }
    }
  }

  const Filter& filter_;
  const Family& family_;
  const ConvKernels& kernels_;
  const int64_t panel_, block_columns_;
  const WinogradKernels transforms_;
  const int64_t tile_, size_, words_;
  AlignedVector<int16_t> weights_;
  const AlignedVector<std::byte> padding_;
};

}  // namespace

std::unique_ptr<Method> make_winograd(const Filter& filter, const Array& weights, int tile, const Kernels& kernels) {
  return std::make_unique<Winograd>(filter, weights, tile, kernels);
}

}  // namespace tidl::conv
