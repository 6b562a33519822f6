#pragma once

namespace popdist {

bool isPopdistEnvSet();
unsigned getNumInstances();
unsigned getInstanceIndex();
unsigned getNumTotalReplicas();
unsigned getNumLocalReplicas();

} // namespace popdist
