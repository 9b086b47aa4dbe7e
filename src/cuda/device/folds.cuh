// How elements become a total. `merge` must be associative, and `start` neutral. `finish` writes the results from the
// state, the number of elements and the reduction's setting.
#pragma once

namespace rushlight::cuda {

// What some folds are given in place of the elements.

void nonzero_flag(auto& term, auto x) { term = cast<bool>(x); }

template <class T>
void number_or_zero(T& term, auto x) {
  term = widen(x) == widen(x) ? cast<T>(x) : 0;
}

template <class T>
void square(T& term, auto x) {
  term = cast<T>(x) * cast<T>(x);
}

/// For the folds whose state is like an element, and is the result.
template <class Fold, class T>
struct PlainFold {
  using Element = T;
  using State = T;
  static T add(T total, T element) { return Fold::merge(total, element); }
  static void finish(T total, int64_t, double, auto& result) { assign(result, total); }
};

template <class T>
struct Sum : PlainFold<Sum<T>, T> {
  static T start() { return 0; }
  static T merge(T a, T b) { return a + b; }
};

template <class T>
struct Mean : Sum<T> {
  static void finish(T total, int64_t length, double, auto& result) { assign(result, total / static_cast<T>(length)); }
};

template <class T>
struct RootOfSum : Sum<T> {
  static void finish(T total, int64_t, double, auto& result) { assign(result, sqrt(total)); }
};

template <class T>
struct Product : PlainFold<Product<T>, T> {
  static T start() { return 1; }
  static T merge(T a, T b) { return a * b; }
};

struct Any : PlainFold<Any, bool> {
  static bool start() { return false; }
  static bool merge(bool a, bool b) { return a | b; }
};

struct All : PlainFold<All, bool> {
  static bool start() { return true; }
  static bool merge(bool a, bool b) { return a & b; }
};

/// NaN beats every number.
template <class T, bool IsGreatest>
struct Extreme : PlainFold<Extreme<T, IsGreatest>, T> {
  static bool beats(T a, T b) { return (IsGreatest ? a > b : a < b) || (a != a && b == b); }
  static T start() {
    if constexpr (kIsFloating<T>) {
      return IsGreatest ? -infinity<T>() : infinity<T>();
    } else {
      return IsGreatest ? -0x7fffffffffffffff - 1 : 0x7fffffffffffffff;
    }
  }
  static T merge(T a, T b) { return beats(b, a) ? b : a; }
};

template <class T>
struct Ranked {
  T value;
  int64_t position;
};

template <class T>
void with_position(Ranked<T>& ranked, auto element, int64_t position) {
  ranked = {cast<T>(element), position};
}

/// Of equal elements the first wins, or with `IsLast` the last.
template <class T, bool IsGreatest, bool IsLast = false>
struct PlacedExtreme : PlainFold<PlacedExtreme<T, IsGreatest, IsLast>, Ranked<T>> {
  using Values = Extreme<T, IsGreatest>;
  static Ranked<T> start() { return {Values::start(), IsLast ? -1 : 0x7fffffffffffffff}; }
  static Ranked<T> merge(Ranked<T> a, Ranked<T> b) {
    const bool wins_a_tie = IsLast ? b.position > a.position : b.position < a.position;
    return Values::beats(b.value, a.value) || (wins_a_tie && !Values::beats(a.value, b.value)) ? b : a;
  }
  static void finish(Ranked<T> best, int64_t, double, int64_t& position) { position = best.position; }
  static void finish(Ranked<T> best, int64_t, double, auto& value, int64_t& position) {
    assign(value, best.value);
    position = best.position;
  }
};

/// Sums about one of the elements: E[x²] − E[x]² cancels when the mean dwarfs the spread. Unlike Welford's update,
/// this divides only at the end.
struct Moments {
  using Element = double;
  struct State {
    double count, centre, sum, squares;

    double mean() const { return centre + sum / count; }
    double squared_deviations() const {
      const double total = squares - sum * (sum / count);
      return total < 0 ? 0 : total;
    }
  };

  static State start() { return {}; }
  static State add(State state, double x) {
    if (state.count == 0 && fabs(x) < infinity<double>()) state.centre = x;
    const double offset = x - state.centre;
    return {state.count + 1, state.centre, state.sum + offset, fma(offset, offset, state.squares)};
  }
  static State merge(State a, State b) {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const double shift = b.centre - a.centre;
    const double moved = fma(b.count, shift, b.sum);
    return {a.count + b.count, a.centre, a.sum + moved, a.squares + fma(shift, b.sum + moved, b.squares)};
  }
};

/// The setting is the degrees of freedom.
template <bool TakesRoot>
struct SpreadAndMean : Moments {
  static void finish(State state, int64_t, double freedom, auto& spread, auto& mean) {
    const double variance = state.squared_deviations() / freedom;
    assign(spread, TakesRoot ? sqrt(variance) : variance);
    assign(mean, state.mean());
  }
};

/// The setting is what a normalisation adds to the variance.
struct MeanAndScale : Moments {
  static void finish(State state, int64_t, double eps, double& mean, double& scale) {
    mean = state.mean();
    scale = 1 / sqrt(state.squared_deviations() / state.count + eps);
  }
};

}  // namespace rushlight::cuda
