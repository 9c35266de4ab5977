// A convolution as one matrix product. With the padding written around the input, every output pixel reads the same
// pattern of segments from its own origin, so nothing is unrolled into a larger matrix.
#include <algorithm>
#include <cstring>

#include "ops/conv/methods.h"

namespace tidl::conv {
namespace {

constexpr int64_t kRowUnit = 12;             // A multiple of the kernels' tile heights.
constexpr int64_t kColumnUnit = 2 * kPanel;  // And of their widths.
constexpr int64_t kMaxBlockRows = 384;
constexpr int64_t kLeastTasks = 12;
constexpr int64_t kCachedInputBytes = 8 << 10;
constexpr int64_t kCachedWeightBytes = 192 << 10;

// Copies the input, padded and widened, into the shared scratch.
struct Staging {
  void run(const Run& run) const {
    const int64_t lines = geometry.images * geometry.y.padded();
    const int64_t parts = divide_up(geometry.x.padded(), kPartBytes / pixel_bytes + 1);
    const int64_t lines_per_task = kPartBytes / (geometry.x.padded() * pixel_bytes) + 1;
    run.parallel(divide_up(lines, lines_per_task) * parts, [&](int64_t task, std::byte*) {
      const int64_t first = task / parts * lines_per_task, part = task % parts;
      for (int64_t line = first; line < std::min(lines, first + lines_per_task); ++line) {
        copy(run, line, geometry.x.padded() * part / parts, geometry.x.padded() * (part + 1) / parts);
      }
    });
  }

  void copy(const Run& run, int64_t line, int64_t begin, int64_t end) const {
    const Axis &y = geometry.y, &x = geometry.x;
    std::byte* target = image.at(run.shared_scratch) + line * x.padded() * pixel_bytes;
    const int64_t source_y = line % y.padded() - y.before;
    const bool inside = source_y >= 0 && source_y < y.input;
    const int64_t left = inside ? std::clamp(x.before, begin, end) : end;
    const int64_t right = inside ? std::clamp(x.before + x.input, begin, end) : end;
    for (int64_t i = begin; i < left; ++i) std::memcpy(target + i * pixel_bytes, padding, pixel_bytes);
    for (int64_t i = right; i < end; ++i) std::memcpy(target + i * pixel_bytes, padding, pixel_bytes);
    const int64_t source_line = (line / y.padded() * y.input + source_y) * x.input - x.before;
    const int64_t together = source_pitch == source_bytes ? right - left : 1;
    for (int64_t i = left; i < right; i += together) {
      const std::byte* source = run.inputs[0] + (source_line + i) * source_pitch;
      if (source_bytes == pixel_bytes) {
        std::memcpy(target + i * pixel_bytes, source, together * source_bytes);
      } else {
        kernels->widen(reinterpret_cast<const uint8_t*>(source), together * source_bytes,
                       reinterpret_cast<int16_t*>(target + i * pixel_bytes));
      }
    }
  }

  static constexpr int64_t kPartBytes = 16 << 10;

  Geometry geometry;
  int64_t source_bytes, source_pitch, pixel_bytes;
  const std::byte* padding;
  const ConvKernels* kernels;
  ScratchLayout::Part<std::byte> image;
};

// Where each of `count` output pixels, from `first` on, starts in the padded input.
void find_origins(const Geometry& geometry, int64_t pitch, int64_t first, int64_t count, int64_t* origins) {
  const Axis &y = geometry.y, &x = geometry.x;
  int64_t line = first / x.output, column = first % x.output;
  for (; count > 0; ++line, column = 0) {
    const int64_t top = line / y.output * y.padded() + line % y.output * y.stride;
    const int64_t step = x.stride * pitch, across = std::min(count, x.output - column);
    int64_t origin = (top * x.padded() + column * x.stride) * pitch;
#pragma GCC unroll 4
    for (int64_t i = 0; i < across; ++i, origin += step) origins[i] = origin;
    origins += across, count -= across;
  }
}

class Direct final : public Method {
 public:
  Direct(const Filter& filter, PackedFilter packed, const ConvKernels& kernels)
      : filter_(filter),
        packed_(std::move(packed)),
        kernels_(kernels),
        padding_(filter.padding_pixel(packed_.input_type)) {}

