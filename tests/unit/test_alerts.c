#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/unit/unit.h"
#include "watch/alerts/commands.h"
#include "watch/alerts/metrics.h"
#include "watch/alerts/server.h"

static char *metrics_of(const struct watch_state *state, const struct metric_labels *labels)
{
    byte_vec text = metrics_format(state, labels);
    VEC_PUSH(text, 0);
    return text.items;
}

TEST(names_are_escaped_and_what_is_unknown_has_no_sample)
{
    struct watch_state known = {
        .step = UNKNOWN, .step_time = 50 * MILLISECOND, .data_age = UNKNOWN};
    VEC_PUSH(known.ranks, (struct watch_rank){0});
    VEC_PUSH(known.ranks, (struct watch_rank){.host = "a\"} 1\n\\b\xff",
                                              .has_file = true,
                                              .is_straggler = true,
                                              .wait = UNKNOWN,
                                              .caused_wait = 1500 * MILLISECOND});
    VEC_PUSH(known.findings, (struct watch_finding){FINDING_GC, .gain = SECOND, .share = 0.25});
    VEC_PUSH(known.findings, (struct watch_finding){FINDING_GC, .gain = 1, .share = 0.03});
    char *text = metrics_of(&known, &(struct metric_labels){""});
    assert_contains(text, "\nddptrace_straggler{rank=\"1\",host=\"a\\\"} 1?\\\\b?\"} 1\n");
    assert_contains(text, "?\"} 1.5\n");
    assert_contains(text, "\nddptrace_step_seconds 0.05\n");
    assert_contains(text, "\nddptrace_findings{kind=\"gc\"} 2\n");
    assert_contains(text, "\nddptrace_finding_gain_ratio{kind=\"gc\"} 0.25\n");
    assert_contains(text, "\nddptrace_ranks_seen 1\n");
    assert_null(strstr(text, "rank=\"0\""));
    assert_null(strstr(text, "\nddptrace_wait_seconds_total"));
    assert_null(strstr(text, "\nddptrace_step "));
    free(text);
    VEC_FREE(known.ranks);
    VEC_FREE(known.findings);
}

TEST(a_label_goes_on_every_series_unless_it_would_spoil_them)
{
    struct metric_labels labels = {""};
    struct error error;
    const char *const refused[] = {"", "a", "=b", "1a=b", "a-b=c", "__a=b", "rank=1", "team=again"};
    assert_true(metrics_add_label(&labels, "team=x\"y", &error));
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(metrics_add_label(&labels, refused[i], &error));
    char *text = metrics_of(&(struct watch_state){0}, &labels);
    assert_contains(text, "\nddptrace_hung{team=\"x\\\"y\"} 0\n");
    assert_contains(text, "\nddptrace_status{status=\"no_job\",team=\"x\\\"y\"} 1\n");
    free(text);
}

static struct sockaddr_in place;

static struct server *serve_on_loopback(struct text metrics)
{
    struct server *server = NULL;
    struct error error;
    for (int attempt = 0; !server && attempt < 100; attempt++) {
        int probe = socket(AF_INET, SOCK_STREAM, 0);
        place = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        assert_int_equal(bind(probe, (struct sockaddr *)&place, sizeof place), 0);
        getsockname(probe, (struct sockaddr *)&place, &(socklen_t){sizeof place});
        close(probe);
        char *address = xformat(":%d", ntohs(place.sin_port));
        server = server_open(address, &error);
        free(address);
    }
    assert_non_null(server);
    server_publish(server, metrics, NULL);
    return server;
}

static int send_request(const char *request)
{
    int link = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(link, (struct sockaddr *)&place, sizeof place), 0);
    assert_int_equal(send(link, request, strlen(request), MSG_NOSIGNAL), strlen(request));
    return link;
}

static char *read_answer(int link)
{
    byte_vec answer = {0};
    char bytes[1 << 14];
    for (ssize_t length; (length = read(link, bytes, sizeof bytes)) > 0;)
        bytes_add(&answer, (struct text){bytes, (size_t)length});
    VEC_PUSH(answer, 0);
    close(link);
    return answer.items;
}

static void assert_answer(const char *request, const char *status, const char *end)
{
    char *answer = read_answer(send_request(request));
    assert_true(text_starts(text_of(answer), status));
    assert_true(string_ends(answer, end));
    free(answer);
}

