// Rushlight's C++ API. Include this header, and no other from its folder. docs/cpp.md is the manual.
#pragma once

#include "rushlight/autograd.h"
#include "rushlight/distributed.h"
#include "rushlight/graph.h"
#include "rushlight/library.h"
#include "rushlight/nn/layers.h"
#include "rushlight/nn/module.h"
#include "rushlight/operators.h"
#include "rushlight/optim.h"
#include "rushlight/safetensors.h"
#include "rushlight/settings.h"
#include "rushlight/tensor.h"

// Programs write `rushlight::Tensor`. The version keeps these names apart from the library's internal ones, and lets a
// later API live beside this one.
namespace rushlight {
using namespace v1;
}
