// How an engine reaches the replicas of other processes.
#pragma once
#include "model.hpp"

namespace stand_in {

struct Instances {
  unsigned index = 0, count = 1;
  // Gives every instance's bytes, in order. Each passes as many.
  Bytes (*gather)(const Bytes &) = [](const Bytes &own) { return own; };
};

// libpopdist changes it when the process is one of several.
extern Instances instances;

} // namespace stand_in
