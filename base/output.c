#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *volatile unfinished_file;

static void remove_unfinished(void)
{
    if (unfinished_file)
        unlink(unfinished_file);
}

static void remove_unfinished_and_die(int signal_number)
{
    remove_unfinished();
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void remove_on_interrupt(const char *path)
{
    static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU, SIGPIPE};
    static bool has_handlers;
    unfinished_file = path;
    if (has_handlers)
        return;
    has_handlers = atexit(remove_unfinished) == 0 && at_quick_exit(remove_unfinished) == 0;
    for (size_t i = 0; i < COUNT_OF(interrupts); i++)
        if (signal(interrupts[i], remove_unfinished_and_die) == SIG_IGN)
            signal(interrupts[i], SIG_IGN);
}

static int open_descriptor(struct output *output, const char *path)
{
    struct stat status;
    if (!path || strcmp(path, "-") == 0)
        return dup(STDOUT_FILENO);
    /* Renaming over a link would replace the link, and /dev/stdout is one. */
    char *target = strncmp(path, "/dev/std", strlen("/dev/std")) ? realpath(path, NULL) : NULL;
    output->path = target ? target : xstrdup(path);
    bool exists = lstat(output->path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return open(output->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    output->temporary = xformat("%s.%d.part", output->path, (int)getpid());
    remove_on_interrupt(output->temporary);
    unlink(output->temporary); /* of a killed process with the same number */
    int descriptor = open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor >= 0 && exists)
        fchmod(descriptor, status.st_mode & 0777);
    return descriptor;
}

static bool fail(const struct output *output, struct error *error)
{
    return FAIL(error, "cannot write %s: %s", output->path ? output->path : "to standard output",
                strerror(errno));
}

static bool fail_and_discard(struct output *output, struct error *error)
{
    fail(output, error);
    output_discard(output);
    return false;
}

bool output_open(struct output *output, const char *path, struct error *error)
{
    *output = (struct output){0};
    signal(SIGXFSZ, SIG_IGN); /* so that a file-size limit is a write error */
    int descriptor = open_descriptor(output, path);
    output->stream = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (!output->stream)
        return fail_and_discard(output, error);
    __fsetlocking(output->stream, FSETLOCKING_BYCALLER);
    return true;
}

bool output_write(struct output *output, struct text bytes, struct error *error)
{
    return bytes.length == 0 || fwrite(bytes.bytes, bytes.length, 1, output->stream) == 1 ||
           fail(output, error);
}

bool output_commit(struct output *output, struct error *error)
{
    bool written = !ferror(output->stream);
    written &= fclose(output->stream) == 0;
    output->stream = NULL;
    if (!written || (output->temporary && rename(output->temporary, output->path) != 0))
        return fail_and_discard(output, error);
    output_discard(output);
    return true;
}

void output_discard(struct output *output)
{
    if (output->stream)
        fclose(output->stream);
    if (output->temporary)
        unlink(output->temporary);
    unfinished_file = NULL;
    free(output->temporary);
    free(output->path);
    *output = (struct output){0};
}

bool make_folder(const char *folder)
{
    char *path = xstrdup(folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0777);
    }
    free(path);
    return (mkdir(folder, 0777) == 0 || errno == EEXIST) && access(folder, W_OK | X_OK) == 0;
}
