#include "report/common/command_line.h"

#include <ctype.h>
#include <stdio.h>

static void add_word(byte_vec *line, const char *word)
{
    bool is_plain = word[0];
    for (const char *at = word; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || strchr("/._-+:,=@", *at);
    bytes_add(line, text_of(is_plain ? "" : "'"));
    for (const char *at = word; *at; at++)
        bytes_add(line, *at == '\'' ? text_of("'\\''") : (struct text){at, 1});
    bytes_add(line, text_of(is_plain ? "" : "'"));
}

char *command_line_inputs(const struct job *job)
{
    byte_vec line = {0};
    char last[48];
    if (job->is_one_of_several_runs) {
        bytes_add(&line, text_of("--run "));
        add_word(&line, job->run_option);
        bytes_add(&line, text_of(" "));
    }
    snprintf(last, sizeof last, "--last %.15gms ", (double)job->last / MILLISECOND);
    bytes_add(&line, text_of(job->last ? last : ""));
    VEC_EACH (input, job->inputs) {
        bytes_add(&line, text_of(input == job->inputs.items ? "" : " "));
        bytes_add(&line, text_of((*input)[0] == '-' && (*input)[1] ? "./" : ""));
        add_word(&line, *input);
    }
    VEC_PUSH(line, 0);
    return make_printable(line.items);
}
