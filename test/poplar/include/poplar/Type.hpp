#pragma once
#include <stand_in/scalar.hpp>

namespace poplar {

class Type {
  stand_in::Scalar scalar = stand_in::Scalar::Float;
  friend struct stand_in::Access;

public:
  Type() = default;
  constexpr explicit Type(stand_in::Scalar scalar) : scalar(scalar) {}
  bool operator==(const Type &other) const { return scalar == other.scalar; }
  bool operator!=(const Type &other) const { return scalar != other.scalar; }
};

extern const Type BOOL, CHAR, SIGNED_CHAR, UNSIGNED_CHAR, SHORT, UNSIGNED_SHORT, INT, UNSIGNED_INT, HALF, FLOAT;

} // namespace poplar
