#include "launch/python_servers.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <nlohmann/json.hpp>

#include "io/error.h"
#include "io/text.h"
#include "launch/chart_values.h"
#include "launch/python_names.h"
#include "launch/server_call.h"
#include "launch/shell_split.h"
#include "launch/yaml.h"

namespace speccast {
namespace {

constexpr std::size_t kMaxValues = 1 << 16;

/// Whether a string or a list of words names an engine's server.
bool is_server_command(const Json& value) {
  if (!value.is_string() && !value.is_array()) return false;
  const std::string text = scalar_text(value);
  std::string_view before;
  for (const std::string_view word : words(text, " \n\",[]/")) {
    if ((word == "serve" && mentions_engine(before)) || word == "trtllm-serve" ||
        (mentions_engine(word) && (word.ends_with("_server") || word.starts_with("dynamo."))))
      return true;
    before = word;
  }
  return false;
}

[[noreturn]] void refuse_python(std::string_view cause) {
  fail("{}: its Python {}; write the server's settings out in one call or list", kLaunchPlace,
       cause);
}

/// Reads Python's literals. Any other expression becomes a variable that nothing settles.
class PythonValues {
 public:
  explicit PythonValues(std::string_view text, PythonNames uses = {})
      : rest_(text), uses_(std::move(uses)) {}

  bool done() { return skip_blanks().empty(); }
  std::string_view rest() const { return rest_; }

  /// Takes the statement that starts here, `indent` columns into its line.
  void take_statement(std::size_t indent) {
    std::erase_if(lists_, [&](const auto& each) { return each.second.indent > indent; });
    takes("return ");
    const std::string_view line = rest_;
    std::string name = take_name();
    const bool calls = (name.ends_with(".extend") || name.ends_with(".append")) && takes("(");
    if (calls) name.erase(name.rfind('.'));
    if (name == "os.environ" && indent == 0 && takes("[")) {
      const std::string key = scalar_text(take_value(1));
      if (takes("]") && takes("=")) environment_[key] = take_value();
    } else if (calls || takes("+=")) {
      grow(name, indent, calls);
    } else if (name.empty() || takes("==") || !takes("=")) {
      rest_ = line;
      take_value();
    } else {
      bind(name, indent);
    }
    skip_until("\n");
  }

  /// Once all is read, refuses a command or an EngineArgs that is changed afterwards.
  void check_changes() {
    for (const std::string& name : commands_) {
      if (name.find('.') != name.npos || uses_.writes[name] > 1 || uses_.combined.contains(name))
        refuse_python(fmt::format("may change '{}' after setting it", excerpt(name)));
    }
  }

  /// A variable that is not set just once, at the top level, is given as $NAME.
  Json environment() const {
    Json all = Json::object();
    for (const auto& [name, count] : uses_.variables) {
      const bool settled = count == 1 && environment_.contains(name);
      all[name] = settled ? environment_.at(name) : Json("$" + name);
    }
    return all;
  }

  int engine_calls() const { return uses_.engine_calls; }

  /// A call is an object of its keywords, with its name under "()" and its first operand under "".
  /// One that breaks off has the key "...".
  Json take_value(int depth = 0) {
    if (depth > kMaxJsonDepth || ++values_ > kMaxValues)
      fail("{}: its Python passes the limit of {} levels or {} values", kLaunchPlace, kMaxJsonDepth,
           kMaxValues);
    const std::string_view start = skip_blanks();
    Json value = take_operand(depth);
    // Within brackets an expression goes on over lines.
    const std::string_view after = depth > 0 ? skip_blanks() : rest_;
    const std::size_t next = after.find_first_not_of(" \t");
    if (next == after.npos || std::string_view(",:)]}\n#").find(after[next]) != after.npos)
      return value;
    if (is_server_command(value)) refuse_python("puts a command together from parts");
    skip_until(depth > 0 ? ",)]}" : ",)]}\n#");
    const std::string_view whole = trimmed(start.substr(0, start.size() - rest_.size()));
    const bool sum =
        whole.find_first_not_of("0123456789 *+") == whole.npos && whole.find("**") == whole.npos;
    return fmt::format(fmt::runtime(sum ? "$(({}))" : "$({})"), excerpt(whole));
  }

  /// Every call and list that was read, innermost first.
  std::vector<Json> seen;

 private:
  struct List {
    std::size_t indent = 0, place = 0;  ///< Of its statement, and in `seen`.
  };

  void bind(const std::string& name, std::size_t indent) {
    const std::size_t before = seen.size();
    Json value = take_value();
    if (is_server_command(value) ||
        (value.is_string() && scalar_text(value).ends_with("EngineArgs())")))
      commands_.insert(name);
    if (name.find('.') != name.npos || rest_.starts_with(',')) return;
    if (value.is_array() && seen.size() > before && seen.back() == value)
      lists_[name] = {indent, seen.size() - 1};
    names_[name] = std::move(value);
  }

