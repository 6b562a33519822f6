// Files and commands, for popc and for the library.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

namespace stand_in {

inline std::string setting(const std::string &name, const char *fallback = "") {
  const char *value = std::getenv(("POPLAR_STAND_IN_" + name).c_str());
  return value && *value ? value : fallback;
}

inline std::string readFile(const std::string &path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

inline std::string quoted(const std::string &word) {
  std::string text = "'";
  for (char c : word) text += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return text + "'";
}

// Whether the command succeeded. What it printed is added to `output`.
inline bool capture(const std::string &command, std::string &output) {
  FILE *pipe = popen((command + " </dev/null").c_str(), "r");
  if (!pipe) return false;
  char chunk[65536];
  while (std::size_t size = std::fread(chunk, 1, sizeof chunk, pipe)) output.append(chunk, size);
  return pclose(pipe) == 0;
}

inline const std::string CODELET_FLAGS = " -std=c++17 -fno-exceptions -fno-rtti -Wno-attributes -Wno-psabi ";

// A .gp file is a series of sections: this marker, a target's name, a new line, and C++ for that target.
inline const std::string SECTION = "\n//// stand-in target ";

inline std::string halfDeclaration(bool wide) {
  return std::string("constexpr bool standInWideHalf = ") + (wide ? "true" : "false") + ";\n";
}

} // namespace stand_in
