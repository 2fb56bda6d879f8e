#include "analysis/hang/restatements.h"

static bool restates(const char *warning)
{
    static const char *const phrases[] = {ENDED_BADLY_WARNING,
                                          "no end record",
                                          "entered with no exit recorded",
                                          " collective failed.",
                                          " collectives failed.",
                                          "has no collective.",
                                          "that some member lacks",
                                          "sends and receives found no partner"};
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (strstr(warning, phrases[i]))
            return true;
    return false;
}

void restatements_drop(struct job *job)
{
    VEC_EACH (warning, job->warnings) {
        if (restates(*warning)) {
            free(*warning);
            *warning = NULL;
        }
    }
    VEC_KEEP(warning, job->warnings, *warning);
}
