#include "launch/python_names.h"

#include <algorithm>
#include <vector>

#include "io/text.h"
#include "launch/server_reading.h"

namespace speccast {
namespace {

using Tokens = std::vector<std::string_view>;

bool is_listed(std::string_view token, std::string_view list) {
  return std::ranges::count(words(list), token) > 0;
}

std::size_t token_length(std::string_view text) {
  if (text[0] == '"' || text[0] == '\'') return python_string_length(text);
  if (text[0] == '#') return std::min(text.find('\n'), text.size());
  if (text.starts_with("\\\n")) return 2;
  if (text.substr(1).starts_with('=') && std::string_view("=!<>:").find(text[0]) != text.npos)
    return 2;
  return std::max<std::size_t>(name_length(text), 1);
}

/// Where the statement's last assignment stands; 0 if it has none.
std::size_t end_of_targets(const Tokens& tokens) {
  if (is_listed(tokens[0], "def class del global nonlocal import from") ||
      (tokens[0] == "async" && tokens[1] == "def"))
    return tokens.size();
  std::size_t end = 0;
  int depth = 0;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    depth += bracket_step(tokens[at]);
    if (depth == 0 && tokens[at] == "=") end = at;
  }
  return end;
}

bool only_reads(std::string_view callee) {
  const bool is_class = callee[0] >= 'A' && callee[0] <= 'Z';
  return (is_class && (callee.ends_with("EngineArgs") || callee.ends_with("Config"))) ||
         is_listed(callee, "LLM Engine Runtime dict str len print pprint dump dumps info debug");
}

/// Any use of a whole value shares it, but for spreading, testing, and nesting it in a dict.
void take_shared(const Tokens& tokens, std::size_t targets, PythonNames& names) {
  std::vector<bool> read{false};  // By open bracket.
  for (std::size_t at = targets + 1; at + 2 < tokens.size(); ++at) {
    const std::string_view token = tokens[at], before = tokens[at - 1], next = tokens[at + 1];
    if (bracket_step(token) > 0) {
      const bool calls = token == "(" && name_length(before) > 0;
      read.push_back(calls ? only_reads(before) : read.back());
    } else if (bracket_step(token) < 0) {
      if (read.size() > 1) read.pop_back();
    } else if (!read.back() && !is_listed(before, "* . : if not in") && !is_listed(next, "[ . =")) {
      names.shared.emplace(token);
    }
  }
}

void take_tokens(Tokens tokens, PythonNames& names) {
  const std::size_t count = tokens.size();
  tokens.resize(count + 2);  // To look ahead.
  const std::size_t targets = end_of_targets(tokens);
  take_shared(tokens, targets, names);
  std::string_view binds_until;
  for (std::size_t at = 0; at < count; ++at) {
    const std::string_view token = tokens[at], before = at > 0 ? tokens[at - 1] : "",
                           next = tokens[at + 1];
    const bool quoted = token[0] == '"' || token[0] == '\'';
    const std::string name(quoted ? token.substr(1, token.size() - 2) : token);
    if (token == binds_until) binds_until = "";
    if (token == "for" || token == "lambda") binds_until = token == "for" ? "in" : ":";
    if (name.empty() || name_length(name) < name.size()) continue;
    if ((quoted || (next == "=" && at >= targets)) &&
        (is_engine_variable(name) || name == "CUDA_VISIBLE_DEVICES"))
      ++names.variables[name];
    if (quoted) continue;
    if (next == "(" && (name == "LLM" || name.ends_with("EngineArgs"))) ++names.engine_calls;
    const bool mutated =
        next == "." &&
        is_listed(tokens[at + 2],
                  "append extend insert remove pop popitem clear update setdefault sort reverse");
    if (mutated ||
        (before != "." && (at < targets || !binds_until.empty() || before == "as" || next == ":=")))
      ++names.writes[name];
    const bool spread = before == "*" && tokens[0] != "print";
    if (spread || before == "+" || next == "[" || (next == "+" && tokens[at + 2] != "="))
      names.combined.insert(name);
  }
}

}  // namespace

int bracket_step(std::string_view token) {
  if (token == "(" || token == "[" || token == "{") return 1;
  return token == ")" || token == "]" || token == "}" ? -1 : 0;
}

std::size_t python_quote_length(std::string_view text) {
  return text.starts_with(std::string(3, text[0])) ? 3 : 1;
}

std::size_t python_string_length(std::string_view text) {
  const std::string_view quote = text.substr(0, python_quote_length(text));
  for (std::size_t at = quote.size(); at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text.substr(at).starts_with(quote)) return at + quote.size();
    if (text[at] == '\n' && quote.size() == 1) return at;
  }
  return text.size();
}

PythonNames python_names(std::string_view text) {
  PythonNames names;
  Tokens statement;
  for (int depth = 0; !text.empty();) {
    const std::string_view token = text.substr(0, token_length(text));
    text.remove_prefix(token.size());
    depth = std::max(depth + bracket_step(token), 0);
    if (std::string_view(" \t\n\\#").find(token[0]) == token.npos) statement.push_back(token);
    if (!text.empty() && (token != "\n" || depth > 0)) continue;
    take_tokens(statement, names);
    statement.clear();
  }
  return names;
}

}  // namespace speccast
