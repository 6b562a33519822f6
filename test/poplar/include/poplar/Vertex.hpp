#pragma once
#include <poplar/HalfFloat.hpp>
#include <stand_in/registry.hpp>

namespace poplar {

class Vertex {};

class MultiVertex {
public:
  static constexpr unsigned numWorkers() { return 6; }
};

enum class VectorLayout { SPAN, SHORT_SPAN, ONE_PTR };

template <class T, VectorLayout Layout = VectorLayout::SPAN, unsigned MinAlign = 1, bool Interleaved = false>
class Vector {
  stand_in::Span span;

public:
  T &operator[](unsigned i) const { return begin()[i]; }
  T *begin() const { return static_cast<T *>(span.first); }
  T *end() const { return begin() + size(); }
  unsigned size() const {
    static_assert(Layout != VectorLayout::ONE_PTR, "a ONE_PTR vector does not know its size");
    return span.count;
  }
};

} // namespace poplar

namespace stand_in {

template <class T, Direction D> using Element = std::conditional_t<D == Direction::Input, const T, T>;

template <class T, Direction D> class Edge {
  Span span;

public:
  Element<T, D> &operator*() const { return *static_cast<T *>(span.first); }
};

template <class T, poplar::VectorLayout L, unsigned A, bool I, Direction D>
class Edge<poplar::Vector<T, L, A, I>, D> : public poplar::Vector<Element<T, D>, L, A, I> {};

template <class T> struct Describe {
  static_assert(sizeof(T) == 0, "unsupported field type");
};
template <class T> struct Describe<const T> : Describe<T> {};

#define STAND_IN_SCALAR(TYPE, NAME)                                                                          \
  template <> struct Describe<TYPE> {                                                                        \
    static constexpr FieldType type{Direction::State, Scalar::NAME, 0};                                      \
  }
STAND_IN_SCALAR(bool, Bool);
STAND_IN_SCALAR(char, Char);
STAND_IN_SCALAR(signed char, SignedChar);
STAND_IN_SCALAR(unsigned char, UnsignedChar);
STAND_IN_SCALAR(short, Short);
STAND_IN_SCALAR(unsigned short, UnsignedShort);
STAND_IN_SCALAR(int, Int);
STAND_IN_SCALAR(unsigned, UnsignedInt);
STAND_IN_SCALAR(poplar::half, Half);
STAND_IN_SCALAR(float, Float);

template <class T, poplar::VectorLayout L, unsigned A, bool I> struct Describe<poplar::Vector<T, L, A, I>> {
  static constexpr FieldType inner = Describe<T>::type;
  static constexpr bool nested = inner.direction != Direction::State;
  static_assert(inner.rank == (nested ? 1 : 0), "unsupported field type");
  static constexpr FieldType type =
      nested ? FieldType{inner.direction, inner.scalar, 2, inner.alignment, inner.interleaved, inner.maxLength}
             : FieldType{inner.direction, inner.scalar, 1, A, I,
                         L == poplar::VectorLayout::SHORT_SPAN ? 2047u : ~0u};
};

template <class T, Direction D> struct Describe<Edge<T, D>> {
  static constexpr FieldType inner = Describe<T>::type;
  static_assert(inner.direction == Direction::State, "unsupported field type");
  static constexpr FieldType type{D, inner.scalar, inner.rank, inner.alignment, inner.interleaved, inner.maxLength};
};

template <class V> constexpr unsigned workersOf = std::is_base_of_v<poplar::MultiVertex, V> ? 6 : 1;

// The result is a bool, since SDKs before 3.0 take nothing else.
template <class V> bool compute(void *vertex, unsigned worker) {
  if constexpr (workersOf<V> == 1) return static_cast<V *>(vertex)->compute();
  else return static_cast<V *>(vertex)->compute(worker);
}

} // namespace stand_in

namespace poplar {
template <class T> using Input = stand_in::Edge<T, stand_in::Direction::Input>;
template <class T> using Output = stand_in::Edge<T, stand_in::Direction::Output>;
template <class T> using InOut = stand_in::Edge<T, stand_in::Direction::InOut>;
} // namespace poplar
