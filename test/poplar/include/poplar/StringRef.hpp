#pragma once
#include <cstring>
#include <string>

namespace poplar {

class StringRef {
  const char *first;
  std::size_t count;

public:
  StringRef(const char *text) : first(text), count(std::strlen(text)) {}
  StringRef(const std::string &text) : first(text.data()), count(text.size()) {}
  std::string cloneAsString() const { return {first, count}; }
};

} // namespace poplar
