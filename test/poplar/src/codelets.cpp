// Compiles the section of a .gp file that a graph's target needs, and loads its classes.
#include "model.hpp"
#include "shell.hpp"
#include <dlfcn.h>
#include <unistd.h>

namespace stand_in {
namespace {

// The thread sanitiser's instrumentation calls a function at every load and store. Its runtime is left out,
// and workspace.cpp supplies those functions. The address sanitiser cannot be combined with it.
const string TRACED = "-fsanitize=thread --param tsan-instrument-func-entry-exit=0";
const string SANITISED = "-g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all";

string compile(const string &source, bool traced) {
  const string flags = CODELET_FLAGS + "-w -O1 -fPIC -fvisibility=hidden -fno-strict-aliasing -ffp-contract=off " +
                       (traced ? TRACED : SANITISED);
  const string library = STAND_IN_ROOT "/.cache/codelets/" + to_string(std::hash<string>()(flags + source)) + ".so";
  if (access(library.c_str(), R_OK) == 0) return library;
  const string draft = library + "." + to_string(getpid()), text = draft + ".ii", object = draft + ".o";
  std::ofstream(text) << source;
  string log;
  const bool built =
      capture("g++ -c" + flags + " " + quoted(text) + " -o " + quoted(object) + " 2>&1", log) &&
      capture("gcc -shared " + quoted(object) + " -o " + quoted(draft) + " -lm " +
                  (traced ? "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset" : SANITISED) + " 2>&1",
              log);
  std::remove(text.c_str());
  std::remove(object.c_str());
  if (!built) throw poplar::graph_program_compilation_error(log);
  std::rename(draft.c_str(), library.c_str());
  return library;
}

VertexClass describe(const ClassRecord &record, bool traced) {
  VertexClass type{record, {}};
  type.traced = traced;
  for (const FieldRecord *field = record.fields; field->name; field++) type.fields.push_back(*field);
  // Constraints have the form "elem(*a) != elem(*b)", so the starred names come in pairs.
  vector<size_t> named;
  const string text = record.constraints;
  for (size_t close = text.find(')'); close != string::npos; close = text.find(')', close + 1)) {
    const size_t first = text.rfind('*', close) + 1;
    for (size_t i = 0; i < type.fields.size(); i++)
      if (text.substr(first, close - first) == type.fields[i].name) named.push_back(i);
  }
  for (size_t i = 0; i + 1 < named.size(); i += 2) type.apart.emplace_back(named[i], named[i + 1]);
  return type;
}

} // namespace

void loadCodelets(GraphState &graph, const string &source) {
  // Codelets are sanitised when the program that loads them is.
  const bool traced = !dlsym(RTLD_DEFAULT, "__asan_init");
  void *library = dlopen(compile(halfDeclaration(graph.machine.wideHalf) + source, traced).c_str(), RTLD_NOW);
  if (!library) throw poplar::link_error(dlerror());
  for (auto *record = static_cast<const ClassRecord *>(dlsym(library, "standInClasses")); record->name; record++)
    graph.classes.emplace(record->name, describe(*record, traced));
}

} // namespace stand_in

bool poplar::Graph::addCodelets(StringRef file, CodeletFileType, StringRef) {
  using namespace stand_in;
  const string path = file.cloneAsString(), sections = readFile(path);
  const string target = impl->machine.hardware ? impl->machine.arch : "cpu";
  const size_t begin = sections.find(SECTION + target + "\n");
  if (begin == string::npos) throw graph_program_compilation_error(path + " has no code for " + target);
  const string source = sections.substr(begin, sections.find(SECTION, begin + 1) - begin);
  loadCodelets(*impl, impl->codelets.emplace_back(source));
  return true;
}
