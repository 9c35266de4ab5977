#pragma once

#include "kernels/neon/tile_ops.h"
