/* ddptrace doctor: says what the recorder would capture on this host. */
#include "collector/doctor/doctor.h"

#include <unistd.h>

#include "base/output.h"
#include "cli/commands.h"
#include "cli/options.h"

static const char help[] =
    "Usage: ddptrace doctor [OPTION...]\n"
    "Say what 'ddptrace record' would capture here, and what to do about the rest.\n"
    "Under mpirun or srun each host answers, with its clock's offset from rank 0's.\n"
    "\n"
    "  -o, --output DIR   the folder that the job would be recorded to (default: ddptrace-run)\n"
    "  --config FILE      the settings that it would use: a JSON file, or full|light|window\n"
    "  --python PROGRAM   the job's Python (default: python3)\n"
    "\n"
    "Example: mpirun -n 8 ddptrace doctor -o /shared/run\n";

void help_of_doctor(FILE *out)
{
    fputs(help, out);
}

enum {
    OPTION_CONFIG = OPTION_OWN,
    OPTION_PYTHON
};

static bool print_findings(const struct doctor *doctor, struct error *error)
{
    static const char *const grades[] = {GRADES(AS_NAME)};
    static char whole[1 << 15]; /* one write, so that the hosts' lines do not mix */
    char host[HOST_SIZE] = "";
    struct output output;
    if (!output_open(&output, NULL, error))
        return false;
    setvbuf(output.stream, whole, _IOFBF, sizeof whole);
    gethostname(host, sizeof host - 1);
    if (doctor->placement.world_size > 1)
        fprintf(output.stream, "Host %s, rank %d:\n", host, doctor->placement.rank);
    VEC_EACH (check_result, doctor->results) {
        fprintf(output.stream, "%-8s  %-6s  %s\n", check_result->topic, grades[check_result->grade],
                check_result->fact);
        if (check_result->advice)
            fprintf(output.stream, "%18s%s\n", "", check_result->advice);
    }
    return output_commit(&output, error);
}

static int examine(struct doctor *doctor)
{
    struct error error;
    bool has_own_clock = doctor_check_clock(doctor);
    bool is_first_on_host = doctor->placement.local_rank <= 0;
    if (is_first_on_host) {
        doctor_check_installation(doctor);
        doctor_check_folder(doctor);
        doctor_check_stacks(doctor);
        doctor_check_libraries(doctor);
    }
    bool done = !(is_first_on_host || has_own_clock) || print_findings(doctor, &error);
    if (!done)
        say("%s", error.text);
    doctor_free(doctor);
    return done ? STATUS_DONE : STATUS_FAILED;
}

int command_doctor(int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"config", required_argument, NULL, OPTION_CONFIG},
        {"python", required_argument, NULL, OPTION_PYTHON},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct record_config config = config_defaults();
    struct doctor doctor = {DEFAULT_FOLDER, "python3", &config,
                            .placement = placement_find(environ)};
    struct error error;
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            return print_help(help_of_doctor);
        if (option == '?')
            return STATUS_USAGE;
        if (!optarg[0])
            return usage_error("doctor", "an option's value is empty");
        if (option == 'o') {
            doctor.folder = optarg;
        } else if (option == OPTION_PYTHON) {
            doctor.python = optarg;
        } else if (!config_load(&config, optarg, &error)) {
            say("%s", error.text);
            return STATUS_FAILED;
        }
    }
    if (argv[optind + 1])
        return usage_error("doctor", "doctor takes no '%s'", argv[optind + 1]);
    return examine(&doctor);
}
