// Interleaving a link's eight vectors makes the longer formulas a sixth quicker, and on x86 GCC only does so if asked.
#ifndef __clang__
#pragma GCC optimize("schedule-insns", "sched-pressure", "fp-contract=off")
#endif

#include "cpu/fused/links.h"

#include <algorithm>
#include <map>

#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/exponential.h"
#include "ops/logic.h"
#include "ops/rounding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/fused/links.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/formula.h"
#include "cpu/simd/math.h"

namespace rushlight::cpu::fused {
void register_parts(DType lanes, const ChainParts& parts);
/// With `last_number`, the links are for calls whose last argument is that number.
void register_links(const Op& op, DType lanes, const FormulaLinks& links, std::optional<double> last_number);

}  // namespace rushlight::cpu::fused

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

// On the x86 baseline, which few processors are left with, links are not worth the time to compile.
#if HWY_TARGET != HWY_SSE2 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128

using fused::Link;
using Slots = std::byte* const*;

/// The elements from this chunk on.
struct Span {
  int64_t start;
  int64_t end;
};

template <class T, class = std::make_index_sequence<8>>
struct Chain;

/// Each link's last act is a call, which compilers turn into a jump. If one does not, chains are short enough for the
/// stack.
template <class T, size_t... Vector>
struct Chain<T, std::index_sequence<Vector...>> {
  using V = Pack<T>;
  template <size_t>
  using Held = V;
  using Code = void (*)(const Link*, Slots, Span, Held<Vector>...);
  static constexpr int64_t kElements = sizeof...(Vector) * V::kLanes;
  static_assert(fused::kChunkBytes % (kElements * sizeof(T)) == 0);

  static Link::Code erased(Code code) { return reinterpret_cast<Link::Code>(code); }

  static HWY_INLINE T* chunk(const Link::Operand& operand, Slots slots, Span span) {
    return reinterpret_cast<T*>(slots[operand.slot]) + (span.start & operand.mask);
  }

  static HWY_INLINE void enter(const Link* link, Slots slots, Span span, Held<Vector>... held) {
    reinterpret_cast<Code>(link->code)(link, slots, span, held...);
  }

  static void run(const Link* first, Slots slots, int64_t count) {
    for (int64_t start = 0; start < count; start += kElements) enter(first, slots, {start, count}, Held<Vector>(0)...);
#if HWY_ARCH_X86
    // The compiler leaves this to the callee, and a link cannot do it: the scalar code that follows would be slowed.
    _mm256_zeroupper();
#endif
  }

  static void end(const Link* /*link*/, Slots /*slots*/, Span /*span*/, Held<Vector>... /*held*/) {}

  static void load(const Link* link, Slots slots, Span span, Held<Vector>... /*held*/) {
    const T* from = chunk(link->operands[0], slots, span);
    enter(link + 1, slots, span, V::load(from + Vector * V::kLanes)...);
  }

  static HWY_NOINLINE void store_rest(const Link* link, Slots slots, Span span, Held<Vector>... held) {
    T* to = chunk(link->operands[0], slots, span);
    (held.store(to + Vector * V::kLanes, std::max<int64_t>(0, span.end - span.start - Vector * V::kLanes)), ...);
    enter(link + 1, slots, span, held...);
  }

  static void store(const Link* link, Slots slots, Span span, Held<Vector>... held) {
    T* to = chunk(link->operands[0], slots, span);
    (held.store(to + Vector * V::kLanes), ...);
    enter(link + 1, slots, span, held...);
  }

  static HWY_FLATTEN void store_exactly(const Link* link, Slots slots, Span span, Held<Vector>... held) {
    HWY_LIKELY(span.end - span.start >= kElements) ? store(link, slots, span, held...)
                                                   : store_rest(link, slots, span, held...);
  }

  template <class Formula, size_t Taken, size_t... Input>
  static HWY_FLATTEN void apply(const Link* link, Slots slots, Span span, Held<Vector>... held) {
    const auto compute = [&](V own, size_t vector) HWY_ATTR {
      return Formula::apply(
          (Input == Taken ? own : V::load(chunk(link->operands[Input], slots, span) + vector * V::kLanes))...);
    };
    enter(link + 1, slots, span, compute(held, Vector)...);
  }

  template <class Formula, size_t... Input>
  static fused::FormulaLinks links_of(std::index_sequence<Input...> /*inputs*/) {
    static_assert(sizeof...(Input) <= Link::kMostOperands);
    if constexpr (sizeof...(Input) > 1) {
      return {erased(apply<Formula, 0, Input...>), erased(apply<Formula, 1, Input...>)};
    } else {
      return {erased(apply<Formula, 0, Input...>), nullptr};
    }
  }

