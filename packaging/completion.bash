# Bash completion for pleat. It asks the program itself, so it knows every command and flag.

# The words that may stand at COMP_CWORD. Where there are none, the shell offers files.
_pleat_words() {
    local pleat=${COMP_WORDS[0]/#\~/$HOME} command=${COMP_WORDS[1]}
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        "$pleat" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\).*/\1/p'
        echo --help --version
        return
    fi

    local help value
    help=$("$pleat" "$command" --help) || return
    # The shell cuts --flag=value into three words.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $previous =~ ^--[a-z0-9-]+$ ]] && value=$(sed -n "s/^  $previous \([^ ]\+\).*/\1/p" <<<"$help")
    if [[ $value == *'|'* ]]; then
        value=${value//\[:N\]/}
        echo "${value//|/ }"
    elif [[ $value ]]; then
        return
    elif [[ $word == -* ]]; then
        sed -n 's/^  \(--[^ ]*\).*/\1/p' <<<"$help"
        echo --help
    elif ((COMP_CWORD == 2)) && [[ $help == "Usage: pleat $command PASS"* ]]; then
        echo forward grad-input grad-weight
    elif ((COMP_CWORD == 2)) && [[ $help == "Usage: pleat $command MODEL"* ]]; then
        "$pleat" --help | sed -n 's/^Built-in models://p'
        echo @files
    fi
}

_pleat() {
    local words word=${COMP_WORDS[COMP_CWORD]#=}
    words=$(_pleat_words 2>/dev/null)
    mapfile -t COMPREPLY < <(compgen -W "${words%@files}" -- "$word")
    if [[ $words == *@files ]] && ((${#COMPREPLY[@]})); then
        compopt -o filenames 2>/dev/null
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$word")
    fi
    return 0
}

complete -o default -F _pleat pleat