  Job prepare(const Geometry& geometry, int64_t input_pitch, Outlet outlet, ScratchLayout shared) const override {
    const std::optional<Staging> staging = plan_staging(geometry, input_pitch, shared);
    const int64_t element = size_of(packed_.input_type), pitch = (staging ? filter_.inputs : input_pitch) * element;
    std::vector<Segment> segments;
    for (const PackedFilter::Piece& piece : packed_.pieces) {
      const int64_t pixel = piece.tap_y * geometry.y.dilation * geometry.x.padded() + piece.tap_x * geometry.x.dilation;
      segments.push_back({pixel * pitch + 4 * int64_t{piece.first_step}, piece.steps, piece.carry});
    }

    const int64_t pixels = geometry.pixels(), columns = packed_.group_outputs;
    const std::pair size = block_size(pixels, outlet);
    const int64_t block_rows = size.first, block_columns = size.second;
    const int64_t row_blocks = divide_up(pixels, block_rows), group_blocks = divide_up(columns, block_columns);
    const int64_t column_blocks = packed_.groups * group_blocks;
    // Whichever of weights and input is larger passes through the cache, and through each thread, only once.
    const int64_t input_bytes = geometry.images * geometry.y.input * geometry.x.input * filter_.inputs * element;
    const bool by_columns = std::ssize(packed_.data) > std::max(kCachedWeightBytes, input_bytes);

    // Where output and input pixels go in step, all blocks have the origins of the first.
    const bool in_step = filter_.pointwise();
    std::vector<int64_t> first_origins(in_step ? std::min(block_rows, pixels) : 0);
    find_origins(geometry, pitch, 0, std::ssize(first_origins), first_origins.data());

    ScratchLayout layout;
    const auto origins = layout.add<int64_t>(in_step ? 0 : block_rows);
    outlet.reserve(layout, block_rows * block_columns);
    auto run_all = [=, this](const Run& run) {
      if (staging) staging->run(run);
      const std::byte* input = staging ? staging->image.at(run.shared_scratch) : run.inputs[0];
      run.parallel(row_blocks * column_blocks, [&](int64_t task, std::byte* scratch) {
        const int64_t row = (by_columns ? task % row_blocks : task / column_blocks) * block_rows;
        const int64_t column_block = by_columns ? task / row_blocks : task % column_blocks;
        const int64_t group = column_block / group_blocks, column = column_block % group_blocks * block_columns;
        const Block block{row, std::min(block_rows, pixels - row), group * columns + column,
                          std::min(block_columns, columns - column)};
        if (!in_step) find_origins(geometry, pitch, row, block.rows, origins.at(scratch));
        const int64_t channel = channelwise() ? column : group * packed_.group_inputs;
        const Product product{.input = input + (in_step ? row * pitch : 0) + channel * element,
                              .origins = in_step ? first_origins.data() : origins.at(scratch),
                              .rows = block.rows,
                              .segments = segments.data(),
                              .segment_count = std::ssize(segments),
                              .weights = packed_.panel(group, column),
                              .steps = packed_.steps,
                              .columns = block.channels,
                              .depth = packed_.depth};
        outlet.write(run, block, scratch, [&](const Sink& sink) { multiply(product, sink); });
      });
    };
    return {.run = std::move(run_all),
            .thread_scratch = layout.bytes(),
            .shared_scratch = shared.bytes(),
            .method = name()};
  }

 private:
  bool channelwise() const { return filter_.depthwise() && !filter_.quantized(); }

  // The rows and columns of a task.
  std::pair<int64_t, int64_t> block_size(int64_t pixels, const Outlet& outlet) const {
    const int64_t columns = packed_.group_outputs;
    const int64_t share = pixels * filter_.outputs / kLeastTasks;
    const bool narrow = share < Outlet::kBlockValues && pixels * kColumnUnit <= Outlet::kBlockValues;
    const int64_t most_columns = kColumnUnit * (narrow ? 1 : columns <= 3 * kColumnUnit ? 3 : 2);
    const int64_t block_columns = std::min(columns, most_columns);
    int64_t most_rows = Outlet::kBlockValues / block_columns;
    // Codes need no buffer, so a shallow layer can spread the cost of starting a block over more of them.
    if (outlet.direct()) {
      most_rows = std::max(most_rows, std::min(kCachedInputBytes / (4 * packed_.steps), share / block_columns));
    }
    return {even_part(pixels, std::min(kMaxBlockRows, most_rows), kRowUnit), block_columns};
  }

  std::optional<Staging> plan_staging(const Geometry& geometry, int64_t input_pitch, ScratchLayout& shared) const {
    const bool padded = geometry.y.padded() > geometry.y.input || geometry.x.padded() > geometry.x.input;
    const bool usable =
        packed_.input_type == filter_.input_format.type && (!packed_.joined_taps || input_pitch == filter_.inputs);
    // The float depthwise kernel reads whole panels, and float tensors have no slack.
    if (!padded && usable && !channelwise()) return std::nullopt;
    const int64_t source_size = size_of(filter_.input_format.type);
    const int64_t pixel_bytes = filter_.inputs * size_of(packed_.input_type);
    return Staging{
        .geometry = geometry,
        .source_bytes = filter_.inputs * source_size,
        .source_pitch = input_pitch * source_size,
        .pixel_bytes = pixel_bytes,
        .padding = padding_.data(),
        .kernels = &kernels_,
        .image = shared.add<std::byte>(geometry.images * geometry.y.padded() * geometry.x.padded() * pixel_bytes)};
  }

  void multiply(const Product& product, const Sink& sink) const {
    if (packed_.input_type == DType::u8) return kernels_.product_u8(product, sink);
    if (packed_.input_type == DType::i16) return kernels_.product_i16(product, sink);
    (channelwise() ? kernels_.depthwise_f32 : kernels_.product_f32)(product, sink.biases, sink.values);
  }

  std::string name() const {
    const std::string kind = std::string("direct ") + name_of(packed_.input_type);
    return packed_.depth ? kind + ", depth " + std::to_string(packed_.depth) : kind;
  }

  const Filter& filter_;
  const PackedFilter packed_;
  const ConvKernels& kernels_;
  const AlignedVector<std::byte> padding_;
};

}  // namespace

std::unique_ptr<Method> make_direct(const Filter& filter, PackedFilter packed, const ConvKernels& kernels) {
  return std::make_unique<Direct>(filter, std::move(packed), kernels);
}

}  // namespace tidl::conv
