// A detector's whole tail, as TI's prototxt describes it: from raw heads to a fixed number of rows.
//
// The rule is "suppress within each class, then keep the best rows". Meeting the candidates of all classes in one order
// of falling scores gives the same rows, and can stop when they are full. So only the boxes met by then are decoded.
#include <algorithm>
#include <limits>

#include "ops/select/anchors.h"
#include "ops/select/greedy.h"

namespace tidl {
namespace {

constexpr int64_t kColumns = 6;
constexpr int64_t kCellsPerTask = 1024;
constexpr int64_t kMaxRows = 1 << 20;

struct Piece {
  size_t grid;
  int64_t cell, end;
};

struct ClassState {
  KeptBoxes kept;
  int64_t met;
  float overlap_limit;
  int64_t next_row;
};

struct Found {
  Box box;
  float score;
  int32_t label;
};

struct Work {
  std::vector<Grid> grids;
  std::vector<Piece> pieces = {};
  int64_t blocks_per_class = 0;
  ScratchLayout::Part<uint64_t> keys = {};  // Each piece has room for all of its scores.
  ScratchLayout::Part<int64_t> lengths = {};
  ScratchLayout::Part<ClassState> states = {};
  ScratchLayout::Part<BoxBlock> kept = {};
  ScratchLayout::Part<Found> found = {};
  ScratchLayout::Part<float> scores = {};  // This and the next are a thread's own.
  ScratchLayout::Part<int32_t> positions = {};
};

class Detect : public Layer {
 public:
  explicit Detect(const LayerSource& source)
      : kernels_(source.kernels.row),
        anchors_(source),
        overlap_limit_(source.attributes.real("iou_threshold")),
        eta_(source.attributes.real("eta")),
        most_per_class_(source.attributes.integer("top_k", 1, kMaxElements)),
        most_of_all_(source.attributes.integer("top_k_all_classes", 1, kMaxElements)),
        rows_(source.attributes.integer("rows", 1, kMaxRows)) {
    source.require_counts(1, SIZE_MAX, 1);
    for (const auto& tensors : {source.inputs, source.outputs}) {
      for (const TensorDef* tensor : tensors) require(tensor->format.type == DType::f32, "it takes only floats");
    }
    require(0 <= overlap_limit_ && overlap_limit_ <= 1 && 0 < eta_ && eta_ <= 1,
            "its IoU threshold and its eta must be from 0 to 1");
    const auto unit = source.attributes.array("unit").as<float>();
    require(unit.size() == 2, "its unit must be a width and a height");
    std::ranges::copy(unit, unit_);
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    require(inputs[0].shape.size() == 4, "a head must have four axes");
    anchors_.grids(inputs);
    return {{inputs[0].shape[0], rows_, kColumns}};
  }

  Job prepare(Operands inputs, Operands outputs) const override {
    Work work{anchors_.grids(inputs)};
    for (size_t index = 0; index < work.grids.size(); ++index) {
      for (int64_t cell = 0, cells = work.grids[index].cells; cell < cells; cell += kCellsPerTask) {
        work.pieces.push_back({index, cell, std::min(cell + kCellsPerTask, cells)});
      }
    }
    const int64_t classes = anchors_.classes(), boxes = work.grids.back().first + work.grids.back().cells;
    work.blocks_per_class = KeptBoxes::blocks_for(std::min({rows_, most_per_class_, boxes}));
    ScratchLayout shared, own;
    work.keys = shared.add<uint64_t>(boxes * classes);
    work.lengths = shared.add<int64_t>(work.pieces.size());
    work.states = shared.add<ClassState>(classes);
    work.kept = shared.add<BoxBlock>(classes * work.blocks_per_class);
    work.found = shared.add<Found>(rows_);
    work.scores = own.add<float>(classes);
    work.positions = own.add<int32_t>(classes);
    const auto run = [this, work = std::move(work), images = outputs[0].shape[0]](const Run& run) {
      for (int64_t image = 0; image < images; ++image) {
        write_rows(work, run, image, suppress(work, run, image, list_candidates(work, run, image)));
      }
    };
    return {.run = run, .thread_scratch = own.bytes(), .shared_scratch = shared.bytes()};
  }

