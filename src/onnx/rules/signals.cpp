// Fourier transforms and the mel scale.
#include <algorithm>
#include <cmath>

#include "onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/complex.h"
#include "ops/fourier.h"
#include "ops/precision.h"
#include "ops/reshape.h"
#include "ops/views.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

/// The last dimension holds a real number, or the two parts of a complex one.
Tensor numbers_of(const Tensor& signal) {
  check(signal.dim() >= 2 && (signal.size(-1) == 1 || signal.size(-1) == 2),
        "expected a signal whose last dimension is 1 or 2, but got the shape ", signal.sizes());
  const Tensor wide = widened(signal);
  return wide.size(-1) == 1 ? squeeze(wide, -1) : complex(select(wide, -1, 0), select(wide, -1, 1));
}

Tensor parts_of(const Tensor& numbers, DType dtype) {
  return in_dtype(is_complex(numbers.dtype()) ? view_as_real(numbers) : unsqueeze(numbers, -1), dtype);
}

Tensor transform(const Call& call) {
  const Tensor numbers = numbers_of(call[0]);
  const int64_t axis = call.wrap(call.has(2) ? read_integer(call[2]) : call.has("axis") ? call.integer("axis") : -2);
  const Value length = call.has(1) ? Value(read_integer(call[1])) : Value();
  const Op& op = call.flag("onesided") ? (call.flag("inverse") ? fft_irfft : fft_rfft)
                                       : (call.flag("inverse") ? fft_ifft : fft_fft);
  return parts_of(op(numbers, length, axis), call[0].dtype());
}

Tensor transform_frames(const Call& call) {
  const Tensor signal = call[0].dim() == 2 ? widened(call[0]) : numbers_of(call[0]);
  const int64_t length = call.has(3) ? read_integer(call[3]) : call.has(2) ? call[2].numel() : signal.size(1);
  Tensor frames = unfold(signal, 1, length, read_integer(call[1]));
  if (call.has(2)) {
    check(call[2].sizes() == Ints{length}, "expected a window of ", length, " elements, but got ", call[2].sizes());
    frames = frames * widened(call[2]);
  }
  return parts_of((call.flag("onesided") ? fft_rfft : fft_fft)(frames), call[0].dtype());
}

Tensor mel_weights(const Call& call) {
  const int64_t bands = read_integer(call[0]);
  const int64_t length = read_integer(call[1]);
  const auto rate = read_scalar(call[2]).to<double>();
  const auto lowest = read_scalar(call[3]).to<double>();
  const auto highest = read_scalar(call[4]).to<double>();
  check(length > 0 && rate > 0 && lowest >= 0 && lowest <= highest && highest <= rate, "the band from ", lowest, " to ",
        highest, " Hz does not suit ", length, " samples at ", rate, " Hz");
  const Dims shape{length / 2 + 1, bands};
  std::vector<double> weights(checked_numel(shape));
  const auto mel = [](double hertz) { return std::log10(1 + hertz / 700); };
  const auto bin_of = [&](int64_t edge) {
    const double place =
        mel(lowest) + (mel(highest) - mel(lowest)) * static_cast<double>(edge) / static_cast<double>(bands + 2);
    return static_cast<int64_t>(static_cast<double>(length + 1) * 700 * (std::pow(10, place) - 1) / rate);
  };
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t first = bin_of(band);
    const int64_t peak = bin_of(band + 1);
    const int64_t last = bin_of(band + 2);
    for (int64_t bin = first; bin <= std::min(last, shape[0] - 1); ++bin) {
      const int64_t foot = bin < peak ? first : last;
      weights[bin * bands + band] =
          bin == peak ? 1 : static_cast<double>(std::abs(bin - foot)) / static_cast<double>(std::abs(peak - foot));
    }
  }
  return reshape(real_tensor(weights, call.dtype(), call.device()), shape);
}

const Family family{
    {"DFT", transform, {.roles = "-hh"}},
    {"STFT", transform_frames, {.roles = "-hch"}},
    {"MelWeightMatrix", mel_weights, {.roles = "hhhhh"}},
};

}  // namespace
}  // namespace rushlight::onnx
