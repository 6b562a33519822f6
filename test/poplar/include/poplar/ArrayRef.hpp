#pragma once
#include <cstddef>
#include <initializer_list>
#include <vector>

namespace poplar {

// It owns nothing, as in the SDK, so that the address sanitiser sees a view that outlives its data.
template <class T> class ArrayRef {
  const T *first = nullptr;
  std::size_t count = 0;

public:
  ArrayRef() = default;
  ArrayRef(const T *data, std::size_t size) : first(data), count(size) {}
  ArrayRef(const std::vector<T> &values) : ArrayRef(values.data(), values.size()) {}
  ArrayRef(const std::initializer_list<T> &values) : ArrayRef(values.begin(), values.size()) {}
  const T *data() const { return first; }
  const T *begin() const { return first; }
  const T *end() const { return first + count; }
  std::size_t size() const { return count; }
  const T &operator[](std::size_t i) const { return first[i]; }
};

} // namespace poplar
