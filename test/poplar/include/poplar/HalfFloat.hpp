#pragma once
#include <stand_in/scalar.hpp>
#include <type_traits>

namespace poplar {

// It has no arithmetic of its own: whether the SDK's promotes to float is not defined.
// `standInWideHalf` is declared ahead of the source, when the target is known.
class half {
  std::conditional_t<standInWideHalf, float, unsigned short> stored;

public:
  half() = default;
  half(float value) : stored(standInWideHalf ? value : stand_in::narrowToHalf(value)) {}
  operator float() const { return standInWideHalf ? stored : stand_in::widenHalf(stored); }
};

} // namespace poplar

#ifdef __IPU__
using poplar::half;
#endif
