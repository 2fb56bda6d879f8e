/* The checks that load other people's code, each in a process of its own. */
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include "base/text.h"
#include "collector/config/installation.h"
#include "collector/doctor/doctor.h"
#include "collector/doctor/isolated.h"
#include "collector/gpu/cupti_abi.h"
#include "collector/gpu/cupti_search.h"
#include "collector/gpu/nccl_abi.h"
#include "collector/recorder/nvml.h"

#define LIBRARY_TIMEOUT_S 30
#define IMPORT_TIMEOUT_S 180
#define WITHOUT_CUPTI                                                                              \
    "NCCL's collectives can still be timed, with \"channel_timing\" in the config."

/* Prints the reason and yields false. */
#define REFUSE(out, ...) (fprintf(out, __VA_ARGS__), false)

static const char *path_of(void *library)
{
    struct link_map *map;
    return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}

static bool ask_python(FILE *out, const char *python)
{
    static const char script[] =
        "import os, sys\n"
        "out, sys.stdout = sys.stdout, sys.stderr\n"
        "try:\n"
        "    import torch, torch.distributed as d\n"
        "except Exception as error:\n"
        "    print(sys.executable, 'cannot import it:', error, file=out)\n"
        "    sys.exit(1)\n"
        "has = [b for b in ('nccl', 'gloo', 'mpi')\n"
        "       if d.is_available() and getattr(d, 'is_%s_available' % b)()]\n"
        "print(torch.__version__, 'in', sys.executable + ', with', ', '.join(has) or 'no backend', "
        "file=out)\n"
        "paths = [line[line.find('/'):].strip() for line in open('/proc/self/maps')]\n"
        "for name in 'libcupti', 'libnccl':\n"
        "    print(next((p for p in paths if os.path.basename(p).startswith(name)), ''), "
        "file=out)\n";
    execlp(python, python, "-c", script, NULL);
    return REFUSE(out, "%s cannot be run", python);
}

static char *next_line_or_null(char **rest)
{
    const char *line = strsep(rest, "\n");
    return line && line[0] ? xstrdup(line) : NULL;
}

static void check_torch(struct doctor *doctor)
{
    struct answer answer;
    struct error error;
    if (!run_isolated(ask_python, doctor->python, IMPORT_TIMEOUT_S, &answer, &error)) {
        doctor_add(doctor, "PyTorch", GRADE_NONE,
                   "If the job uses PyTorch, name its interpreter with --python.", "%s",
                   error.text);
        return;
    }
    char *rest = answer.text;
    const char *version = strsep(&rest, "\n");
    doctor->torch_cupti = next_line_or_null(&rest);
    doctor->torch_nccl = next_line_or_null(&rest);
    bool is_old = strtol(version, NULL, 10) < 2;
    doctor_add(doctor, "PyTorch", is_old ? GRADE_PARTLY : GRADE_OK,
               is_old ? "Steps are marked from PyTorch 2 on." : NULL, "%s", version);
    if (strstr(version, "nccl") && !doctor->torch_nccl)
        doctor_add(doctor, "PyTorch", GRADE_PARTLY,
                   "If that is older than 2.26, use the wheels from PyPI, or torch.profiler.",
                   "its NCCL is linked in, and not the one below");
}

static void *start_driver(FILE *out)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*initialise)(unsigned) = driver ? dlsym(driver, "cuInit") : NULL;
    unsetenv("CUDA_INJECTION64_PATH");
    int result = initialise ? initialise(0) : -1;
    if (!initialise)
        fputs("no NVIDIA driver: libcuda.so.1 does not load", out);
    else if (result != 0)
        fprintf(out, "the NVIDIA driver finds no usable GPU (error %d)", result);
    return result == 0 ? driver : NULL;
}

static bool ask_driver(FILE *out, const char *unused)
{
    (void)unused;
    void *driver = start_driver(out);
    if (!driver)
        return false;
    int (*get_version)(int *) = dlsym(driver, "cuDriverGetVersion");
    int (*get_count)(int *) = dlsym(driver, "cuDeviceGetCount");
    int (*get_name)(char *, int, int) = dlsym(driver, "cuDeviceGetName");
    int (*get_address)(char *, int, int) = dlsym(driver, "cuDeviceGetPCIBusId");
    int version = 0, count = 0;
    char name[128] = "", address[32] = "";
    if (get_version(&version) || get_count(&count) || get_name(name, sizeof name - 1, 0) ||
        get_address(address, sizeof address - 1, 0))
        return REFUSE(out, "the NVIDIA driver shows no GPU");
    fprintf(out, "for CUDA %d.%d, with %d GPU%s; the first is the %s\n%s", version / 1000,
            version % 1000 / 10, count, plural(count), name, address);
    return true;
}

