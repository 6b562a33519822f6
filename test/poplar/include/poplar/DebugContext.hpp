#pragma once
#include <string>

namespace poplar {

class DebugContext {
  std::string name;

public:
  DebugContext() = default;
  DebugContext(const char *name) : name(name) {}
  DebugContext(std::string name) : name(std::move(name)) {}
  std::string getPathName() const { return name; }
};

} // namespace poplar
