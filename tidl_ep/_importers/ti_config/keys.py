"""What the keys of an import configuration mean, in TI's current dialect and in the older one of TDA2 and AM57."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..formats import IMPORTERS, importer_by_suffix
from ..interface import Importer
from .syntax import ConfigFile

_MODEL_TYPES = ("caffe", "tensorflow", "onnx", "tflite")  # in the order of TI's numbers
_COUNTS = range(-1, 1_000_001)
_OLDER_KEYS = ("sampleInData", "numSampleInData", "rawSampleInData", "preProcType")
_PROVIDER_TWINS = {
    "mixedPrecisionFactor": "advanced_options:mixed_precision_factor",
    "preQuantizedModel": "advanced_options:prequantized_model",
    "quantParamsPrototxtFile": "advanced_options:quant_params_proto_path",
    "logFileName": "advanced_options:log_file_name",
    "metaArchType": "object_detection:meta_arch_type",
    "metaLayersNamesList": "object_detection:meta_layers_names_list",
}
_NAME_LISTS = {
    "outputFeature16bitNamesList": "advanced_options:output_feature_16bit_names_list",
    "params16bitNamesList": "advanced_options:params_16bit_names_list",
}
_CALIBRATION_SWITCHES = {1: "activation_clipping", 2: "weight_clipping", 4: "bias_calibration"}
_OUTPUT_FORMAT_KEYS = ("outElementType", "outTensorScale", "outZeroPoint", "outElementSize")

_OTHER_KEYS = """
    modelType inputNetFile inputParamsFile outputNetFile outputParamsFile randParams numParamBits numFeatureBits
    quantizationStyle calibrationOption numFrames inWidth inHeight inNumChannels numBatches inDataNamesList
    outDataNamesList inDataNorm inMean inScale inDataFormat resizeWidth resizeHeight inResizeType inData inFileFormat
    inElementType rawDataInElementType inQuantFactor inTensorScale inZeroPoint inLayout outLayout postProcType
    postProcDataId debugTraceLevel writeTraceLevel inDIM1 inDIM2 inYuvFormat"""
# These steer TI's hardware, or details of TI's calibration that ours does not have.
_UNUSED_KEYS = """
    activationRangeMethod weightRangeMethod percentileActRangeShrink percentileWtRangeShrink biasCalibrationFactor
    biasCalibrationIterations numFramesBiasCalibration addDataConvertToNet foldBnInConv2D foldPreBnConv2D quantRoundAdd
    tidlStatsTool perfSimTool perfSimConfig graphVizTool modelDumpTool executeNetworkCompiler compileConstraintsFlag
    msmcSizeKB deviceName enableHighResOptimization inferenceMode numCores layersGroupId conv2dKernelType
    NetInElementType enableTFROptimization networkName mp16bitResolvedFeatureNamesList nativeLayerNamesList
    enableBiasFusion foldDepthToSpaceInConv2D foldEltWiseInConv2D foldMaxPoolInConv2D graphOptimizationLevel
    enableShapeFolding optimizeBatchNormHigherDims optimizeTopKAxis enableConcatNoOp actMethod actType
    softmax16BitScaleUpdate use16BitForTopK enableZeroPointForOutputDataConvert inDataPadInTIDL ddrLayers
    fileNameGrpInfo modelGroupId batchMode packetizeMode partialInitDuringCompile singleCoreLayersNames
    spatialSplitLayersNames channelSplitLayersNames forceSpatialSplitInLowLatencyMode forceBatchSplitInLowLatencyMode
    c7xFirmwareVersion enableCustomLayers ncTempInfoDir reserved inStrVal negativeTestUpdate configLine configParam"""
# A user who sets these expects a result, so a value other than TI's default draws a note.
_UNMET_KEYS = {
    "executeQuantsTool": (1, "ranges are always calibrated; inFileFormat = 4 does so without data"),
    "quantRangeExpansionFactor": (1, "calibration chooses its own margins"),
    "quantRangeUpdateFactor": (-1, "all frames count alike"),
    "outputNetQuantParamsPrototxtFile": (None, "quantParamsPrototxtFile writes the ranges if its file does not exist"),
}
_POST_PROCESSING = ("disabled", "classification", "detection", "segmentation")

KEYS = (*_OTHER_KEYS.split(), *_OLDER_KEYS, *_PROVIDER_TWINS, *_NAME_LISTS)
IGNORED_KEYS = (*_UNUSED_KEYS.split(), *_UNMET_KEYS, *_OUTPUT_FORMAT_KEYS)


@dataclass(frozen=True)
class Config:
    """Keys with a value for each input are read from `file` once the model's inputs are known."""

    file: ConfigFile
    older_dialect: bool
    importer: Importer
    model: Path
    weights: Path | None  # of a Caffe model
    network_file: Path
    parameters_file: Path
    data_kind: str  # "image", "list", "raw" or "random"
    data: Path | None
    frames: int | None  # None is all
    options: dict[str, object]
    post_processing: int
    post_processed_output: int
    trace_level: int  # as the provider's debug_level; 0 writes none