static bool ask_nvml(FILE *out, const char *pci_address)
{
    struct nvml nvml;
    struct error error;
    void *device;
    if (!nvml_load(&nvml, &error) || !nvml_find(&nvml, pci_address, &device, &error))
        return REFUSE(out, "%s", error.text);
    struct gpu_reading reading = nvml_read(&nvml, device);
    if (reading.sm_mhz < 0 || reading.celsius < 0)
        return REFUSE(out, "NVML gives no clock or temperature for this GPU");
    fprintf(out, "the first GPU is at %d MHz and %d C", (int)reading.sm_mhz, (int)reading.celsius);
    return true;
}

static void check_gpu(struct doctor *doctor)
{
    struct answer driver, nvml;
    struct error error;
    doctor->has_gpu = run_isolated(ask_driver, NULL, LIBRARY_TIMEOUT_S, &driver, &error);
    if (!doctor->has_gpu) {
        doctor_add(doctor, "driver", GRADE_NONE,
                   "gloo and MPI are recorded without one. For a GPU job, run this on a GPU node.",
                   "%s", error.text);
        return;
    }
    char *address = driver.text;
    doctor_add(doctor, "driver", GRADE_OK, NULL, "%s", strsep(&address, "\n"));
    if (run_isolated(ask_nvml, address, LIBRARY_TIMEOUT_S, &nvml, &error))
        doctor_add(doctor, "NVML", GRADE_OK, NULL, "%s", nvml.text);
    else
        doctor_add(doctor, "NVML", GRADE_NONE,
                   "Clocks and temperatures are left out. A container needs the driver's "
                   "\"utility\" capability.",
                   "%s", error.text);
}

static void *open_cupti(FILE *out, const char *path)
{
    void *library = path ? dlopen(path, RTLD_NOW) : cupti_search(NEWEST_CUDA, OLDEST_CUDA);
    if (!library)
        fputs(path ? dlerror() : "no libcupti of CUDA 11.8 to 13 is found", out);
    return library;
}

/* Without a driver it is not asked anything, as some versions then crash. */
static bool find_cupti(FILE *out, const char *path)
{
    void *library = open_cupti(out, path);
    return library && fputs(path_of(library), out) >= 0;
}

static void give_no_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = NULL;
    *size = *most_records = 0;
}

static void take_no_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                           size_t used)
{
    (void)context, (void)stream, (void)buffer, (void)size, (void)used;
}

static bool try_cupti(FILE *out, const char *path)
{
    void *library = start_driver(out) ? open_cupti(out, path) : NULL;
    if (!library)
        return false;
    struct cupti_api api = {.get_version = dlsym(library, "cuptiGetVersion"),
                            .register_callbacks = dlsym(library, "cuptiActivityRegisterCallbacks"),
                            .enable = dlsym(library, "cuptiActivityEnable")};
    int (*explain)(int, const char **) = dlsym(library, "cuptiGetResultString");
    uint32_t version = 0;
    if (!api.get_version || api.get_version(&version) != RESULT_OK || version < OLDEST_CUPTI ||
        version >= FIRST_UNKNOWN_CUPTI)
        return REFUSE(out, "%s is not of CUDA 11.8 to 13", path_of(library));
    int result = api.register_callbacks(give_no_buffer, take_no_buffer);
    result = result == RESULT_OK ? api.enable(ACTIVITY_CONCURRENT_KERNEL) : result;
    const char *reason = "an error";
    if (result != RESULT_OK && explain)
        explain(result, &reason);
    if (result != RESULT_OK)
        return REFUSE(out, "%s refuses to trace kernels: %s (%d)", path_of(library), reason,
                      result);
    return fputs(path_of(library), out) >= 0;
}

static void check_cupti(struct doctor *doctor)
{
    const struct record_config *config = doctor->config;
    const char *other_tool = foreign_setting("CUDA_INJECTION64_PATH");
    const char *path = doctor->torch_cupti        ? doctor->torch_cupti
                       : config->cupti_library[0] ? config->cupti_library
                                                  : NULL;
    struct answer answer;
    struct error error;
    if (!config->cupti)
        doctor_add(doctor, "CUPTI", GRADE_NONE, WITHOUT_CUPTI, "the config turns it off");
    else if (other_tool)
        doctor_add(doctor, "CUPTI", GRADE_NONE, "Unset it for kernels. " WITHOUT_CUPTI,
                   "CUDA_INJECTION64_PATH belongs to %s", other_tool);
    else if (!run_isolated(doctor->has_gpu ? try_cupti : find_cupti, path, LIBRARY_TIMEOUT_S,
                           &answer, &error))
        doctor_add(
            doctor, "CUPTI", doctor->has_gpu ? GRADE_BROKEN : GRADE_NONE,
            "For kernels, set \"cupti_library\" to one that suits the driver. " WITHOUT_CUPTI, "%s",
            error.text);
    else if (!doctor->has_gpu)
        doctor_add(doctor, "CUPTI", GRADE_PARTLY, NULL, "%s is there, and untried with no GPU",
                   answer.text);
    else
        doctor_add(
            doctor, "CUPTI", GRADE_OK,
            path ? NULL
                 : "A Python job that loads no libcupti needs this path as \"cupti_library\".",
            "%s: kernels, copies and CUDA calls", answer.text);
}

