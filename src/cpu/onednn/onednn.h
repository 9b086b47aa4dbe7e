// What oneDNN computes for us. Only `version` exists in a build without it, so guard the rest with `kIsBuilt`.
#pragma once

#include <optional>
#include <string>
#include <type_traits>

#include "core/half.h"
#include "cpu/conv/problem.h"
#include "cpu/gemm/gemm.h"

namespace rushlight::cpu::onednn {

#ifdef RUSHLIGHT_ONEDNN
inline constexpr bool kIsBuilt = true;
#else
inline constexpr bool kIsBuilt = false;
#endif

std::optional<std::string> version();

/// The element types of the functions below. Sums are made in float32 for both.
template <class T>
inline constexpr bool kTakes = std::is_same_v<T, float> || std::is_same_v<T, BFloat16>;

/// Whether the library also takes the dense products and convolutions. For float32, our own kernels replace it only
/// where benchmarks/convolutions.py has shown them faster, and that has never run on AVX-512. For bfloat16, the
/// processor must multiply it natively: the library's emulation is slower than float32.
template <class T>
bool is_preferred();

/// These return false if the library cannot do the job, or only with its reference code. They leave the epilogue to
/// the caller, because the library's own activations turn NaN into numbers.
template <class T>
bool try_multiply(const Product<T>& product);
template <class T>
bool try_convolve(const ConvProblem<T>& problem);

/// Of the weight for the output's pass in float32, which may depend on the whole shape and on the threads. Nothing if
/// `try_convolve` would fail.
std::optional<PackedFormat> weight_format(const ConvShape& shape);
void pack_weight(float* to, const ConvShape& shape, const float* weight);

}  // namespace rushlight::cpu::onednn
