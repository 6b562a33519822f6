#pragma once
#include <poplar/Device.hpp>

namespace poplar {

class DeviceManager {
public:
  static DeviceManager createDeviceManager() { return {}; }
  std::vector<Device> getDevices(TargetType, unsigned requiredNumIPUs, const OptionFlags & = {}) const;
  // Here a device's id is its number of IPUs.
  Device getDevice(unsigned id, const OptionFlags & = {}) const;
};

} // namespace poplar