 private:
  int64_t list_candidates(const Work& work, const Run& run, int64_t image) const {
    uint64_t* keys = work.keys.at(run.shared_scratch);
    int64_t* lengths = work.lengths.at(run.shared_scratch);
    const auto start = [&](const Piece& piece) {
      return (work.grids[piece.grid].first + piece.cell) * anchors_.classes();
    };
    run.parallel(std::ssize(work.pieces), [&](int64_t index, std::byte* scratch) {
      const Piece& piece = work.pieces[index];
      lengths[index] = anchors_.list(run, work.grids[piece.grid], image, piece.cell, piece.end, work.scores.at(scratch),
                                     work.positions.at(scratch), keys + start(piece));
    });
    int64_t count = 0;
    for (const Piece& piece : work.pieces) {
      if (start(piece) != count) std::copy_n(keys + start(piece), *lengths, keys + count);
      count += *lengths++;
    }
    return count;
  }

  std::span<const Found> suppress(const Work& work, const Run& run, int64_t image, int64_t candidates) const {
    const uint32_t classes = anchors_.classes();
    ClassState* states = work.states.at(run.shared_scratch);
    for (uint32_t label = 0; label < classes; ++label) {
      states[label] = {{work.kept.at(run.shared_scratch) + label * work.blocks_per_class}, 0, overlap_limit_, 0};
    }
    Found* found = work.found.at(run.shared_scratch);
    Ranking ranking(work.keys.at(run.shared_scratch), candidates, 2 * rows_);
    int64_t count = 0;
    for (int64_t rank = 0; rank < std::min(candidates, most_of_all_) && count < rows_; ++rank) {
      const uint64_t key = ranking.at(rank);
      const int32_t label = index_in(key) % classes, number = index_in(key) / classes;
      ClassState& state = states[label];
      if (state.met++ >= most_per_class_) continue;
      const Grid& grid = std::ranges::upper_bound(work.grids, number, {}, &Grid::first)[-1];
      const Box box = anchors_.decode(run, grid, image, number - grid.first);
      if (!state.kept.admit(kernels_, box, state.overlap_limit)) continue;
      if (state.overlap_limit > 0.5f) state.overlap_limit *= eta_;
      found[count++] = {box, score_in(key), label};
    }
    return {found, static_cast<size_t>(count)};
  }

  // Class by class, and best first within a class. The unused rows follow.
  void write_rows(const Work& work, const Run& run, int64_t image, std::span<const Found> found) const {
    ClassState* states = work.states.at(run.shared_scratch);
    for (int64_t label = 1; label < anchors_.classes(); ++label) {
      states[label].next_row = states[label - 1].next_row + states[label - 1].kept.count;
    }
    const auto write = [&](int64_t row, std::initializer_list<float> values) {
      std::ranges::transform(values, run.output<float>(0) + (image * rows_ + row) * kColumns, [](float value) {
        return value == value ? value : std::numeric_limits<float>::quiet_NaN();
      });
    };
    for (const auto& [box, score, label] : found) {
      write(states[label].next_row++, {box.left / unit_[0], box.top / unit_[1], box.right / unit_[0],
                                       box.bottom / unit_[1], score, static_cast<float>(label)});
    }
    for (int64_t row = std::ssize(found); row < rows_; ++row) write(row, {-1, -1, -1, -1, 0, -1});
  }

  const RowKernels& kernels_;
  Anchors anchors_;
  float overlap_limit_, eta_;
  int64_t most_per_class_, most_of_all_, rows_;
  float unit_[2];
};

const bool registered = register_layer<Detect>(
    "detect",
    {.inputs = "heads; it gives rows of left, top, right, bottom, score and class",
     .formats = Formats::float_only,
     .attributes = {
         {"coding", Holds::text, kRequired, "`centre_size`, `yolo_v3`, `yolo_v5`, `yolo_x` or `distance_bins`"},
         {"scores", Holds::text, kRequired, "`sigmoid` or `softmax`"},
         {"classes", Holds::integer},
         {"background", Holds::integer, kRequired, "-1 for none"},
         {"channels", Holds::integers, kRequired, "ten for each anchor, as in `ops/select/anchors.h`"},
         {"priors", Holds::reals, kRequired, "likewise"},
         {"score_threshold", Holds::real},
         {"iou_threshold", Holds::real},
         {"eta", Holds::real},
         {"top_k", Holds::integer},
         {"top_k_all_classes", Holds::integer},
         {"rows", Holds::integer},
         {"unit", Holds::reals, kRequired, "what x and y are divided by"}}});

}  // namespace
}  // namespace tidl
