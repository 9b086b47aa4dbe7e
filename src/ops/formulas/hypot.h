// Apart from the rest of transcendental.h, because complex numbers use it too. It has no include guard.

struct Hypot {
  template <class V>
  static V apply(V x, V y) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    // Scaled by a power of two, which is exact, to where neither square overflows and the larger keeps its digits.
    constexpr double kLarge = sizeof(typename V::Element) == sizeof(float) ? 0x1p50 : 0x1p400;
    const V larger = select(abs(x) > abs(y), abs(x), abs(y));
    const V scale = select(larger > kLarge, 1 / (kLarge * kLarge), select(larger < 1 / kLarge, kLarge * kLarge, 1));
    const V a = x * scale;
    const V b = y * scale;
    return select((abs(x) == kInfinity) | (abs(y) == kInfinity), kInfinity, sqrt(mul_add(a, a, b * b)) / scale);
  }
};
