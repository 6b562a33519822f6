#pragma once

namespace popdist {

// The device that PopRun set aside for this instance.
unsigned getDeviceId(unsigned ipusPerReplica);

} // namespace popdist
