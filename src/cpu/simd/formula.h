// Turns a formula from ops/formulas into a pointwise kernel.
//
// Include this after <hwy/foreach_target.h>. Its guard toggles, so that it is compiled once for each instruction set.
#if defined(RUSHLIGHT_CPU_SIMD_FORMULA_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_CPU_SIMD_FORMULA_H
#undef RUSHLIGHT_CPU_SIMD_FORMULA_H
#else
#define RUSHLIGHT_CPU_SIMD_FORMULA_H
#endif

#include <algorithm>

#include "cpu/pointwise.h"
#include "cpu/simd/halves.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

/// The compute types that a formula is compiled for.
enum class Domain : uint8_t { All, Floating, Integer };

/// The narrower types that it is compiled for too, because converting them would cost more than the formula does.
/// In a narrow integer it must give what it would give in int64 and then wrap.
enum class Widths : uint8_t {
  None = 0,
  Int32 = 1,
  Halves = 2,    ///< the 16-bit floats
  Integers = 5,  ///< int32, int16, int8, uint8 and bool
  Numbers = 7,   ///< all but bool
  Every = 15,
};

constexpr bool includes(Widths whole, Widths part) {
  return (static_cast<uint32_t>(whole) & static_cast<uint32_t>(part)) == static_cast<uint32_t>(part);
}

/// How many vectors of floats a formula is given at a time. A long one runs quicker if the compiler interleaves
/// several.
template <class Formula>
inline constexpr size_t kVectorsAbreast = 1;

template <class Result, class... Parameters>
std::index_sequence_for<Parameters...> parameter_indices(Result (*)(Parameters...));

/// Computes the last `count` elements, which are fewer than a vector holds, in padded copies.
template <class T, size_t Inputs>
HWY_NOINLINE void evaluate_rest(BlockFunction function, std::array<const void*, Inputs> inputs, uint32_t repeated,
                                T* output, int64_t count) {
  using Bits = hwy::UnsignedFromSize<sizeof(T)>;
  using V = Pack<Bits>;
  std::array<std::array<Bits, V::kLanes>, Inputs> padded;
  for (size_t i = 0; i < Inputs; ++i) {
    if (((repeated >> i) & 1U) != 0) continue;
    // Padding with 1 keeps the spare lanes of an integer division from raising.
    V::load(static_cast<const Bits*>(inputs[i]), count, std::bit_cast<Bits>(static_cast<T>(1))).store(padded[i].data());
    inputs[i] = padded[i].data();
  }
  function(inputs.data(), repeated, padded[0].data(), V::kLanes);
  V::load(padded[0].data()).store(reinterpret_cast<Bits*>(output), count);
}

/// Computes as many elements as a vector of `T` holds.
template <class Formula, class T, size_t... Input>
HWY_INLINE void evaluate_step(const std::array<const T*, sizeof...(Input)>& from, uint32_t repeated, T* to) {
  if constexpr (is_16_bit_float<T>) {
    const auto load = [&](size_t input) HWY_ATTR -> WidenedPair {
      if (((repeated >> input) & 1U) == 0) return load_pair(from[input]);
      const auto number = Pack<float>::load(reinterpret_cast<const float*>(from[input]));
      return {number, number};
    };
    const std::array<WidenedPair, sizeof...(Input)> pairs{load(Input)...};
    store_pair(to, {Formula::apply(pairs[Input].first...), Formula::apply(pairs[Input].second...)});
  } else if constexpr (std::is_same_v<T, bool>) {
    // Memory from outside may hold any byte where a bool belongs.
    using V = Pack<uint8_t>;
    const auto truth = [](V bytes) HWY_ATTR { return requires { Formula::kIsLogical; } ? bytes : lesser(1, bytes); };
    const V result = Formula::apply(truth(V::load(reinterpret_cast<const uint8_t*>(from[Input])))...);
    truth(result).store(reinterpret_cast<uint8_t*>(to));
  } else {
    Formula::apply(Pack<T>::load(from[Input])...).store(to);
  }
}

/// All are computed before the first is stored, as the compiler cannot move a load above a store that may alias it.
template <class T, class Next, size_t... Vector>
HWY_INLINE void store_abreast(T* to, const Next& next, std::index_sequence<Vector...> /*vectors*/) {
  const std::array results{(static_cast<void>(Vector), next())...};
  (results[Vector].store(to + Vector * Pack<T>::kLanes), ...);
}

