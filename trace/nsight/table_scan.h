/* What the readers of an export's tables share. Every table and every column may be absent. */
#pragma once

#include "trace/nsight/database.h"
#include "trace/nsight/export.h"

#define MAX_PROCESSES 65535
#define MAX_DEVICES 256

struct table_scan {
    struct database database;
    struct nsight_export *export;
    int64_t session_start;
    sqlite3_stmt *strings;
    struct names string_ids;
    VEC(uint32_t) string_names; /* by those: in the export's `names` */
};

/* Call once the database is open. */
void table_scan_begin(struct table_scan *scan);

/* These give a place in the export's `names`: of any text, and of an entry in StringIds. */
uint32_t table_scan_name(struct table_scan *scan, struct text text);
uint32_t table_scan_string(struct table_scan *scan, int64_t id);

/* A row with the times of the query's first two columns. */
struct row table_scan_row(const struct table_scan *scan, sqlite3_stmt *query, enum row_kind kind);

struct process *table_scan_process(struct table_scan *scan, int64_t global_id);

void table_scan_free(struct table_scan *scan);

/* Each reads some tables, and they must do so in this order. */
void nvtx_table_read(struct table_scan *scan);
void mpi_tables_read(struct table_scan *scan);
void cuda_tables_read(struct table_scan *scan);
void session_tables_read(struct table_scan *scan);
