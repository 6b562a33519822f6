// Checks codelets for each target, and writes them with a table of their fields. The library compiles the
// one target that a graph asks for, which saves the tests most of the time that all of them would take.
#include "../src/shell.hpp"
#include "scan.hpp"
#include <iostream>

using namespace stand_in;

namespace {

// The compiler works out each field's type and offset, so the table cannot disagree with the classes.
std::string registry(const std::vector<popc::Class> &classes) {
  std::ostringstream out, table;
  out << "# 1 \"registry\" 3\nnamespace stand_in_registry {\nusing namespace stand_in;\nusing poplar::half;\n";
  for (std::size_t i = 0; i < classes.size(); i++) {
    const std::string type = "V" + std::to_string(i);
    out << "using " << type << " = ::" << classes[i].name << ";\nconst FieldRecord fields" << i << "[] = {\n";
    for (const std::string &field : classes[i].fields)
      out << "{\"" << field << "\", __builtin_offsetof(" << type << ", " << field << "), Describe<decltype("
          << type << "::" << field << ")>::type},\n";
    out << "{}};\n";
    table << "{\"" << classes[i].name << "\", sizeof(" << type << "), workersOf<" << type << ">, compute<" << type
          << ">, fields" << i << ", " << classes[i].constraints << "},\n";
  }
  out << "extern \"C\" __attribute__((visibility(\"default\"))) const ClassRecord standInClasses[] = {\n"
      << table.str() << "{}};\n}\n";
  return out.str();
}

std::string translate(const std::string &input, const std::string &target, const std::string &flags,
                      const std::string &scratch) {
  if (!popc::among(target, {"cpu", "ipu2", "ipu21"})) throw std::runtime_error("unknown target " + target);
  const std::string defines = target == "cpu" ? "" : " -D__IPU__ -D__IPU_ARCH_VERSION__=" + target.substr(3);
  std::string source, ignored;
  if (!capture("g++ -E -D__POPC__ -isystem " + quoted(STAND_IN_ROOT "/include") + CODELET_FLAGS + defines + flags +
                   " -include poplar/Vertex.hpp -x c++ " + quoted(input),
               source))
    throw std::runtime_error("cannot preprocess " + input);
  source += registry(popc::findClasses(popc::tokenise(source)));
  std::ofstream(scratch) << halfDeclaration(target == "cpu") << source;
  const bool valid = capture("g++ -fsyntax-only -Werror=double-promotion -Werror=vla -Werror=return-type "
                             "-Werror=narrowing" + CODELET_FLAGS + "-x c++-cpp-output " + quoted(scratch),
                             ignored);
  std::remove(scratch.c_str());
  if (!valid) throw std::runtime_error(input + " does not compile for " + target);
  return source;
}

} // namespace

int main(int argc, char **argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  std::string input, output, flags, targets = "cpu,ipu2";
  for (std::size_t i = 0; i < args.size(); i++) {
    const std::string option = args[i].substr(0, 2);
    if (args[i] == "--version") return std::cout << "POPLAR stand-in\n", 0;
    if (args[i] == "--target") targets = args.at(++i);
    else if (args[i] == "-o") output = args.at(++i);
    else if (option == "-I" || option == "-D") flags += " " + quoted(args[i]);
    else if (args[i][0] != '-' && input.empty()) input = args[i];
    else if (option != "-O") throw std::runtime_error("unknown argument " + args[i]);
  }
  if (input.empty() || output.empty()) throw std::runtime_error("usage: popc [--target A,B] FILE.cpp -o FILE.gp");
  std::string sections;
  std::istringstream list(targets);
  for (std::string target; std::getline(list, target, ',');)
    sections += SECTION + target + "\n" + translate(input, target, flags, output + ".ii");
  if (!(std::ofstream(output) << sections)) throw std::runtime_error("cannot write " + output);
} catch (const std::exception &error) {
  std::cerr << "popc: " << error.what() << "\n";
  return 1;
}
