#pragma once
#include <iosfwd>
#include <memory>
#include <stand_in/scalar.hpp>

namespace stand_in {
struct Compiled;
}

namespace poplar {

class Executable {
  std::shared_ptr<const stand_in::Compiled> impl;
  friend struct stand_in::Access;

public:
  Executable() = default;
  Executable(Executable &&) = default;
  Executable &operator=(Executable &&) = default;
  void serialize(std::ostream &) const;
  static Executable deserialize(std::istream &);
};

} // namespace poplar
