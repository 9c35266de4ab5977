// The path by which programs for TI's ONNX Runtime include this header. Stock releases have it in one flat folder.
#pragma once

#include <onnxruntime_c_api.h>
