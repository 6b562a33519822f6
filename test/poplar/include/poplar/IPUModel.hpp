#pragma once
#include <climits>
#include <poplar/Device.hpp>

namespace poplar {

class IPUModel {
  std::string version;

public:
  explicit IPUModel(const char *version) : version(version) {}
  unsigned numIPUs = 1;
  unsigned tilesPerIPU = 1472;
  bool compileIPUCode = true;
  Device createDevice(OptionFlags = {}, bool accurateHalf = false, unsigned deviceManagerId = UINT_MAX);
};

} // namespace poplar
