#pragma once
#include <poplar/Device.hpp>

namespace poplar {

class DeviceManager {
public:
  static DeviceManager createDeviceManager() { return {}; }
  std::vector<Device> getDevices(TargetType, unsigned requiredNumIPUs, const OptionFlags & = {}) const;
};

} // namespace poplar
