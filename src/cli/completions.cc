#include "cli/completions.h"

#include <fmt/format.h>

namespace lakefeed::cli {
namespace {

// In single quotes, with a backslash before each of the `special` characters.
std::string Quoted(std::string_view text, std::string_view special) {
  std::string quoted = "'";
  for (const char c : text) {
    if (special.contains(c)) quoted += '\\';
    quoted += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  }
  return quoted + "'";
}

std::string ForBash(const std::vector<CommandHelp>& commands) {
  std::string names;
  std::string cases;
  for (const CommandHelp& command : commands) {
    names += " " + command.name;
    cases += fmt::format("      {}) words='", command.name);
    for (const CommandHelp::Flag& flag : command.flags) cases += fmt::format(" --{}", flag.name);
    cases += "' ;;\n";
  }
  return fmt::format(R"(_lakefeed() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  if ((COMP_CWORD == 1)); then
    words='--help --version{}'
  elif [[ $word == -* ]]; then
    case ${{COMP_WORDS[1]}} in
{}    esac
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _lakefeed lakefeed)",
                     names, cases);
}

std::string ForZsh(const std::vector<CommandHelp>& commands) {
  std::string names;
  std::string cases;
  for (const CommandHelp& command : commands) {
    names += fmt::format("\n    {}", Quoted(command.name + ":" + command.help, ""));
    cases += fmt::format("  {}) _arguments", command.name);
    for (const CommandHelp::Flag& flag : command.flags) {
      cases += fmt::format(" \\\n    '*--{}['{}']{}'", flag.name, Quoted(flag.help, "[]\\:"),
                           flag.takes_value ? ":value:_files" : "");
    }
    cases += " \\\n    '*:path:_files' ;;\n";
  }
  return fmt::format(R"(#compdef lakefeed
if ((CURRENT == 2)); then
  local -a subcommands=({}
  )
  _describe command subcommands
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac)",
                     names, cases);
}

std::string ForFish(const std::vector<CommandHelp>& commands) {
  std::string script = "complete -c lakefeed -n __fish_use_subcommand -l version -d 'Print the version'";
  for (const CommandHelp& command : commands) {
    script += fmt::format("\ncomplete -c lakefeed -n __fish_use_subcommand -f -a {} -d {}", command.name,
                          Quoted(command.help, "\\"));
    for (const CommandHelp::Flag& flag : command.flags) {
      script += fmt::format("\ncomplete -c lakefeed -n '__fish_seen_subcommand_from {}' -l {}{} -d {}", command.name,
                            flag.name, flag.takes_value ? " -r" : "", Quoted(flag.help, "\\"));
    }
  }
  return script;
}

}  // namespace

std::string CompletionScript(std::string_view shell, const std::vector<CommandHelp>& commands) {
  if (shell == "bash") return ForBash(commands);
  return shell == "zsh" ? ForZsh(commands) : ForFish(commands);
}

}  // namespace lakefeed::cli
