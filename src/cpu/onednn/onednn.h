// What oneDNN computes for us. Only `version` exists in a build without it, so guard the rest with `kIsBuilt`.
#pragma once

#include <optional>
#include <string>

#include "cpu/conv/problem.h"
#include "cpu/gemm/gemm.h"

namespace rushlight::cpu::onednn {

#ifdef RUSHLIGHT_ONEDNN
inline constexpr bool kIsBuilt = true;
#else
inline constexpr bool kIsBuilt = false;
#endif

std::optional<std::string> version();

/// Whether the library also takes the dense products and convolutions. Our own kernels replace it only where
/// benchmarks/convolutions.py has shown them faster, and that has never run on AVX-512.
bool is_preferred();

/// These return false if the library cannot do the job.
bool try_multiply(const Product<float>& product);
bool try_convolve(const ConvProblem<float>& problem);

}  // namespace rushlight::cpu::onednn
