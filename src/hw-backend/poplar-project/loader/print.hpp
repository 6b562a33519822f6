#pragma once
#include "table.hpp"
namespace tw {
inline std::string showPrinted(const HostFunction &function, const Array &, int) { return function.title; }
}
