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

/// A formula that asks of its operands only whether they are zero, and gives 0 or 1.
struct Logical {
  static constexpr bool kIsLogical = true;
};

struct LogicalAnd : Logical {
  template <class V>
  static V apply(V a, V b) {
    return indicator(!((a == 0) | (b == 0)));
  }
};

struct LogicalOr : Logical {
  template <class V>
  static V apply(V a, V b) {
    return indicator(!((a == 0) & (b == 0)));
  }
};

struct LogicalXor : Logical {
  template <class V>
  static V apply(V a, V b) {
    return indicator((a == 0) ^ (b == 0));
  }
};

struct LogicalNot : Logical {
  template <class V>
  static V apply(V x) {
    return indicator(x == 0);
  }
};

struct HasSignBit {
  template <class V>
  static V apply(V x) {
    return indicator(copysign(V(1), x) < 0);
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
  implement_formula<Eq, Domain::All, Widths::Every>(ops::eq);
  implement_formula<Ne, Domain::All, Widths::Every>(ops::ne);
  implement_formula<Lt, Domain::All, Widths::Every>(ops::lt);
  implement_formula<Le, Domain::All, Widths::Every>(ops::le);
  implement_formula<Gt, Domain::All, Widths::Every>(ops::gt);
  implement_formula<Ge, Domain::All, Widths::Every>(ops::ge);
  implement_formula<Where, Domain::All, Widths::Every>(ops::where);
  implement_formula<MaskedFill, Domain::All, Widths::Every>(ops::masked_fill);
  implement_formula<LogicalAnd, Domain::All, Widths::Integers>(ops::logical_and);
  implement_formula<LogicalOr, Domain::All, Widths::Integers>(ops::logical_or);
  implement_formula<LogicalXor, Domain::All, Widths::Integers>(ops::logical_xor);
  implement_formula<LogicalNot, Domain::All, Widths::Every>(ops::logical_not);
  implement_formula<HasSignBit, Domain::Floating, Widths::Halves>(ops::has_sign_bit);
  implement_formula<BitwiseAnd, Domain::Integer, Widths::Integers>(ops::bitwise_and);
  implement_formula<BitwiseOr, Domain::Integer, Widths::Integers>(ops::bitwise_or);
  implement_formula<BitwiseXor, Domain::Integer, Widths::Integers>(ops::bitwise_xor);
  implement_formula<LeftShift, Domain::Integer, Widths::Integers>(ops::bitwise_left_shift);
  implement_formula<RightShift, Domain::Integer, Widths::Integers>(ops::bitwise_right_shift);
}
