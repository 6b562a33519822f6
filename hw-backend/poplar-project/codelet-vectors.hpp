// The vector instructions on the IPU. A register pair holds two floats or four halves, and nothing here is wider.
// A comparison gives a mask of its own type, with all ones or all zeros in each lane.
#pragma once

namespace tw {

using Float2 = float2;
using Half4 = half4;

inline Float2 splat(float x) { return Float2{x, x}; }
inline Half4 splat(half x) { return Half4{x, x, x, x}; }
inline Float2 pack(float a, float b) { return Float2{a, b}; }
inline Half4 pack(half a, half b, half c, half d) { return Half4{a, b, c, d}; }
inline float lane(Float2 x, int at) { return x[at]; }
inline half lane(Half4 x, int at) { return x[at]; }
inline Float2 across(Float2 a, Float2 b, int at) { return Float2{a[at], b[at]}; }
inline Half4 across(Half4 a, Half4 b, Half4 c, Half4 d, int at) { return Half4{a[at], b[at], c[at], d[at]}; }

inline Float2 widenLow(Half4 x) { return __builtin_convertvector((half2{x[0], x[1]}), float2); }
inline Float2 widenHigh(Half4 x) { return __builtin_convertvector((half2{x[2], x[3]}), float2); }
inline Float2 flush(Float2 x) { return x; }

inline Half4 narrow(Float2 low, Float2 high) {
  const half2 a = __builtin_convertvector(low, half2), b = __builtin_convertvector(high, half2);
  return Half4{a[0], a[1], b[0], b[1]};
}

inline Float2 abs(Float2 x) { return ipu::fabs(x); }
inline Float2 min(Float2 a, Float2 b) { return ipu::fmin(a, b); }
inline Float2 max(Float2 a, Float2 b) { return ipu::fmax(a, b); }
inline Half4 abs(Half4 x) { return ipu::fabs(x); }
inline Half4 min(Half4 a, Half4 b) { return ipu::fmin(a, b); }
inline Half4 max(Half4 a, Half4 b) { return ipu::fmax(a, b); }
inline Half4 exp(Half4 x) { return ipu::exp(x); }
inline Half4 tanh(Half4 x) { return ipu::tanh(x); }
inline Half4 sigmoid(Half4 x) { return ipu::sigmoid(x); }
inline Float2 sumPairs(Half4 x) { return __builtin_ipu_f16v4sum(x); }

inline Float2 eq(Float2 a, Float2 b) { return __builtin_ipu_f32v2cmpeq(a, b); }
inline Float2 ne(Float2 a, Float2 b) { return __builtin_ipu_f32v2cmpne(a, b); }
inline Float2 lt(Float2 a, Float2 b) { return __builtin_ipu_f32v2cmplt(a, b); }
inline Float2 le(Float2 a, Float2 b) { return __builtin_ipu_f32v2cmple(a, b); }
inline Half4 eq(Half4 a, Half4 b) { return __builtin_ipu_f16v4cmpeq(a, b); }
inline Half4 ne(Half4 a, Half4 b) { return __builtin_ipu_f16v4cmpne(a, b); }
inline Half4 lt(Half4 a, Half4 b) { return __builtin_ipu_f16v4cmplt(a, b); }
inline Half4 le(Half4 a, Half4 b) { return __builtin_ipu_f16v4cmple(a, b); }

inline Float2 bitAnd(Float2 a, Float2 b) { return __builtin_ipu_and_v2f32(a, b); }
inline Float2 bitAndNot(Float2 a, Float2 b) { return __builtin_ipu_andc_v2f32(a, b); }
inline Float2 bitOr(Float2 a, Float2 b) { return __builtin_ipu_or_v2f32(a, b); }
inline Float2 bitNot(Float2 a) { return __builtin_ipu_not_v2f32(a); }
inline Half4 bitAnd(Half4 a, Half4 b) { return bitcast<Half4>(bitAnd(bitcast<Float2>(a), bitcast<Float2>(b))); }
inline Half4 bitAndNot(Half4 a, Half4 b) { return bitcast<Half4>(bitAndNot(bitcast<Float2>(a), bitcast<Float2>(b))); }
inline Half4 bitOr(Half4 a, Half4 b) { return bitcast<Half4>(bitOr(bitcast<Float2>(a), bitcast<Float2>(b))); }
inline Half4 bitNot(Half4 a) { return bitcast<Half4>(bitNot(bitcast<Float2>(a))); }

inline Float2 mask(bool a, bool b) { return pack(asFloat(-int(a)), asFloat(-int(b))); }
inline Half4 mask(bool all) { return bitcast<Half4>(mask(all, all)); }
inline bool isSet(Float2 mask, int at) { return asInt(lane(mask, at)) & 1; }

// These move 8 bytes at a time, at addresses that the codelet has checked to be aligned.
inline Float2 load2(const float *base, int at) { return *reinterpret_cast<const Float2 *>(base + at); }
inline Half4 load4(const half *base, int at) { return *reinterpret_cast<const Half4 *>(base + at); }
inline void store2(float *base, int at, Float2 x) { *reinterpret_cast<Float2 *>(base + at) = x; }
inline void store4(half *base, int at, Half4 x) { *reinterpret_cast<Half4 *>(base + at) = x; }

// Four bools are a word. Interleaving it with itself doubles each byte, and taking the even bytes undoes that.
using Word __attribute__((may_alias)) = unsigned;

inline Half4 loadMask(const unsigned char *base, int at) {
  const unsigned bytes = (*reinterpret_cast<const Word *>(base + at) & 0x01010101) * 255;
  const unsigned low = __builtin_ipu_shuf8x8lo(bytes, bytes), high = __builtin_ipu_shuf8x8hi(bytes, bytes);
  return bitcast<Half4>(pack(asFloat(low), asFloat(high)));
}

inline void storeMask(unsigned char *base, int at, Half4 mask) {
  const Float2 words = bitcast<Float2>(mask);
  *reinterpret_cast<Word *>(base + at) = __builtin_ipu_sort8x8lo(asInt(words[0]), asInt(words[1])) & 0x01010101;
}

} // namespace tw
