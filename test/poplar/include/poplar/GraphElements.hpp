// Handles to the parts of a graph.
#pragma once
#include <poplar/StringRef.hpp>
#include <poplar/Type.hpp>

namespace poplar {

#define STAND_IN_HANDLE(NAME)                                                                                \
  class NAME {                                                                                               \
    unsigned id = ~0u;                                                                                       \
    friend struct stand_in::Access;                                                                          \
  }

STAND_IN_HANDLE(ComputeSet);
STAND_IN_HANDLE(Function);
STAND_IN_HANDLE(DataStream);
STAND_IN_HANDLE(RemoteBuffer);

class FieldRef {
  unsigned vertex = ~0u;
  std::string name;
  long index = -1;
  friend class VertexRef;
  friend class Graph;
  friend struct stand_in::Access;

public:
  FieldRef operator[](std::size_t i) const {
    FieldRef entry = *this;
    entry.index = static_cast<long>(i);
    return entry;
  }
};

class VertexRef {
  unsigned id = ~0u;
  friend struct stand_in::Access;

public:
  FieldRef operator[](StringRef name) const {
    FieldRef field;
    field.vertex = id;
    field.name = name.cloneAsString();
    return field;
  }
};

} // namespace poplar