TEST(only_the_metrics_are_served)
{
    struct server *server = serve_on_loopback(text_of("up 1\n"));
    assert_answer("GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n", "HTTP/1.1 200", "\r\n\r\nup 1\n");
    assert_answer("GET /metrics?a=b HTTP/1.0\n\n", "HTTP/1.1 200", "\r\n\r\nup 1\n");
    assert_answer("HEAD /metrics HTTP/1.1\r\n\r\n", "HTTP/1.1 200", "\r\n\r\n");
    assert_answer("GET / HTTP/1.1\r\n\r\n", "HTTP/1.1 404", "here.\n");
    assert_answer("GET /metrics/x HTTP/1.1\r\n\r\n", "HTTP/1.1 404", "here.\n");
    assert_answer("POST /metrics HTTP/1.1\r\n\r\nbody", "HTTP/1.1 405", "here.\n");
    assert_answer("\n\n", "HTTP/1.1 400", "here.\n");
    char *long_request = xformat("GET /metrics HTTP/1.1\r\nA: %30000s", "");
    assert_answer(long_request, "HTTP/1.1 431", "here.\n");
    free(long_request);
    server_close(server);
}

TEST(silent_clients_and_a_slow_one_hold_nobody_up)
{
    const size_t size = 16 << 20; /* more than the sockets hold */
    char *large = memset(xmalloc(size), 'x', size);
    struct server *server = serve_on_loopback((struct text){large, size});
    int slow = send_request("GET /metrics HTTP/1.1\r\n\r\n"), silent[100];
    assert_int_equal(recv(slow, large, 1, MSG_PEEK), 1);
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        silent[i] = send_request(i % 2 ? "GET /met" : "");
    server_publish(server, text_of("new 1\n"), NULL);
    assert_answer("GET /metrics HTTP/1.1\r\n\r\n", "HTTP/1.1 200", "\r\n\r\nnew 1\n");
    char *answer = read_answer(slow);
    assert_int_equal(strlen(strstr(answer, "\r\n\r\n") + 4), size);
    server_close(server);
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        close(silent[i]);
    free(answer);
    free(large);
}

static string_vec run_to_end(const char *command, const char *input)
{
    struct commands commands = {.drops_output = true};
    string_vec warnings = {0};
    commands_start(&commands, command, input, &warnings);
    while (commands_reap(&commands, &warnings), commands.running.count)
        usleep(1000);
    commands_finish(&commands, &warnings);
    return warnings;
}

TEST(a_command_that_fails_is_told_of)
{
    string_vec warnings = run_to_end("read -r status; exit $status", "3\n");
    assert_int_equal(warnings.count, 1);
    assert_contains(warnings.items[0], "failed with status 3. To see its output");
    string_vec_free(&warnings);
}

TEST(a_command_need_not_read_and_has_its_signals_back)
{
    char *input = xformat("%1000000s", "");
    string_vec warnings = run_to_end("true", input);
    assert_int_equal(warnings.count, 0);
    sigset_t blocked, before;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigprocmask(SIG_BLOCK, &blocked, &before);
    warnings = run_to_end("kill $$", input);
    sigprocmask(SIG_SETMASK, &before, NULL);
    assert_int_equal(warnings.count, 1);
    assert_contains(warnings.items[0], "died of signal 15");
    string_vec_free(&warnings);
    free(input);
}

TEST(commands_that_never_end_keep_no_new_one_from_running)
{
    struct commands commands = {.drops_output = true};
    string_vec warnings = {0};
    for (int i = 0; i < 33; i++)
        commands_start(&commands, "exec sleep 600", "", &warnings);
    assert_int_equal(commands.running.count, 33);
    while (commands_reap(&commands, &warnings), commands.running.count == 33)
        usleep(1000);
    assert_int_equal(commands.running.count, 32);
    assert_contains(warnings.items[0], "the oldest is killed");
    VEC_EACH (child, commands.running)
        kill(*child, SIGKILL);
    commands_finish(&commands, &warnings);
    string_vec_free(&warnings);
}

RUN_TESTS(cmocka_unit_test(names_are_escaped_and_what_is_unknown_has_no_sample),
          cmocka_unit_test(a_label_goes_on_every_series_unless_it_would_spoil_them),
          cmocka_unit_test(only_the_metrics_are_served),
          cmocka_unit_test(silent_clients_and_a_slow_one_hold_nobody_up),
          cmocka_unit_test(a_command_that_fails_is_told_of),
          cmocka_unit_test(a_command_need_not_read_and_has_its_signals_back),
          cmocka_unit_test(commands_that_never_end_keep_no_new_one_from_running))
