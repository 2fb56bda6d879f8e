/* Reads the rows of an SQLite file that is not trusted. Nothing is written to it or beside it. */
#pragma once

#include <sqlite3.h>

#include "base/error.h"
#include "base/text.h"

struct database {
    sqlite3 *handle;
    int64_t work_left; /* in SQLite's instructions and bytes of text; in proportion to the file */
    char fault[256];   /* why a query failed, or empty; later ones then give no rows */
};

bool database_recognizes(struct text head);

/* It must not move afterwards. Close it also after a failure. */
bool database_open(struct database *database, const char *path, struct error *error);

/* Views and virtual tables do not count, as they run code. */
bool database_has_table(struct database *database, const char *table);

/* `columns` has a space after each name, and one that the table lacks reads as NULL. `condition`
 * may be NULL. Returns NULL if there is no such table, which gives no rows. */
sqlite3_stmt *database_select(struct database *database, const char *table, const char *columns,
                              const char *condition);
bool database_next(struct database *database, sqlite3_stmt *query);

/* UNKNOWN unless it is an integer. */
int64_t database_integer(sqlite3_stmt *query, int column);

/* The bytes of any value, cut to a length that no real name has. Valid until the next row. */
struct text database_text(struct database *database, sqlite3_stmt *query, int column);

/* For work that the caller does on a row. False if the file has caused too much. */
bool database_spend(struct database *database, int64_t work);

/* Stops the reading, unless it has stopped already. */
void database_refuse(struct database *database, const char *reason);

/* False if there is a fault. */
bool database_check(const struct database *database, const char *path, struct error *error);

void database_close(struct database *database);
