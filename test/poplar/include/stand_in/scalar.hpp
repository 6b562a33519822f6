// What the host library and the codelets share.
#pragma once

namespace stand_in {

// The library's way into the API's classes.
struct Access;

enum class Scalar { Bool, Char, SignedChar, UnsignedChar, Short, UnsignedShort, Int, UnsignedInt, Half, Float };

// As the chip converts: to nearest even, and never to an infinity.
unsigned short narrowToHalf(float);
float widenHalf(unsigned short);

} // namespace stand_in
