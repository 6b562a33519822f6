#pragma once
#include <poplar/Graph.hpp>

namespace poplar {

// The stand-in counts the vertices' own estimates, so the figure shows only that it reaches the host.
Tensor cycleCount(Graph &, program::Sequence &, unsigned tile, SyncType, const DebugContext & = {});

} // namespace poplar
