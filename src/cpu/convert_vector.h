// Conversions of dense runs that compilers do not vectorise by themselves.
#pragma once

#include <cstdint>

#include "core/half.h"

namespace rushlight::cpu {

void convert_run(float* to, const Half* from, int64_t count);
void convert_run(Half* to, const float* from, int64_t count);
void convert_run(BFloat16* to, const float* from, int64_t count);

}  // namespace rushlight::cpu
