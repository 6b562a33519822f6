// How compiled codelets describe their classes to the library. popc writes the table.
#pragma once
#include <stand_in/scalar.hpp>

namespace stand_in {

// The layout of every edge and vector in a vertex.
struct Span {
  void *first;
  unsigned count;
};

enum class Direction { State, Input, Output, InOut };

struct FieldType {
  Direction direction;
  Scalar scalar;
  unsigned rank;
  unsigned alignment = 1;
  bool interleaved = false;
  unsigned maxLength = ~0u;
};

struct FieldRecord {
  const char *name;
  unsigned offset;
  FieldType type;
};

struct ClassRecord {
  const char *name;
  unsigned size;
  unsigned workers;
  bool (*compute)(void *vertex, unsigned worker);
  // Ends with a null name.
  const FieldRecord *fields;
  // The text of its poplar::constraint attribute.
  const char *constraints;
};

} // namespace stand_in
