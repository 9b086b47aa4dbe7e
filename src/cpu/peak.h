#pragma once

namespace rushlight::cpu {

/// The float32 operations per second of all threads together, in a loop of nothing but multiply-adds. No product can be
/// faster. It takes some hundredths of a second.
double measure_peak_flops();

}  // namespace rushlight::cpu
