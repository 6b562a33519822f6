#pragma once
#include <poplar/StringRef.hpp>
#include <utility>
#include <vector>

namespace poplar {

class OptionFlags {
  using Flag = std::pair<std::string, std::string>;
  std::vector<Flag> flags;

public:
  OptionFlags() = default;
  OptionFlags(std::initializer_list<Flag> flags) : flags(flags) {}
  void set(StringRef name, StringRef value) { flags.emplace_back(name.cloneAsString(), value.cloneAsString()); }
  auto begin() const { return flags.begin(); }
  auto end() const { return flags.end(); }
};

} // namespace poplar
