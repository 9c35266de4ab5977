#include "kernels/row.h"

#include "kernels/portable/row_boxes.h"
#include "kernels/portable/row_lines.h"
#include "kernels/portable/row_matrices.h"
#include "kernels/portable/row_pixels.h"
#include "kernels/portable/row_windows.h"

namespace tidl::TIDL_FAMILY {

extern const RowKernels kRow;
const RowKernels kRow{
    .fold = lines::fold,
    .shift_and_scale = lines::shift_and_scale,
    .decay = lines::decay,
    .invert = lines::invert,
    .add_columns_u8 = lines::add_columns<uint8_t, uint16_t>,
    .add_columns_i16 = lines::add_columns<int16_t, int32_t>,
    .accumulate = windows::accumulate,
    .window_max_u8 = windows::max_of_codes<uint8_t>,
    .window_max_i16 = windows::max_of_codes<int16_t>,
    .window_max = windows::window_max,
    .window_mean = windows::fold_windows<false>,
    .interpolate = windows::interpolate,
    .blend = windows::blend,
    .pick_pixels = windows::pick_pixels<>,
    .blend_bytes = pixels::blend_bytes,
    .mix_pixels = pixels::mix_pixels,
    .multiply = matrices::multiply,
    .weigh_scores = matrices::weigh_scores,
    .weigh_scores_in_integers = matrices::weigh_scores_in_integers,
    .find_above = boxes::find_above,
    .overlaps = boxes::overlaps,
};

}  // namespace tidl::TIDL_FAMILY
