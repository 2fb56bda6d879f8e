# bash completion for ddptrace. Commands, options and views come from the program itself; where it
# offers nothing, bash completes file names.

_ddptrace_values() { # PROGRAM COMMAND OPTION
    case "$2 $3" in
    'report --format' | 'compare --format' | 'ops --format' | 'report --table' | 'ops --table')
        # The refusal of an empty value lists the right ones.
        "$1" "$2" --format csv "$3" '' . 2>&1 |
            sed -n 's/.* takes \(.*\) or \([a-z]*\),.*/\1 \2/p' | tr -d ,
        ;;
    'watch --format') echo text json ;;
    'ops --group-by') echo shape stack ;;
    'ops --sort')
        echo self_cpu cpu_total cpu_avg self_device device_total device_avg cpu_mem self_cpu_mem \
            device_mem self_device_mem calls name none
        ;;
    'merge --detail') echo collectives gpu all ;;
    *' --config') echo full light window ;;
    esac
}

_ddptrace() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
    local program=${COMP_WORDS[0]/#\~/$HOME} command=${COMP_WORDS[1]} choices=
    # Bash splits "--format=html" at the equals sign.
    if [[ $word == = ]]; then
        word=
    elif [[ $before == = ]]; then
        before=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    if ((COMP_CWORD == 1)); then
        choices="--help --version $("$program" --help 2>/dev/null |
            sed -n 's/^  \([a-z]*\)   *[a-z].*/\1/p')"
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]]; then
        [[ $before == -- ]] && choices=$(compgen -c -- "$word")
    elif [[ $word == -* ]]; then
        choices="--help $("$program" "$command" --help 2>/dev/null |
            sed -n 's/^  \(-., \)\{0,1\}\(--[a-z-]*\)\(, \(--[a-z-]*\)\)\{0,1\}.*/\2 \4/p')"
    else
        choices=$(_ddptrace_values "$program" "$command" "$before")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _ddptrace ddptrace
