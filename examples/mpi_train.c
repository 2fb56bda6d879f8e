/* Trains a small network, data-parallel over MPI, to tell points inside a ring from those outside.
 * It knows nothing of ddptrace.
 *
 *     mpirun -n 4 mpi_train [STEPS [SLOW_RANK [DELAY_MS]]]
 *
 * The slow rank takes DELAY_MS longer to get each batch, as if its disk were slow. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    INPUTS = 2,
    HIDDEN = 48,
    BATCH = 1024
};

struct model {
    float hidden[HIDDEN][INPUTS + 1]; /* the last of each row is a bias */
    float output[HIDDEN + 1];
};
#define PARAMETERS ((int)(sizeof(struct model) / sizeof(float)))

union parameters {
    struct model model;
    float flat[PARAMETERS];
};

struct sample {
    float x[INPUTS];
    float label;
};

static float uniform(unsigned *seed)
{
    return 2 * (float)rand_r(seed) / (float)RAND_MAX - 1;
}

static void load_batch(struct sample *batch, unsigned *seed, long delay_ms)
{
    for (int i = 0; i < BATCH; i++) {
        float x = uniform(seed), y = uniform(seed);
        batch[i] = (struct sample){{x, y}, (float)(x * x + y * y < 0.6F)};
    }
    if (delay_ms)
        nanosleep(&(struct timespec){delay_ms / 1000, delay_ms % 1000 * 1000000}, NULL);
}

/* Adds one sample's gradient of the cross-entropy, and returns whether it was classified right. */
static int learn_from(const struct model *model, const struct sample *sample,
                      struct model *gradient)
{
    float activations[HIDDEN], logit = model->output[HIDDEN];
    for (int h = 0; h < HIDDEN; h++) {
        const float *row = model->hidden[h];
        activations[h] = tanhf(row[0] * sample->x[0] + row[1] * sample->x[1] + row[INPUTS]);
        logit += model->output[h] * activations[h];
    }
    float error = 1 / (1 + expf(-logit)) - sample->label;
    gradient->output[HIDDEN] += error;
    for (int h = 0; h < HIDDEN; h++) {
        float back = error * model->output[h] * (1 - activations[h] * activations[h]);
        gradient->output[h] += error * activations[h];
        gradient->hidden[h][0] += back * sample->x[0];
        gradient->hidden[h][1] += back * sample->x[1];
        gradient->hidden[h][INPUTS] += back;
    }
    return fabsf(error) < 0.5F;
}

static long argument(int argc, char **argv, int index, long fallback)
{
    return index < argc ? strtol(argv[index], NULL, 10) : fallback;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    long steps = argument(argc, argv, 1, 100);
    long delay_ms = rank == argument(argc, argv, 2, -1) ? argument(argc, argv, 3, 20) : 0;

    static struct sample batch[BATCH];
    union parameters weights, velocity = {0};
    unsigned seed = 1 + rank;
    for (int i = 0; i < PARAMETERS; i++)
        weights.flat[i] = uniform(&seed);
    MPI_Bcast(weights.flat, PARAMETERS, MPI_FLOAT, 0, MPI_COMM_WORLD);

    for (long step = 0; step < steps; step++) {
        union parameters gradient = {0};
        int right = 0, all_right = 0;
        load_batch(batch, &seed, delay_ms);
        for (int i = 0; i < BATCH; i++)
            right += learn_from(&weights.model, &batch[i], &gradient.model);

        MPI_Allreduce(MPI_IN_PLACE, gradient.flat, PARAMETERS, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        for (int i = 0; i < PARAMETERS; i++) {
            velocity.flat[i] = 0.9F * velocity.flat[i] + gradient.flat[i] / (float)(BATCH * size);
            weights.flat[i] -= 0.2F * velocity.flat[i];
        }

        if (step % 25 == 0 || step == steps - 1) {
            MPI_Reduce(&right, &all_right, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
            if (rank == 0)
                printf("step %3ld: accuracy %.1f%%\n", step, 100.0 * all_right / (BATCH * size));
        }
    }
    MPI_Finalize();
    return 0;
}
