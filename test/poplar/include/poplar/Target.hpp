#pragma once
#include <poplar/OptionFlags.hpp>
#include <poplar/Type.hpp>

namespace stand_in {
struct Machine {
  bool hardware = true;
  std::string arch;
  unsigned ipus = 0, tilesPerIpu = 0;
  // IPUModel holds a half as a float unless it is asked not to.
  bool wideHalf = false;
};
} // namespace stand_in

namespace poplar {

enum class TargetType { IPU, IPU_MODEL };

class TargetOptions {};

class Target {
  stand_in::Machine machine;
  friend struct stand_in::Access;

public:
  static Target createIPUTarget(unsigned numIPUs, StringRef systemType, const OptionFlags & = {});
  static Target createIPUTarget(unsigned numIPUs, StringRef systemType, const TargetOptions &) {
    return createIPUTarget(numIPUs, systemType);
  }
  static Target createIPUTarget(unsigned numIPUs, unsigned tilesPerIPU, StringRef systemType,
                                const OptionFlags & = {});
  unsigned getNumIPUs() const { return machine.ipus; }
  unsigned getTilesPerIPU() const { return machine.tilesPerIpu; }
  unsigned getNumTiles() const { return machine.ipus * machine.tilesPerIpu; }
  unsigned getBytesPerTile() const { return 638976; }
  unsigned getNumWorkerContexts() const { return 6; }
  unsigned getRptCountMax() const { return 4095; }
  double getTileClockFrequency() const { return 1.33e9; }
  std::size_t getTypeSize(const Type &) const;
  TargetType getTargetType() const { return machine.hardware ? TargetType::IPU : TargetType::IPU_MODEL; }
  TargetOptions getTargetOptions() const { return {}; }
  StringRef getTargetArchString() const { return machine.arch; }
};

void copyFloatToDeviceHalf(const Target &, const float *src, void *dst, std::size_t numElements);
void copyDeviceHalfToFloat(const Target &, const void *src, float *dst, std::size_t numElements);

} // namespace poplar
