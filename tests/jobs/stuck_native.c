/* stuck_native HOW: a rank with no Python that waits in one way, until its standard input ends. It
 * fails if a call is interrupted or cut short, or if it loses a signal. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static atomic_bool is_over;
static atomic_long signals_taken;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t first_thread;
static int link_ends[2];

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    perror(what);
    _exit(1);
}

static APART void on_lock(void)
{
    require(pthread_mutex_lock(&lock) == 0, "lock"); /* line: lock */
}

static APART void on_spin(void)
{
    while (!is_over) /* line: spin */
        continue;
}

static APART void on_sleep(void)
{
    while (!is_over)
        require(nanosleep(&(struct timespec){0, 200000000}, NULL) == 0, "sleep"); /* line: sleep */
}

static APART void on_epoll(void)
{
    struct epoll_event event = {.events = EPOLLIN};
    int set = epoll_create1(0);
    epoll_ctl(set, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    require(epoll_wait(set, &event, 1, -1) == 1, "epoll_wait"); /* line: epoll */
}

static APART void on_write(void)
{
    static char bytes[1 << 20];
    require(write(link_ends[1], bytes, sizeof bytes) == sizeof bytes, "write"); /* line: write */
}

/* It runs for long enough to be stopped, and then enters a call that a stop would interrupt. */
static APART void on_both(void)
{
    struct epoll_event event;
    for (int set = epoll_create1(0); !is_over;) {
        for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 40;)
            continue;
        require(epoll_wait(set, &event, 1, 1) == 0, "epoll_wait");
    }
}

static void take_signal(int number)
{
    (void)number;
    signals_taken++;
}

static void *send_signals(void *unused)
{
    for (long sent = 0; !is_over; usleep(50)) {
        sent += pthread_kill(first_thread, SIGRTMIN) == 0;
        for (time_t start = time(NULL); signals_taken < sent; usleep(50))
            require(time(NULL) - start < 20, "a signal was lost");
    }
    return unused;
}

static APART void on_signals(void)
{
    pthread_t sender;
    signal(SIGRTMIN, take_signal);
    pthread_create(&sender, NULL, send_signals, NULL);
    pthread_join(sender, NULL);
}

static void *await_the_end(void *unused)
{
    static char bytes[1 << 16];
    pthread_mutex_lock(&lock);
    require(write(link_ends[1], "", 1) == 1, "write");
    while (read(STDIN_FILENO, bytes, sizeof bytes) > 0)
        continue;
    is_over = true;
    pthread_mutex_unlock(&lock);
    while (read(link_ends[0], bytes, sizeof bytes) > 0)
        continue;
    return unused;
}

static inline __attribute__((always_inline)) void inlined(void (*wait)(void))
{
    wait(); /* line: inlined */
    require(true, "");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*wait)(void);
    } ways[] = {{"lock", on_lock},   {"spin", on_spin}, {"sleep", on_sleep},    {"epoll", on_epoll},
                {"write", on_write}, {"both", on_both}, {"signals", on_signals}};
    int (*join)(int, int) = dlsym(RTLD_DEFAULT, "ddptrace_join");
    pthread_t other;
    char byte;
    if (join)
        join(0, 1);
    else
        prctl(PR_SET_PTRACER, getppid()); /* the test starts the unwinder too */
    first_thread = pthread_self();
    require(argc == 2 && pipe(link_ends) == 0, "usage");
    pthread_create(&other, NULL, await_the_end, NULL);
    require(read(link_ends[0], &byte, 1) == 1, "read");
    printf("%d\n", (int)getpid());
    fflush(stdout);
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        if (strcmp(argv[1], ways[i].name) == 0)
            inlined(ways[i].wait); /* line: main */
    return 0;
}
