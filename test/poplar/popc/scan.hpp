// Finds the vertex classes and their fields in preprocessed C++, and refuses what a tile cannot do well.
#pragma once
#include <algorithm>
#include <cctype>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace popc {

using Tokens = std::vector<std::string>;

inline bool isWord(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_'; }

inline bool among(const std::string &token, std::initializer_list<const char *> words) {
  return std::find(words.begin(), words.end(), token) != words.end();
}

inline bool isDoubleLiteral(const std::string &token) {
  if (!std::isdigit(static_cast<unsigned char>(token[0])) && !(token[0] == '.' && token.size() > 1)) return false;
  const bool hex = token.size() > 1 && token[1] == 'x';
  return token.find_first_of(hex ? "pP" : ".eE") != std::string::npos && std::tolower(token.back()) != 'f';
}

inline std::size_t endOfToken(const std::string &line, std::size_t at) {
  const char first = line[at];
  std::size_t end = at + 1;
  if (first == '"' || first == '\'') {
    while (end < line.size() && line[end] != first) end += line[end] == '\\' ? 2 : 1;
    return end + 1;
  }
  const bool number = std::isdigit(first) || (first == '.' && std::isdigit(line[end]));
  const auto inNumber = [&] {
    const bool sign = line[end] == '-' || line[end] == '+';
    return line[end] == '.' || (sign && std::string("eEpP").find(line[end - 1]) != std::string::npos);
  };
  if (number || isWord(first))
    while (end < line.size() && (isWord(line[end]) || (number && inNumber()))) end++;
  return end;
}

// The tokens of the user's own files: line markers say which text came from a system header.
inline Tokens tokenise(const std::string &source) {
  Tokens tokens;
  std::istringstream lines(source);
  bool own = false;
  for (std::string line; std::getline(lines, line);) {
    if (line.rfind("# ", 0) == 0) own = line.find('3', line.rfind('"')) == std::string::npos;
    if (!own || line.rfind('#', 0) == 0) continue;
    for (std::size_t at = 0, end; at < line.size(); at = end) {
      end = endOfToken(line, at);
      if (std::isspace(static_cast<unsigned char>(line[at]))) continue;
      const std::string token = line.substr(at, end - at);
      if (among(token, {"double", "long", "int64_t", "uint64_t", "new", "malloc"}) || isDoubleLiteral(token))
        throw std::runtime_error("a codelet may not use " + token + ":\n" + line);
      tokens.push_back(token);
    }
  }
  return tokens;
}

struct Class {
  std::string name;
  Tokens fields;
  std::string constraints = "\"\"";
};

// The position after the bracket that closes the one at `at`.
inline std::size_t skipGroup(const Tokens &tokens, std::size_t at) {
  const std::string open = tokens.at(at), close = open == "{" ? "}" : open == "(" ? ")" : open == "[" ? "]" : ">";
  for (int depth = 0;;) {
    depth += (tokens.at(at) == open) - (tokens.at(at) == close);
    at++;
    if (depth == 0) return at;
  }
}

inline Tokens fieldsOf(const Tokens &tokens, std::size_t at, std::size_t end) {
  Tokens fields;
  bool data = true;
  for (std::string last; at < end;) {
    const std::string &token = tokens[at];
    if (among(token, {"(", "static", "using", "typedef", "enum", "struct", "class", "template"})) data = false;
    if (among(token, {",", ";"}) && data && !last.empty()) fields.push_back(last);
    if (among(token, {";", "{"})) data = true, last.clear();
    if (isWord(token[0])) last = token;
    at = among(token, {"{", "(", "[", "<"}) ? skipGroup(tokens, at) : at + 1;
  }
  return fields;
}

// As the host names an instance: no spaces but those between words.
inline std::string spell(const Tokens &tokens, std::size_t at, std::size_t end) {
  std::string text;
  for (; at < end; at++) text += (!text.empty() && isWord(text.back()) && isWord(tokens[at][0]) ? " " : "") + tokens[at];
  return text;
}

// Each class that derives directly from Vertex or MultiVertex, and each explicit instance of such a template.
inline std::vector<Class> findClasses(const Tokens &tokens) {
  std::vector<Class> classes, templates;
  Tokens scopes{""};
  for (std::size_t at = 0, start = 0; at < tokens.size();) {
    const std::string &token = tokens[at];
    if (token != ";" && token != "{" && token != "}") {
      at++;
      continue;
    }
    const bool isTemplate = tokens[start] == "template";
    if (token == "}") scopes.pop_back();
    else if (token == "{" && tokens[start] == "namespace")
      scopes.push_back(scopes.back() + (at > start + 1 ? spell(tokens, start + 1, at) + "::" : ""));
    else if (token == "{") {
      const std::size_t end = skipGroup(tokens, at) - 1;
      if (among(tokens[at - 1], {"Vertex", "MultiVertex"})) {
        Class found;
        std::size_t name = (isTemplate ? skipGroup(tokens, start + 1) : start) + 1;
        for (; tokens[name] == "["; name = skipGroup(tokens, name))
          for (std::size_t i = name; i < skipGroup(tokens, name); i++)
            if (tokens[i][0] == '"') found.constraints += tokens[i] + "\" \"";
        found.name = scopes.back() + tokens[name];
        found.fields = fieldsOf(tokens, at + 1, end);
        (isTemplate ? templates : classes).push_back(found);
      }
      at = end;
    } else if (isTemplate && tokens[start + 1] == "class") {
      const std::string name = scopes.back() + spell(tokens, start + 2, at);
      for (const Class &generic : templates)
        if (name.rfind(generic.name + "<", 0) == 0) classes.push_back({name, generic.fields, generic.constraints});
    }
    start = ++at;
  }
  return classes;
}

} // namespace popc