static bool ask_nccl(FILE *out, const char *path)
{
    void *library = dlopen(path ? path : "libnccl.so.2", RTLD_NOW);
    int (*get_version)(int *) = library ? dlsym(library, "ncclGetVersion") : NULL;
    int version;
    if (!get_version || get_version(&version) != 0)
        return REFUSE(out, "%s does not load", path ? path : "libnccl.so.2");
    return fprintf(out, "%d %s", version, path_of(library)) > 0;
}

static void check_nccl(struct doctor *doctor)
{
    struct answer answer;
    struct error error;
    if (!run_isolated(ask_nccl, doctor->torch_nccl, LIBRARY_TIMEOUT_S, &answer, &error)) {
        doctor_add(doctor, "NCCL", GRADE_NONE,
                   "A job that brings its own NCCL is recorded all the same.", "%s", error.text);
        return;
    }
    char *path, *other_plugin = foreign_nccl_plugin();
    int version = (int)strtol(answer.text, &path, 10), minor_unit = version < 10000 ? 10 : 100;
    char *which = xformat("%d.%d.%d at%s", version / 100 / minor_unit, version / 100 % minor_unit,
                          version % 100, path);
    const char *from_calls =
        "Collectives come from its calls, with no algorithm, protocol or channel timing.";
    if (version < FIRST_NCCL_WITH_PLUGIN)
        doctor_add(doctor, "NCCL", GRADE_PARTLY, from_calls, "%s, older than profiler ABI v3",
                   which);
    else if (other_plugin)
        doctor_add(doctor, "NCCL", GRADE_PARTLY, from_calls, "%s, whose profiler plugin is %s",
                   which, other_plugin);
    else if (!doctor->config->nccl_plugin)
        doctor_add(doctor, "NCCL", GRADE_PARTLY, from_calls,
                   "%s, and the config turns the plugin off", which);
    else
        doctor_add(doctor, "NCCL", GRADE_OK, NULL, "%s: through profiler ABI v%d", which,
                   version >= FIRST_NCCL_WITH_V5   ? 5
                   : version >= FIRST_NCCL_WITH_V4 ? 4
                                                   : 3);
    free(which);
    free(other_plugin);
}

/* An MPI from conda or Spack is on PATH, but not where the loader looks. */
static void *load_beside_mpiexec(const char *name)
{
    const char *path = getenv("PATH");
    char *folders = xstrdup(path ? path : ""), *rest = folders;
    void *library = NULL;
    for (const char *folder; !library && (folder = strsep(&rest, ":"));) {
        char *launcher = xformat("%s/mpiexec", folder),
             *file = xformat("%s/../lib/%s", folder, name);
        if (access(launcher, X_OK) == 0)
            library = dlopen(file, RTLD_NOW | RTLD_GLOBAL);
        free(launcher);
        free(file);
    }
    free(folders);
    return library;
}

/* MPI allows this one question before MPI_Init. */
static bool ask_mpi(FILE *out, const char *unused)
{
    static const char *const names[] = {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12",
                                        "libmpi.so"};
    static char version[65536];
    (void)unused;
    for (size_t i = 0; i < 2 * COUNT_OF(names); i++) {
        const char *name = names[i % COUNT_OF(names)];
        void *library =
            i < COUNT_OF(names) ? load_beside_mpiexec(name) : dlopen(name, RTLD_NOW | RTLD_GLOBAL);
        int (*get_version)(char *, int *) =
            library ? dlsym(library, "MPI_Get_library_version") : NULL;
        int length;
        if (!get_version || get_version(version, &length) != 0)
            continue;
        for (char *tab = version; (tab = strchr(tab, '\t'));)
            *tab = ' ';
        return fprintf(out, "%.*s at %s", (int)strcspn(version, ",\n"), version, path_of(library)) >
               0;
    }
    return REFUSE(out, "no library of Open MPI or the MPICH family is found");
}

static void check_link(struct doctor *doctor)
{
    char *library = installation_path(LIBRARY_FOLDER "/" LINK_LIBRARY);
    char *command = installation_link_command();
    if (access(library, R_OK) != 0)
        doctor_add(doctor, "sharing", GRADE_NONE,
                   "Only report and merge under mpirun need this. MPI jobs are recorded without.",
                   "build it with: %s", command);
    free(command);
    free(library);
}

static void check_mpi(struct doctor *doctor)
{
    struct answer answer;
    struct error error;
    if (run_isolated(ask_mpi, NULL, LIBRARY_TIMEOUT_S, &answer, &error)) {
        doctor_add(doctor, "MPI", GRADE_OK, NULL, "%s", answer.text);
        check_link(doctor);
    } else {
        doctor_add(doctor, "MPI", GRADE_NONE,
                   "Only a job that calls MPI needs one. srun and torchrun serve as launchers too.",
                   "%s", error.text);
    }
}

void doctor_check_libraries(struct doctor *doctor)
{
    check_torch(doctor);
    check_gpu(doctor);
    check_cupti(doctor);
    check_nccl(doctor);
    check_mpi(doctor);
}
