// The values of the operators in ops/logic.cpp. formulas/arithmetic.h explains the form.

struct Eq {
  template <class V>
  static V apply(V a, V b) {
    return indicator(a == b);
  }
};

struct Ne {
  template <class V>
  static V apply(V a, V b) {
    return indicator(a != b);
  }
};

struct Lt {
  template <class V>
  static V apply(V a, V b) {
    return indicator(a < b);
  }
};

struct Le {
  template <class V>
  static V apply(V a, V b) {
    return indicator(a <= b);
  }
};

struct Gt {
  template <class V>
  static V apply(V a, V b) {
    return indicator(a > b);
  }
};

struct Ge {
  template <class V>
  static V apply(V a, V b) {
    return indicator(a >= b);
  }
};

struct Where {
  template <class V>
  static V apply(V condition, V a, V b) {
    return select(condition != 0, a, b);
  }
};

struct MaskedFill {
  template <class V>
  static V apply(V x, V mask, V value) {
    return select(mask != 0, value, x);
  }
};

struct BitwiseAnd {
  template <class V>
  static V apply(V a, V b) {
    return a & b;
  }
};

struct BitwiseOr {
  template <class V>
  static V apply(V a, V b) {
    return a | b;
  }
};

struct BitwiseXor {
  template <class V>
  static V apply(V a, V b) {
    return a ^ b;
  }
};

struct LeftShift {
  template <class V>
  static V apply(V x, V count) {
    constexpr int kLast = 8 * sizeof(typename V::Element) - 1;
    return select((count < 0) | (count > kLast), V(0), x << (count & kLast));
  }
};

struct RightShift {
  template <class V>
  static V apply(V x, V count) {
    constexpr int kLast = 8 * sizeof(typename V::Element) - 1;
    return select((count < 0) | (count > kLast), select(x < 0, V(-1), V(0)), x >> (count & kLast));
  }
};

inline void implement_logic_formulas() {
  implement_formula<Eq, Domain::All, Widths::Integers>(ops::eq);
  implement_formula<Ne, Domain::All, Widths::Integers>(ops::ne);
  implement_formula<Lt, Domain::All, Widths::Integers>(ops::lt);
  implement_formula<Le, Domain::All, Widths::Integers>(ops::le);
  implement_formula<Gt, Domain::All, Widths::Integers>(ops::gt);
  implement_formula<Ge, Domain::All, Widths::Integers>(ops::ge);
  implement_formula<Where, Domain::All, Widths::Integers>(ops::where);
  implement_formula<MaskedFill, Domain::All, Widths::Integers>(ops::masked_fill);
  implement_formula<BitwiseAnd, Domain::Integer, Widths::Integers>(ops::bitwise_and);
  implement_formula<BitwiseOr, Domain::Integer, Widths::Integers>(ops::bitwise_or);
  implement_formula<BitwiseXor, Domain::Integer, Widths::Integers>(ops::bitwise_xor);
  implement_formula<LeftShift, Domain::Integer, Widths::Integers>(ops::bitwise_left_shift);
  implement_formula<RightShift, Domain::Integer, Widths::Integers>(ops::bitwise_right_shift);
}