  /// A list is followed while it grows in the block that made it.
  void grow(const std::string& name, std::size_t indent, bool in_call) {
    const std::size_t before = seen.size();
    const Json more = take_value(in_call ? 1 : 0);
    const auto list = lists_.find(name);
    if (list == lists_.end() || list->second.indent != indent) {
      if (is_server_command(more)) refuse_python("puts a command together from parts");
      return;
    }
    Json& known = names_[name];
    if (!known.is_array()) return;
    for (const Json& word : more.is_array() ? more : Json::array({more})) known.push_back(word);
    --uses_.writes[name];
    if (is_server_command(known)) commands_.insert(name);
    seen.resize(before);
    seen[list->second.place] = known;
  }

  /// What a name stands for, if no binding or change of it is left that was not followed.
  Json value_of(const std::string& name) {
    const auto known = names_.find(name);
    const bool settled = known != names_.end() && uses_.writes[name] == 1 &&
                         !(known->second.is_object() && uses_.shared.contains(name));
    return settled ? known->second : Json("$(" + name + ")");
  }

  /// Up to one of `stops` that is outside brackets, strings and comments.
  void skip_until(std::string_view stops) {
    for (int open = 0; !rest_.empty() && (open > 0 || stops.find(rest_[0]) == stops.npos);) {
      std::size_t length = rest_.starts_with("\\\n") ? 2 : 1;
      if (rest_[0] == '"' || rest_[0] == '\'') length = python_string_length(rest_);
      if (rest_[0] == '#') length = std::min(rest_.find('\n'), rest_.size());
      open = std::max(open + bracket_step(rest_.substr(0, 1)), 0);
      rest_.remove_prefix(length);
    }
  }

  void skip_line() { rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size())); }

  bool takes(std::string_view sign) {
    if (!skip_blanks().starts_with(sign)) return false;
    rest_.remove_prefix(sign.size());
    return true;
  }

  /// With its dots; empty if there is none here.
  std::string take_name() {
    std::size_t length = name_length(skip_blanks());
    while (length > 0 && rest_.substr(length).starts_with('.'))
      length += 1 + name_length(rest_.substr(length + 1));
    const std::string name(rest_.substr(0, length));
    rest_.remove_prefix(length);
    return name;
  }

  std::string_view skip_blanks() {
    for (rest_ = rest_.substr(std::min(rest_.find_first_not_of(" \t\n\\"), rest_.size()));
         rest_.starts_with('#');
         rest_ = rest_.substr(std::min(rest_.find_first_not_of(" \t\n\\"), rest_.size()))) {
      skip_line();
    }
    return rest_;
  }

  Json take_operand(int depth) {
    if (rest_.starts_with('"') || rest_.starts_with('\'')) return take_text();
    if (takes("[")) return seen.emplace_back(take_items("]", depth));
    if (takes("(")) return take_items(")", depth);
    if (takes("{")) return take_members(":", "}", depth);
    const std::string name = take_name();
    if (name.empty()) return take_number();
    if (name == "f" && (rest_.starts_with('"') || rest_.starts_with('\'')))
      return filled(take_text());
    if (rest_.starts_with('(')) return take_call(name, depth);
    if (name == "True" || name == "False") return name == "True";
    if (name == "None") return nullptr;
    Json value = value_of(name);
    if (names_.contains(name)) values_ += scalar_text(value).size();
    return value;
  }

  Json take_call(const std::string& name, int depth) {
    takes("(");
    Json call = take_members("=", ")", depth);
    if (name == "dict") return call;
    if (name == "str" || name == "int" || name == "float" || name == "json.dumps")
      return member(call, "");
    call["()"] = name;
    seen.push_back(std::move(call));
    return "$(" + name + "())";
  }

  Json take_number() {
    std::string digits(rest_.substr(0, rest_.find_first_not_of("0123456789._e-")));
    rest_.remove_prefix(digits.size());
    std::erase(digits, '_');
    const Json number = Json::parse(digits, nullptr, false);
    return number.is_number() ? number : Json(digits);
  }

  std::string take_text() {
    const std::string_view whole = rest_.substr(0, python_string_length(rest_));
    const std::string_view quote = whole.substr(0, python_quote_length(whole));
    rest_.remove_prefix(whole.size());
    std::string text;
    for (std::size_t at = quote.size(); at < whole.size() && whole.substr(at) != quote; ++at) {
      if (whole[at] == '\\' && at + 1 < whole.size()) ++at;
      text += whole[at];
    }
    return text;
  }

  /// An f-string, with the names in its braces.
  std::string filled(std::string text) {
    for (std::size_t at = 0; (at = text.find('{', at)) != text.npos;) {
      const std::size_t length = text.find('}', at) - at;
      if (length > text.size()) break;
      const std::string value = scalar_text(value_of(text.substr(at + 1, length - 1)));
      if ((values_ += value.size()) > kMaxValues) break;
      text.replace(at, length + 1, value);
      at += value.size();
    }
    return text;
  }

