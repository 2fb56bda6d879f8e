/* Serves /metrics over HTTP, and nothing else, from a thread of its own. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* `address` is HOST:PORT, [IPV6]:PORT, or for loopback :PORT or PORT. NULL on failure. */
struct server *server_open(const char *address, struct error *error);

/* What is served from now on. Clients wait for the first. */
void server_publish(struct server *server, struct text metrics, string_vec *warnings);

void server_close(struct server *server);
