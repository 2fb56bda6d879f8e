/* Reads exports, and keeps the latest few, so that a file's ranks can be streamed one by one
 * without unpacking and scanning it for each. */
#pragma once

#include "trace/nsight/export.h"

/* Whether it is a database with any of an export's tables, or one too damaged to tell. */
bool export_may_be_in(const char *path);

/* Reads the file anew. NULL after a failure; otherwise free it. */
struct nsight_export *export_read(const char *path, struct error *error);

/* The same, but shared. Give it back instead. */
const struct nsight_export *export_borrow(const char *path, struct error *error);
void export_give_back(const struct nsight_export *export);

/* Frees those that nobody has borrowed. */
void exports_forget(void);
