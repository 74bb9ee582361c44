#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lakefeed::cli {

// What a shell should know of one command.
struct CommandHelp {
  struct Flag {
    std::string name;  // without its hyphens
    std::string help;
    bool takes_value = false;
  };

  std::string name;
  std::string help;
  std::vector<Flag> flags = {};
};

// The completion script for bash, zsh or fish. Values and other arguments are completed as paths.
std::string CompletionScript(std::string_view shell, const std::vector<CommandHelp>& commands);

}  // namespace lakefeed::cli
