#compdef ddptrace
# zsh completion for ddptrace. The program gives the choices, from the text of its --help.

local dashes=${words[(i)--]}
if ((dashes < CURRENT)); then
    shift dashes words
    ((CURRENT -= dashes))
    _normal
    return
fi

local -a choices
choices=(${(f)"$(${~words[1]} complete-for-shell "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
choices=(${choices/$'\t'/:})
_describe ddptrace choices || _files
