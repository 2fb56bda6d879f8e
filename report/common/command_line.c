#include "report/common/command_line.h"

#include <stdio.h>

#include "base/shell.h"

char *command_line_inputs(const struct job *job)
{
    byte_vec line = {0};
    char last[48];
    if (job->is_one_of_several_runs) {
        bytes_add(&line, text_of("--run "));
        shell_add_word(&line, job->run_option);
        bytes_add(&line, text_of(" "));
    }
    snprintf(last, sizeof last, "--last %.15gms ", (double)job->last / MILLISECOND);
    bytes_add(&line, text_of(job->last ? last : ""));
    VEC_EACH (input, job->inputs) {
        bytes_add(&line, text_of(input == job->inputs.items ? "" : " "));
        bytes_add(&line, text_of((*input)[0] == '-' && (*input)[1] ? "./" : ""));
        shell_add_word(&line, *input);
    }
    VEC_PUSH(line, 0);
    return make_printable(line.items);
}
