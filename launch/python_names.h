#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace speccast {

/// What Python text does with its names, wherever in it. It errs towards too many changes.
struct PythonNames {
  std::map<std::string, int> writes;  ///< How often each is bound, or its value changed.
  std::set<std::string> combined;     ///< Those that are added to, spread or sliced.
  std::set<std::string> shared;  ///< Those given a second name, or to code that may change them.
  std::map<std::string, int> variables;  ///< How often each of an engine's environment is named.
  int engine_calls = 0;                  ///< Of LLM and EngineArgs.
};

PythonNames python_names(std::string_view text);

/// 1 for an opening bracket, -1 for a closing one, and 0 for any other token.
int bracket_step(std::string_view token);

/// Of the quote that `text` starts with: 1 or 3.
std::size_t python_quote_length(std::string_view text);

/// The length of the string that `text` starts with, quotes included.
std::size_t python_string_length(std::string_view text);

}  // namespace speccast
