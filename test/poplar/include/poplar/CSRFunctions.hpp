#pragma once
#include <poplar/Graph.hpp>

namespace poplar {

struct FloatingPointBehaviour {
  bool inv = true, div0 = true, oflo = true, esr = true, nanoo = true;
  FloatingPointBehaviour() = default;
  FloatingPointBehaviour(bool inv, bool div0, bool oflo, bool esr, bool nanoo)
      : inv(inv), div0(div0), oflo(oflo), esr(esr), nanoo(nanoo) {}
};

void setFloatingPointBehaviour(Graph &, program::Sequence &, const FloatingPointBehaviour &,
                               const DebugContext & = {});

} // namespace poplar
