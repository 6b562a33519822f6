// The vector instructions for IPUModel, a lane at a time, so that it runs the same loops as the chip.
#pragma once

namespace tw {

// IPUModel may hold a half in four bytes, so both types keep the bits of floats. A mask is all ones or all zeros.
template <int Count> struct Lanes {
  unsigned bits[Count];

  float operator[](int at) const { return asFloat(bits[at]); }
};

using Float2 = Lanes<2>;
using Half4 = Lanes<4>;

template <int Count, class Lane> Lanes<Count> fromBits(Lane lane) {
  Lanes<Count> result;
  for (int i = 0; i < Count; ++i) result.bits[i] = lane(i);
  return result;
}

template <int Count, class Lane> Lanes<Count> fromValues(Lane lane) {
  return fromBits<Count>([&](int i) { return asInt(float(lane(i))); });
}

// What arithmetic gives: halves are rounded.
template <int Count, class Lane> Lanes<Count> fromResults(Lane lane) {
  return fromValues<Count>([&](int i) { return Count == 4 ? widen(narrow(lane(i))) : lane(i); });
}

inline Float2 pack(float a, float b) { return fromValues<2>([&](int i) { return i ? b : a; }); }
inline Float2 splat(float x) { return pack(x, x); }
inline Half4 splat(half x) { return fromValues<4>([&](int) { return x; }); }
inline float lane(Float2 x, int at) { return x[at]; }
inline half lane(Half4 x, int at) { return half(x[at]); }

inline Half4 pack(half a, half b, half c, half d) {
  const half all[] = {a, b, c, d};
  return fromValues<4>([&](int i) { return all[i]; });
}

inline Float2 across(Float2 a, Float2 b, int at) { return {{a.bits[at], b.bits[at]}}; }
inline Half4 across(Half4 a, Half4 b, Half4 c, Half4 d, int at) {
  return {{a.bits[at], b.bits[at], c.bits[at], d.bits[at]}};
}

inline Float2 widenLow(Half4 x) { return pack(x[0], x[1]); }
inline Float2 widenHigh(Half4 x) { return pack(x[2], x[3]); }
inline Float2 flush(Float2 x) { return pack(flush(x[0]), flush(x[1])); }
inline Float2 sumPairs(Half4 x) { return pack(x[0] + x[1], x[2] + x[3]); }
inline Half4 narrow(Float2 low, Float2 high) { return fromResults<4>([&](int i) { return (i < 2 ? low : high)[i % 2]; }); }

#define TW_UNARY(NAME, FROM, LANE)                                                                           \
  template <int N> Lanes<N> NAME(Lanes<N> a) { return FROM<N>([&](int i) { return LANE; }); }
#define TW_BINARY(NAME, FROM, LANE)                                                                          \
  template <int N> Lanes<N> NAME(Lanes<N> a, Lanes<N> b) { return FROM<N>([&](int i) { return LANE; }); }

TW_UNARY(neg, fromResults, -a[i])
TW_UNARY(abs, fromResults, abs(a[i]))
TW_UNARY(exp, fromValues, exp(half(a[i])))
TW_UNARY(tanh, fromValues, tanh(half(a[i])))
TW_UNARY(sigmoid, fromValues, sigmoid(half(a[i])))
TW_UNARY(bitNot, fromBits, ~a.bits[i])
TW_BINARY(add, fromResults, a[i] + b[i])
TW_BINARY(sub, fromResults, a[i] - b[i])
TW_BINARY(mul, fromResults, a[i] * b[i])
TW_BINARY(min, fromResults, min(a[i], b[i]))
TW_BINARY(max, fromResults, max(a[i], b[i]))
TW_BINARY(eq, fromBits, -int(a[i] == b[i]))
TW_BINARY(ne, fromBits, -int(a[i] != b[i]))
TW_BINARY(lt, fromBits, -int(a[i] < b[i]))
TW_BINARY(le, fromBits, -int(a[i] <= b[i]))
TW_BINARY(bitAnd, fromBits, a.bits[i] & b.bits[i])
TW_BINARY(bitAndNot, fromBits, a.bits[i] & ~b.bits[i])
TW_BINARY(bitOr, fromBits, a.bits[i] | b.bits[i])

#undef TW_UNARY
#undef TW_BINARY

inline Float2 mask(bool a, bool b) { return fromBits<2>([&](int i) { return -int(i ? b : a); }); }
inline Half4 mask(bool all) { return fromBits<4>([&](int) { return -int(all); }); }
inline bool isSet(Float2 mask, int at) { return mask.bits[at] != 0; }

inline Float2 load2(const float *base, int at) { return pack(base[at], base[at + 1]); }
inline Half4 load4(const half *base, int at) { return fromValues<4>([&](int i) { return base[at + i]; }); }
inline Half4 loadMask(const unsigned char *base, int at) { return fromBits<4>([&](int i) { return -(base[at + i] & 1); }); }

inline void store2(float *base, int at, Float2 x) {
  for (int i = 0; i < 2; ++i) base[at + i] = x[i];
}

inline void store4(half *base, int at, Half4 x) {
  for (int i = 0; i < 4; ++i) base[at + i] = lane(x, i);
}

inline void storeMask(unsigned char *base, int at, Half4 mask) {
  for (int i = 0; i < 4; ++i) base[at + i] = mask.bits[i] & 1;
}

} // namespace tw