  static fused::ChainParts parts() { return {run, erased(load), erased(store), erased(store_exactly), erased(end)}; }
};

template <class Formula, class T>
fused::FormulaLinks links_of() {
  return Chain<T>::template links_of<Formula>(decltype(parameter_indices(&Formula::template apply<Pack<float>>))());
}

template <class Formula>
void implement_links(const Op& op, std::optional<double> last_number = {}) {
  fused::register_links(op, DType::Float32, links_of<Formula, float>(), last_number);
  fused::register_links(op, DType::Float64, links_of<Formula, double>(), last_number);
}

// What the files of formulas call. Those that name a cost are too long to repeat eight times.
template <class Formula, Domain Types = Domain::All, Widths = Widths::None>
void implement_formula(const Op& op) {
  if constexpr (Types != Domain::Integer) implement_links<Formula>(op);
}
template <class Formula, Domain = Domain::All, Widths = Widths::None>
void implement_formula(const Op& /*op*/, int64_t /*cost*/) {}

#include "ops/formulas/activation.h"
#include "ops/formulas/arithmetic.h"
#include "ops/formulas/exponential.h"
#include "ops/formulas/logic.h"
#include "ops/formulas/rounding.h"

/// A formula whose last parameter is known, and so is not loaded.
template <class Formula, int Last>
struct EndingIn {
  template <class V>
  static V apply(V a, V b) {
    return Formula::apply(a, b, V(Last));
  }
};

template <int Exponent>
struct WholePower {
  template <class V>
  static V apply(V x) {
    return Exponent == 2 ? x * x : x * x * x;
  }
};

/// The block functions of these are limited by latency, which eight vectors at once hide. Each takes kilobytes of code,
/// so only the commonest have links.
void implement_functions() {
  const auto add = [](const Op& op, const fused::FormulaLinks& links) {
    fused::register_links(op, DType::Float32, links, {});
  };
  add(ops::exp, links_of<Exp, float>());
  add(ops::log, links_of<Log, float>());
  add(ops::tanh, links_of<Tanh, float>());
  add(ops::sigmoid, links_of<Sigmoid, float>());
  add(ops::silu, links_of<Silu, float>());
  add(ops::tanh_gelu, links_of<TanhGelu, float>());
}

void implement_chains() {
  fused::register_parts(DType::Float32, Chain<float>::parts());
  fused::register_parts(DType::Float64, Chain<double>::parts());
  implement_activation_formulas();
  implement_arithmetic_formulas();
  implement_exponential_formulas();
  implement_logic_formulas();
  implement_rounding_formulas();
  implement_links<EndingIn<Add, 1>>(ops::add, 1);
  implement_links<EndingIn<Sub, 1>>(ops::sub, 1);
  implement_links<WholePower<2>>(ops::pow, 2);
  implement_links<WholePower<3>>(ops::pow, 3);
  implement_functions();
}

#else
void implement_chains() {}
#endif

}  // namespace
}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_chains)

#if HWY_ONCE
namespace rushlight::cpu::fused {
namespace {

struct Tables {
  std::map<DType, ChainParts> parts;

  std::map<std::tuple<const Op*, DType, std::optional<double>>, FormulaLinks> formulas;
};

Tables& tables() {
  static Tables all;
  return all;
}

template <class Map>
const typename Map::mapped_type* find_in(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found != map.end() ? &found->second : nullptr;
}

}  // namespace

void register_parts(DType lanes, const ChainParts& parts) { tables().parts[lanes] = parts; }

void register_links(const Op& op, DType lanes, const FormulaLinks& links, std::optional<double> last_number) {
  tables().formulas[{&op, lanes, last_number}] = links;
}

const ChainParts* chain_parts(DType lanes) { return find_in(tables().parts, lanes); }

const FormulaLinks* formula_links(const Op& op, Args numbers, DType lanes) {
  const bool ends_in_number = numbers.back().is_number() && !std::isnan(numbers.back().as<double>());
  const FormulaLinks* special =
      ends_in_number ? find_in(tables().formulas, {&op, lanes, numbers.back().as<double>()}) : nullptr;
  return special != nullptr ? special : find_in(tables().formulas, {&op, lanes, std::nullopt});
}

}  // namespace rushlight::cpu::fused
#endif
