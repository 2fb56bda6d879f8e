#include "base/shell.h"

#include <ctype.h>

#include "base/text.h"

void shell_add_word(byte_vec *line, const char *word)
{
    bool is_plain = word[0];
    for (const char *at = word; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || strchr("/._-+:,=@", *at);
    bytes_add(line, text_of(is_plain ? "" : "'"));
    for (const char *at = word; *at; at++)
        bytes_add(line, *at == '\'' ? text_of("'\\''") : (struct text){at, 1});
    bytes_add(line, text_of(is_plain ? "" : "'"));
}
