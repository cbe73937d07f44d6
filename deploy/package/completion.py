"""Writes bash and zsh completion from --help."""

import re
import shlex

from deploy.package.help_text import Command, Entry

_BASH = """\
_@NAME@() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local subcommand= flags= words= i
  COMPREPLY=()
  for ((i = 1; i < COMP_CWORD; i++)); do
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    if declare -F _command_offset >/dev/null; then _command_offset $((i + 1)); fi
    return
  done
  ((COMP_CWORD < 2)) || subcommand=${COMP_WORDS[1]}
  case $subcommand in
@CASES@
  esac
  [[ $current != -* ]] || words=$flags
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _@NAME@ @NAME@
"""

_ZSH_SUBCOMMANDS = """\
if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
  local -a subcommands=({})
  _describe subcommand subcommands
  return
fi
"""


def _bash_case(pattern: str, command: Command) -> str:
    flags = " ".join(name for flag in command.flags for name in flag.names)
    subcommands = " ".join(sub.words[-1] for sub in command.subcommands)
    lines = [f"    {pattern})", f"      flags='{flags}' words='{subcommands}'"]
    for flag in command.flags:
        for name in flag.names if flag.choices else []:
            choices = shlex.quote(" ".join(flag.choices))
            lines.append(f"      [[ $previous != {name} ]] || words={choices}")
    return "\n".join([*lines, "      ;;"])


def bash(command: Command) -> str:
    cases = [_bash_case(sub.words[-1], sub) for sub in command.subcommands]
    cases.append(_bash_case("*", command))
    text = _BASH.replace("@NAME@", command.words[0])
    return text.replace("@CASES@", "\n".join(cases))


def _zsh_flag(name: str, flag: Entry) -> str:
    description = re.sub(r"[][\\]", r"\\\g<0>", flag.description)
    if not flag.value:
        return shlex.quote(f"{name}[{description}]")
    action = "_files" if re.search("FILE|PATH|DIR", flag.value) else " "
    if flag.choices:
        action = f"({' '.join(flag.choices)})"
    value = flag.value.replace(":", r"\:")
    return shlex.quote(f"*{name}[{description}]:{value}:{action}")


def _zsh_arguments(command: Command) -> str:
    specs = [_zsh_flag(name, flag) for flag in command.flags for name in flag.names]
    return " \\\n  ".join(["_arguments", *specs, "'*:file:_files'"])


def zsh(command: Command) -> str:
    text = f"""#compdef {command.words[0]}
local dashes=${{words[(i)--]}}
if ((dashes < CURRENT)); then
  shift $dashes words
  ((CURRENT -= dashes))
  _normal
  return
fi
"""
    if command.subcommands:
        names = [f"{sub.words[-1]}:{sub.summary}" for sub in command.subcommands]
        text += _ZSH_SUBCOMMANDS.format(shlex.join(names))
    for sub in command.subcommands:
        text += f"if [[ $words[2] == {sub.words[-1]} ]]; then\n"
        text += f"shift words\n((CURRENT--))\n{_zsh_arguments(sub)}\nreturn\nfi\n"
    return f"{text}{_zsh_arguments(command)}\n"
