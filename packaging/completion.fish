# fish completion for ddptrace. The program gives the choices, from the text of its --help. Where it
# has none, fish completes file names.

function __ddptrace_choices
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    if set -l dashes (contains -i -- -- $words)
        set -e words[1..$dashes]
        complete -C (string join ' ' -- (string escape -- $words) "$word")
    else if type -q -- $words[1]
        $words[1] complete-for-shell $words[2..] "$word" 2>/dev/null
    end
end

complete -c ddptrace -n 'count (__ddptrace_choices) >/dev/null' -f -a '(__ddptrace_choices)'
