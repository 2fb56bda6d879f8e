/* What a shell may complete a word to, read from the text of --help.
 *
 * The scripts in packaging/ run `ddptrace complete-for-shell WORD...`, with the words from the
 * subcommand up to the cursor. Each line of the answer is a whole word, then a tab and what it
 * means, if the help says so. With no answer, the shell completes a file's name. */
#pragma once

#include <stdio.h>

#define COMPLETION_COMMAND "complete-for-shell"

/* `help` is the program's own, which lists the subcommands. */
void completion_of_command(const char *help, const char *word);

/* An option of a subcommand, or a value of the option that is `before` or that `word` starts with.
 */
void completion_of_argument(void (*write_help)(FILE *), const char *before, const char *word);
