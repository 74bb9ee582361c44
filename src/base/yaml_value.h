#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace YAML {
class Node;
}

namespace lakefeed {

// One value of a pipeline file. A reading function throws kConfig if it has another form.
class YamlValue {
 public:
  using Reader = std::function<void(const YamlValue&)>;
  using Variables = std::map<std::string, std::string>;
  struct Key {
    std::string_view name;
    Reader read;
  };

  // Parses a file and hands over its root. Throws kConfig with all problems that came up, each with its line.
  static void ReadFile(const std::string& path, bool is_on_stdin, const Reader& read);

  bool is_map() const;
  bool Has(const char* key) const;
  // With ${VAR} and ${VAR:-default} expanded.
  std::string Text() const;
  // The same for SQL. From now on, no message shows what the environment gave its variables, which are added to `used`.
  std::string SecretText(Variables& used) const;
  std::string TextAsWritten() const;
  bool Flag() const;
  int64_t Integer(int64_t least, int64_t most) const;
  int64_t Bytes() const;
  int64_t DurationMs() const;

  // These go on past an item that has a problem.
  // A list, or one value standing for a list of one.
  void ForEachItem(const Reader& read) const;
  void ForEachEntry(const std::function<void(const std::string& key, const YamlValue&)>& read) const;
  // A mapping with only these keys, and all the `required` ones.
  void ReadKeys(const std::vector<Key>& keys, std::initializer_list<std::string_view> required = {}) const;

 private:
  struct Problems;
  YamlValue(const YAML::Node& node, Problems& problems) : node_(node), problems_(problems) {}

  const YAML::Node& node_;
  Problems& problems_;
};

// Short names for the tables of keys that readers build.
using YamlKeys = std::vector<YamlValue::Key>;
using YamlRef = const YamlValue&;

// The value that a word stands for. Throws kConfig, listing the words.
template <typename T>
T Choose(std::string_view word, std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::vector<std::string> words;
  for (const auto& [name, value] : choices) {
    if (EqualsIgnoringCase(word, name)) return value;
    words.emplace_back(name);
  }
  throw Error(ErrorKind::kConfig, "'{}' is not one of {}", Excerpt(word), Join(words, ", "));
}

}  // namespace lakefeed