def read_config(path: Path, overrides: Mapping[str, object] | None = None) -> Config:
    file = ConfigFile(path, overrides or {})
    file.report_unknown((*KEYS, *IGNORED_KEYS))
    older = "inData" not in file and any(key in file for key in _OLDER_KEYS)
    if file.integer("randParams", (0, 1), 0):
        raise file.error("randParams", "random weights are not supported; set it to 0")
    for key in _OUTPUT_FORMAT_KEYS:
        if key in file:
            file.note(key, "ignored: outputs keep their ONNX types, and need no scale")
    for key, (default, reason) in _UNMET_KEYS.items():
        if key in file and (default is None or file.numbers(key) != [default]):
            file.note(key, f"ignored: {reason}")

    importer = _importer(file)
    data_kind, data, frames = _older_data(file) if older else _data(file)
    if max(file.integers("inYuvFormat", range(-1, 3)), default=-1) >= 0:
        if data_kind == "raw":
            raise file.error("inYuvFormat", "raw YUV frames are not read; give images, or raw frames without this key")
        file.note("inYuvFormat", "ignored: the prepared model takes RGB or BGR pixels")
    parameters = file.new_file("outputParamsFile", suffix="" if older else "1.bin")
    return Config(
        file=file,
        older_dialect=older,
        importer=importer,
        model=file.existing_file("inputNetFile"),
        weights=file.existing_file("inputParamsFile") if importer.weights_suffix else None,
        network_file=file.new_file("outputNetFile"),
        parameters_file=parameters,
        data_kind=data_kind,
        data=data,
        frames=frames,
        options=_bit_widths(file, older) | _calibration(file) | _twins(file),
        post_processing=file.choice("postProcType", _POST_PROCESSING),
        post_processed_output=file.integer("postProcDataId", range(1024), 0),
        trace_level=(0, 3, 3, 4)[file.integer("writeTraceLevel", range(4), 0)],
    )


def _importer(file: ConfigFile) -> Importer:
    """TI's default is Caffe, but a file that says what it is needs no modelType."""
    if "modelType" not in file:
        return importer_by_suffix(Path(file.text("inputNetFile") or "")) or IMPORTERS["caffe"]
    return IMPORTERS[_MODEL_TYPES[file.choice("modelType", _MODEL_TYPES)]]


def _frame_count(file: ConfigFile, key: str, default: int | None) -> int | None:
    count = file.integer(key, _COUNTS, -1)
    if count == 0:
        raise file.error(key, "calibration needs at least one frame")
    return default if count < 0 else count


def _data(file: ConfigFile) -> tuple[str, Path | None, int | None]:
    kinds = {0: "image", 1: "raw", 2: "list", 4: "random"}
    kind = kinds[file.integer("inFileFormat", kinds, 2)]
    if kind == "random":
        file.note("inFileFormat", "calibrating on random data is good for timing only")
    data = None if kind == "random" else file.existing_file("inData")
    return kind, data, _frame_count(file, "numFrames", None if kind == "list" else 1)


def _older_data(file: ConfigFile) -> tuple[str, Path, int | None]:
    kind = "raw" if file.integer("rawSampleInData", (0, 1), 0) else "image"
    return kind, file.existing_file("sampleInData"), _frame_count(file, "numSampleInData", 1)


def _bit_widths(file: ConfigFile, older: bool) -> dict[str, object]:
    weights = file.integer("numParamBits", (*range(4, 17), 32), 8)
    features = file.integer("numFeatureBits", (8, 16, 32), 8)
    if 32 in (weights, features):
        return {"tensor_bits": 32}
    # The older chips kept 8-bit features beside wide weights; the later ones cannot.
    wide = features == 16 or (weights > 8 and not older)
    if wide and weights <= 8:
        weights = 12
    return {"tensor_bits": 16 if wide else 8} | (
        {} if weights in (8, 16) else {"advanced_options:weight_bits": weights}
    )


def _calibration(file: ConfigFile) -> dict[str, object]:
    """A key that is left out gets our default, which is more accurate than TI's."""
    options: dict[str, object] = {}
    style = file.integer("quantizationStyle", range(5), 4)
    if style in (2, 3):
        options["advanced_options:quantization_scale_type"] = style - 2
    elif style < 2:
        file.note("quantizationStyle", "scales are calibrated once, and do not change from frame to frame")
    mask = file.integer("calibrationOption", range(256), 7)
    if mask & 7 == 0:
        options["accuracy_level"] = 0
    elif mask not in (7, 132):
        options |= {"accuracy_level": 9, "advanced_options:channel_wise_quantization": 1}
        options |= {f"advanced_options:{name}": int(bool(mask & bit)) for bit, name in _CALIBRATION_SWITCHES.items()}
    return options


def _twins(file: ConfigFile) -> dict[str, object]:
    options: dict[str, object] = {option: ",".join(file.names(key, r",\s")) for key, option in _NAME_LISTS.items()}
    for key, option in _PROVIDER_TWINS.items():
        if key.endswith(("File", "List", "Name")):
            options[option] = (file.text(key) or "").replace("\\", "/")
        else:
            options[option] = " ".join(f"{number:g}" for number in file.numbers(key))
    options["debug_level"] = file.integer("debugTraceLevel", range(3), 0) or ""
    return {option: value for option, value in options.items() if value != ""}