/// With `HoistsNumbers`, there is a second loop for when all inputs but the first are repeated, which keeps them in
/// registers. That takes a quarter off the time of a cheap formula.
template <class Formula, class T, bool HoistsNumbers, size_t... Input>
HWY_FLATTEN void evaluate(const void* const* inputs, uint32_t repeated, void* output, int64_t count) {
  constexpr int64_t kStep = Pack<uint8_t>::kLanes / sizeof(T);
  constexpr uint32_t kAllButFirst = (1U << sizeof...(Input)) - 2;
  const int64_t whole = count & -kStep;
  const auto input = [&](size_t i) HWY_ATTR { return static_cast<const T*>(inputs[i]); };
  const auto is_dense = [&](size_t i) HWY_ATTR { return ((repeated >> i) & 1U) == 0; };
  T* to = static_cast<T*>(output);
  // The pointers are parameters: GCC would keep an array of them in a vector, and unpack it at every step.
  const auto sweep = [&](uint32_t fixed, auto... from) HWY_ATTR {
    int64_t i = 0;
    if constexpr (std::is_same_v<T, float> && kVectorsAbreast<Formula> > 1) {
      const auto next = [&]() HWY_ATTR {
        const Pack<T> result = Formula::apply(Pack<T>::load(from)...);
        ((from += ((fixed >> Input) & 1U) != 0 ? 0 : kStep), ...);
        return result;
      };
      for (; i + kStep * int64_t{kVectorsAbreast<Formula>} <= whole; i += kStep * kVectorsAbreast<Formula>)
        store_abreast(to + i, next, std::make_index_sequence<kVectorsAbreast<Formula>>());
    }
    const auto step = [&]() HWY_ATTR {
      evaluate_step<Formula, T, Input...>({from...}, fixed, to + i);
      ((from += ((fixed >> Input) & 1U) != 0 ? 0 : kStep), ...);
      i += kStep;
    };
    // Even a large array is often in cache, where the loop's own instructions would set a cheap formula's pace.
    if constexpr ((sizeof(T) == 1 && sizeof...(Input) == 1) || (std::is_same_v<T, float> && HoistsNumbers)) {
      while (i + 4 * kStep <= whole) {  // NOLINT(bugprone-infinite-loop): `step` moves on
        // Spelt out, since GCC ignores a request to unroll here.
        step();
        step();
        step();
        step();
      }
    }
    while (i != whole) step();  // NOLINT(bugprone-infinite-loop)
  };
  if (HoistsNumbers && kAllButFirst != 0 && repeated == kAllButFirst) {
    // Copies, which the stores cannot alias.
    std::array<std::array<T, kStep>, sizeof...(Input)> numbers;
    ((Input > 0 ? hwy::CopyBytes<sizeof(T) * kStep>(input(Input), numbers[Input].data()) : void()), ...);
    sweep(kAllButFirst, (Input > 0 ? numbers[Input].data() : input(0))...);
  } else {
    sweep(repeated, input(Input)...);
  }
  if (whole == count) return;
  evaluate_rest<T, sizeof...(Input)>(evaluate<Formula, T, HoistsNumbers, Input...>,
                                     {input(Input) + (is_dense(Input) ? whole : 0)...}, repeated, to + whole,
                                     count - whole);
}

template <class Formula, class T, bool HoistsNumbers = false, size_t... Input>
BlockFunction block_function(const Op& op, std::index_sequence<Input...> /*inputs*/) {
  check(op.schema().parameters.size() == sizeof...(Input), "the formula of ", op.name(),
        " does not match its signature");
  return evaluate<Formula, T, HoistsNumbers, Input...>;
}

/// `cost` is the work for one element, where an addition is 1.
template <class Formula, Domain Types = Domain::All, Widths Narrow = Widths::None>
BlockFunctions compile_formula(const Op& op, int64_t cost = 1) {
  using Inputs = decltype(parameter_indices(&Formula::template apply<Pack<float>>));
  // On the x86 baseline, which few processors are left with, they are not worth the time to compile.
  constexpr Widths kNarrow = HWY_TARGET == HWY_SSE2 ? Widths::None : Narrow;
  // Only functions of a few numbers are often called with one tensor.
  constexpr bool kHoists = includes(kNarrow, Widths::Numbers) && Inputs::size() <= 3;
  BlockFunctions functions{.cost = cost};
  if constexpr (Types != Domain::Integer) {
    functions.float32 = block_function<Formula, float, kHoists>(op, Inputs());
    functions.float64 = block_function<Formula, double>(op, Inputs());
    if constexpr (includes(kNarrow, Widths::Halves)) {
      functions.bfloat16 = block_function<Formula, BFloat16, kHoists>(op, Inputs());
      if constexpr (kHasVectorForm<Half>) functions.float16 = block_function<Formula, Half>(op, Inputs());
    }
  }
  if constexpr (Types != Domain::Floating) {
    functions.int64 = block_function<Formula, int64_t>(op, Inputs());
    if constexpr (includes(kNarrow, Widths::Int32))
      functions.int32 = block_function < Formula, int32_t, kHoists && Types == Domain::Integer > (op, Inputs());
    if constexpr (includes(kNarrow, Widths::Integers)) {
      functions.int16 = block_function<Formula, int16_t, kHoists>(op, Inputs());
      functions.int8 = block_function<Formula, int8_t, kHoists>(op, Inputs());
      functions.uint8 = block_function<Formula, uint8_t, kHoists>(op, Inputs());
    }
    if constexpr (kNarrow == Widths::Integers || kNarrow == Widths::Every)
      functions.boolean = block_function<Formula, bool>(op, Inputs());
  }
  return functions;
}

template <class Formula, Domain Types = Domain::All, Widths Narrow = Widths::None>
void implement_formula(const Op& op, int64_t cost = 1) {
  implement_pointwise(op, compile_formula<Formula, Types, Narrow>(op, cost));
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
