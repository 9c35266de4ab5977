#include "runtime/options.h"

namespace tidl {
namespace {

using enum OptionType;
using enum OptionUse;

constexpr std::string_view kHardware = "Concerns TI's hardware or its binaries.";
constexpr std::string_view kInternal = "An undocumented setting of TI's compiler.";
constexpr std::string_view kClosedForm = "Biases are corrected in closed form, in one pass.";

constexpr OptionSpec kTable[] = {
    {"artifacts_folder", both,
     "Where the artifacts go or come from. Unset, it is the model's path followed by `.tidl`; a model given as bytes "
     "needs it."},
    {"debug_level", both,
     "1 and above print each layer's time after every run. 3 also writes each layer's integer codes, and 4 and 5 its "
     "real values as well.",
     integer, "0", "0 to 6"},
    {"trace_folder", both, "Where `debug_level` writes traces. Unset, it is `/tmp`, as with TI's tools."},
    {"advanced_options:log_file_name", both, "A file to which messages are appended in place of standard error."},
    {"on_out_of_range", both,
     "What happens when a frame holds NaN or lies far outside the calibrated ranges: one warning for each tensor, an "
     "error, or nothing.",
     text, "warn", "warn, error, ignore"},

    {"tensor_bits", compile,
     "The width of weights and activations. 32 runs the same layers in float, and needs one frame.", integer, "8",
     "8, 16, 32"},
    {"target_db", compile,
     "The signal-to-noise ratio that every output must reach; the quickest network that does is chosen. Unset, it is "
     "a floor of 20 dB under the usual choice. 0 turns that off.",
     real, "", "0 to 120"},
    {"target_cpu", compile,
     "The [kernel family or board](performance.md#compiling-for-a-target) whose speed the quantizer weighs; unset, "
     "the mean of `avx2` and `avx512vnni`. The artifacts still run anywhere, with the same bits.",
     text},
    {"accuracy_level", compile,
     "1 and 2 use every accuracy pass. 0 is plain minimum and maximum with nearest rounding. 9 obeys the four switches "
     "below.",
     integer, "1", "0, 1, 2, 9"},
    {"advanced_options:activation_clipping", compile, "At level 9: choose each activation's range by its error.", flag,
     "1"},
    {"advanced_options:weight_clipping", compile, "At level 9: round weights with error compensation.", flag, "1"},
    {"advanced_options:bias_calibration", compile, "At level 9: move the mean error into the biases.", flag, "1"},
    {"advanced_options:channel_wise_quantization", compile,
     "At level 9: allow activations a scale for each channel. Weights always have one for each output channel.", flag,
     "0"},
    {"advanced_options:calibration_frames", compile, "The number of runs after which the artifacts are written.",
     integer, "20", "1 to 1000000"},
    {"advanced_options:quantization_scale_type", compile,
     "4 and 3 allow zero points and a scale for each channel. 0 makes activations symmetric with one scale for each "
     "tensor, and 1 also makes that scale a power of two.",
     integer, "4", "0, 1, 3, 4"},
    {"advanced_options:weight_bits", compile, "The width of all weights, where it should differ from `tensor_bits`.",
     integer, "", "4 to 16"},
    {"advanced_options:output_feature_16bit_names_list", compile,
     "Tensors to hold in 16 bits, as are the weights that produce them.", names},
    {"advanced_options:params_16bit_names_list", compile,
     "Layers, named by their output tensors, whose weights alone get 16 bits.", names},
    {"advanced_options:mixed_precision_factor", compile,
     "The latency allowed, relative to 8 bits throughout, for promoting tensors to 16 bits. 1 forbids promotion, and "
     "-1 leaves it to the quantizer.",
     real, "-1"},
    {"advanced_options:prequantized_model", compile,
     "Says that the model is in QDQ form. Its scales are kept with or without this option.", flag, "0"},
    {"advanced_options:quant_params_proto_path", compile,
     "A text file of activation ranges: read if it exists, and otherwise written after calibration."},

    {"max_num_subgraphs", compile, "The most subgraphs to offload. Unset, there is no limit.", integer, "",
     "0 to 1000000"},
    {"advanced_options:max_num_subgraph_nodes", compile, "Larger subgraphs are cut. Unset, there is no limit.", integer,
     "", "1 to 1000000000"},
    {"deny_list:layer_type", compile, "ONNX operator types that stay on the CPU provider.", names},
    {"deny_list", compile, "The older spelling of `deny_list:layer_type`.", names},
    {"deny_list:layer_name", compile,
     "Nodes that stay on the CPU provider. An unnamed node goes by the name of its first output.", names},
    {"allow_list:layer_name", compile, "The only nodes to offload. It cannot be combined with a deny list.", names},

    {"object_detection:meta_layers_names_list", detection,
     "TI's prototxt of a detector. Its decoding and suppression replace the model's own tail."},
    {"object_detection:meta_arch_type", detection,
     "The family: 3, 4, 5, 6 or 8. The prototxt itself decides among those. With any other, it is not obeyed.", integer,
     "", "0 to 10"},
    {"object_detection:confidence_threshold", detection, "The least score of a row, in place of the prototxt's.", real,
     "", "0 to 1"},
    {"object_detection:nms_threshold", detection, "The greatest overlap within a class, in place of the prototxt's.",
     real, "", "0 to 1"},
    {"object_detection:top_k", detection, "The most candidates of a class, in place of the prototxt's.", integer, "",
     "1 to 1000000000"},
    {"object_detection:keep_top_k", detection, "The number of rows, in place of the prototxt's.", integer, "",
     "1 to 1048576"},
    {"object_detection:nms_type", detection, "0 is upright boxes. With any other, the prototxt is not obeyed.", integer,
     "", "0, 1, 2"},
    {"object_detection:on_mismatch", detection,
     "What happens when the prototxt decodes otherwise than the model's own tail.", text, "error", "error, warn"},

    {"advanced_options:calibration_iterations", none, kClosedForm},
    {"bias_calibration_factor", none, kClosedForm},
    {"model_type", none, "Detectors need no declaration."},
    {"max_dynamic_dims", none, "Shapes are settled at run time and need no bounds."},
    {"advanced_options:pre_batchnorm_fold", none, "A normalisation is folded wherever that is exact."},
    {"advanced_options:enable_tfr_optimization", none, "Transformers need no setting of their own."},
    {"advanced_options:net_inelement_type", none, "Inputs keep their ONNX types."},
    {"advanced_options:network_name", none, "Subgraphs and their files are always numbered `subgraph_<n>`."},
    {"advanced_options:trace_base_name", none, "`trace_folder` says where traces go, and their names are fixed."},
    {"onnxruntime:graph_optimization_level", none, "TI's wrappers apply it to the session's own options."},
    {"advanced_options:enable_custom_layers", none, "Custom layers are ONNX Runtime's custom operators."},
    {"advanced_options:custom_layers_names_list", none, "Custom layers are ONNX Runtime's custom operators."},

    {"tidl_tools_path", none, kHardware},
    {"platform", none, kHardware},
    {"soc", none, kHardware},
    {"version", none, kHardware},
    {"import", none, kHardware},
    {"c7x_codegen", none, kHardware},
    {"core_number", none, kHardware},
    {"core_start_idx", none, kHardware},
    {"priority", none, kHardware},
    {"max_pre_empt_delay", none, kHardware},
    {"advanced_options:c7x_codegen", none, kHardware},
    {"advanced_options:flow_ctrl", none, kHardware},
    {"advanced_options:bias_clipping", none, kHardware},
    {"advanced_options:add_data_convert_ops", none, kHardware},
    {"advanced_options:inference_mode", none, kHardware},
    {"advanced_options:num_cores", none, kHardware},
    {"advanced_options:temp_buffer_dir", none, kHardware},
    {"advanced_options:nc_temp_info_dir", none, kHardware},
    {"advanced_options:c7x_firmware_version", none, kHardware},
    {"advanced_options:high_resolution_optimization", none, kHardware},
    {"advanced_options:batch_mode", none, kHardware},
    {"advanced_options:packetize_mode", none, kHardware},
    {"advanced_options:partial_init_during_compile", none, kHardware},
    {"advanced_options:enable_shape_folding", none, kHardware},
    {"advanced_options:optimize_batchnorm_higherdims", none, kHardware},
    {"advanced_options:enable_rt_multi_subgraph_support", none, kHardware},
    {"advanced_options:single_core_layers_names_list", none, kHardware},
    {"advanced_options:m_spatial_split_layers_names_list", none, kHardware},
    {"advanced_options:m_channel_split_layers_names_list", none, kHardware},

    {"inference_precision_mode", none, kInternal},
    {"ti_internal_nc_flag", none, kInternal},
    {"ti_internal_reserved_1", none, kInternal},
    {"ti_internal_reserved_2", none, kInternal},
    {"advanced_options:model_group_id", none, kInternal},
    {"advanced_options:graph_optimization_level", none, kInternal},
    {"advanced_options:enable_concat_no_op", none, kInternal},
    {"advanced_options:softmax16BitScaleUpdate", none, kInternal},
    {"advanced_options:use16BitForTopK", none, kInternal},
    {"advanced_options:native_layer_names_list", none, kInternal},
    {"advanced_options:mp_16bit_resolved_feature_names_list", none, kInternal},
    {"advanced_options:copy_tensor_quant_spec", none, kInternal},
};

}  // namespace

std::span<const OptionSpec> option_table() { return kTable; }

}  // namespace tidl
