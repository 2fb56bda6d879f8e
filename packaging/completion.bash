# bash completion for ddptrace. The program gives the choices, from the text of its --help. Where it
# has none, bash completes file names.

_ddptrace() {
    local program=${COMP_WORDS[0]/#\~/$HOME} words=() word
    # Bash splits "--format=html" at the equals sign.
    for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do
        [[ $word == = ]] || words+=("$word")
    done
    [[ $word == = ]] && words+=('')

    if [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " != *' -- '* ]]; then
        mapfile -t COMPREPLY < <("$program" complete-for-shell "${words[@]}" 2>/dev/null | cut -f1)
    elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == -- ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "$word")
    else
        COMPREPLY=()
    fi
}

complete -o default -F _ddptrace ddptrace
