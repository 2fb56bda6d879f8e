#include "collector/config/installation.h"

#include <stdio.h>
#include <unistd.h>

#include "base/shell.h"
#include "base/text.h"
#include "collector/channel.h"
#include "collector/config/placement.h"

#define LINK_SOURCES "share/ddptrace/src"
#define PLUGIN_VARIABLE "NCCL_PROFILER_PLUGIN"
#define USUAL_FOLDERS                                                                              \
    "/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:/usr/lib64:/usr/lib:/usr/local/lib"

char *installation_path(const char *relative)
{
    char *prefix = realpath("/proc/self/exe", NULL);
    for (int level = 0; prefix && level < 2 && strrchr(prefix, '/'); level++)
        *strrchr(prefix, '/') = 0;
    char *path = xformat("%s/%s", prefix ? prefix : "", relative);
    free(prefix);
    return path;
}

char *installation_link_command(void)
{
    static const char *const words[][2] = {{"mpicc -std=gnu11 -O2 -fPIC -shared -I ", LINK_SOURCES},
                                           {" ", LINK_SOURCES "/mpi/shard/link.c"},
                                           {" -o ", LIBRARY_FOLDER "/" LINK_LIBRARY}};
    byte_vec line = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        char *path = installation_path(words[i][1]);
        bytes_add(&line, text_of(words[i][0]));
        shell_add_word(&line, path);
        free(path);
    }
    VEC_PUSH(line, 0);
    return line.items;
}

const char *foreign_setting(const char *variable)
{
    const char *value = environment_get(environ, variable);
    return value && !string_ends(value, LIBRARY_NAME) ? value : NULL;
}

static char *plugin_in_settings(const char *path)
{
    FILE *file = fopen(path, "re");
    char line[1024], *plugin = NULL;
    while (file && !plugin && fgets(line, sizeof line, file))
        if (text_starts(text_of(line), PLUGIN_VARIABLE "="))
            plugin = xstrndup(strchr(line, '=') + 1, strcspn(strchr(line, '=') + 1, "\r\n"));
    if (file)
        fclose(file);
    return plugin;
}

static char *plugin_under_default_name(void)
{
    const char *own = environment_get(environ, "LD_LIBRARY_PATH");
    char *folders = xformat("%s:" USUAL_FOLDERS, own ? own : ""), *rest = folders, *path = NULL;
    for (const char *folder; !path && (folder = strsep(&rest, ":"));) {
        path = xformat("%s/libnccl-profiler.so", folder);
        if (access(path, R_OK) != 0) {
            free(path);
            path = NULL;
        }
    }
    free(folders);
    return path;
}

char *foreign_nccl_plugin(void)
{
    if (foreign_setting(PLUGIN_VARIABLE))
        return xstrdup(foreign_setting(PLUGIN_VARIABLE));
    const char *chosen = environment_get(environ, "NCCL_CONF_FILE");
    const char *home = environment_get(environ, "HOME");
    char *own = chosen ? xstrdup(chosen) : xformat("%s/.nccl.conf", home ? home : "");
    char *plugin = plugin_in_settings(own);
    free(own);
    plugin = plugin ? plugin : plugin_in_settings("/etc/nccl.conf");
    return plugin ? plugin : plugin_under_default_name();
}