  Json take_items(std::string_view close, int depth) {
    Json items = Json::array();
    while (!takes(close)) {
      items.push_back(take_value(depth + 1));
      if (takes(",") || rest_.starts_with(close)) continue;
      if (is_server_command(items)) refuse_python("has a list that could not be read to its end");
      break;
    }
    return items;
  }

  Json take_members(std::string_view sign, std::string_view close, int depth) {
    Json members = Json::object();
    while (!takes(close)) {
      const std::string_view before = rest_;
      const bool spreads = takes("**");
      std::string key = spreads       ? ""
                        : sign == "=" ? take_name()
                                      : scalar_text(take_value(depth + 1));
      if (!spreads && (key.empty() || !takes(sign))) {
        rest_ = before;
        key.clear();
      }
      Json value = take_value(depth + 1);
      if (spreads && value.is_object()) {
        members.update(value);
      } else if (spreads || !key.empty() || !members.contains("")) {
        members[spreads ? "**" : key] = std::move(value);
      }
      if (takes(",") || rest_.starts_with(close)) continue;
      members["..."] = nullptr;
      break;
    }
    return members;
  }

  std::string_view rest_;
  std::map<std::string, Json> names_;
  PythonNames uses_;                   ///< Less the changes that were followed.
  std::map<std::string, List> lists_;  ///< Whose blocks have not ended.
  std::set<std::string> commands_;     ///< The names of commands and of EngineArgs.
  std::map<std::string, Json> environment_;
  std::size_t values_ = 0;
};

Json container_of(Engine engine, const Json& settings) {
  const std::string whole = scalar_text(settings);
  if (whole.find("\"...\":") != whole.npos)
    refuse_python("has settings that could not be read to their end");
  if (whole.find("\"**\":") != whole.npos)
    fail("{} passes its engine ** of what the file does not settle; write the settings out",
         kLaunchPlace);
  Json command = Json::array();
  for (const std::string_view word : words(program_of(engine))) command.push_back(word);
  for (const auto& [key, value] : settings.items()) {
    // Only vLLM has a flag to turn each switch off.
    if (key != "()" && (value != false || engine == Engine::vllm))
      add_flag(key.empty() ? "model" : key, value, command);
  }
  return {{"command", std::move(command)}};
}

Json logged_containers(std::string_view text) {
  constexpr std::string_view kSettings = "non-default args: {";
  const std::size_t start = text.find(kSettings);
  if (start == text.npos) return Json::array();
  Json container = container_of(
      Engine::vllm,
      PythonValues(text.substr(start + kSettings.size() - 1, kMaxCommandBytes)).take_value());
  constexpr std::string_view kVersion = "vLLM API server version ";
  if (const std::size_t at = text.find(kVersion); at != text.npos) {
    const std::string_view rest = text.substr(at + kVersion.size());
    container["image"] = "vllm-openai:" + std::string(rest.substr(0, rest.find_first_of(" \n")));
  }
  return Json::array({container});
}

bool is_python(std::string_view text) {
  if (text.find("<<") != text.npos) return false;  // A shell script may hold some.
  return std::ranges::any_of(words(text, "\n"), [](std::string_view line) {
    const std::string_view after = line.substr(name_length(line));
    return line.starts_with("import ") ||
           (line.starts_with("from ") && line.find(" import ") != line.npos) ||
           (after.size() < line.size() && after.starts_with(" = "));
  });
}

}  // namespace

Json python_containers(std::string_view text) {
  Json containers = logged_containers(text);
  if (!containers.empty() || text.size() > kMaxCommandBytes || !is_python(text)) return containers;
  PythonValues reader(text, python_names(text));
  while (!reader.done()) {
    const std::size_t at = text.size() - reader.rest().size();
    reader.take_statement(at - (text.rfind('\n', at) + 1));
  }
  reader.check_changes();
  for (const Json& each : reader.seen) {
    const std::string callee = scalar_text(member(each, "()"));
    const std::string_view last = std::string_view(callee).substr(callee.rfind('.') + 1);
    if (last == "LLM" || last.ends_with("EngineArgs")) {
      const bool nvidia = text.find("tensorrt_llm") != text.npos;
      containers.push_back(container_of(nvidia ? Engine::trtllm : Engine::vllm, each));
    } else if ((last == "Engine" || last == "Runtime") && each.contains("model_path")) {
      containers.push_back(container_of(Engine::sglang, each));
    } else if (each.is_array() && each.size() > 2 && mentions_engine(scalar_text(each))) {
      containers.push_back({{"command", each}});
    } else if (const Json& line = member(each, "");
               line.is_string() && callee != "print" && mentions_engine(scalar_text(line))) {
      containers.push_back({{"run", line}});
    }
  }
  // They may be the branches of a choice, or run one after the other.
  const auto servers = std::ranges::count_if(
      containers, [](const Json& each) { return is_server_command(each.front()); });
  if (servers > 1 || reader.engine_calls() > 1) refuse_python("starts more than one engine");
  for (Json& container : containers) container["env"] = reader.environment();
  return containers;
}

}  // namespace speccast
