# bash completion for ddptrace. The options come from --help; where it offers nothing, bash
# completes file names.

_ddptrace_values() { # COMMAND OPTION
    case "$1 $2" in
    'report --format') echo text html json csv ;;
    'ops --format') echo text json csv ;;
    'compare --format') echo text json ;;
    'report --table') echo ranks steps collectives ;;
    'ops --table') echo rows ranks ;;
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
    local command=${COMP_WORDS[1]} choices=
    # Bash splits "--format=html" at the equals sign.
    if [[ $word == = ]]; then
        word=
    elif [[ $before == = ]]; then
        before=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    if ((COMP_CWORD == 1)); then
        choices="record report compare merge ops doctor --help --version"
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]]; then
        [[ $before == -- ]] && choices=$(compgen -c -- "$word")
    elif [[ $word == -* ]]; then
        choices="--help $("${COMP_WORDS[0]/#\~/$HOME}" "$command" --help 2>/dev/null |
            sed -n 's/^  \(-., \)\{0,1\}\(--[a-z-]*\)\(, \(--[a-z-]*\)\)\{0,1\}.*/\2 \4/p')"
    else
        choices=$(_ddptrace_values "$command" "$before")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _ddptrace ddptrace
