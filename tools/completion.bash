# shellcheck shell=bash
# Completion for bash. The program itself knows its commands, flags and nets. Where it offers none, bash offers files.
_engine() {
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _engine engine
