/* libarchive, loaded when first needed. Linked, it would bring libxml2, ICU and libstdc++ into
 * every recorder, and the program would not start on a node that lacks them. A wheel links
 * only the parts that are used, with LINK_LIBARCHIVE. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "base/error.h"

#define LIBARCHIVE_FUNCTIONS(X)                                                                    \
    X(entry_filetype)                                                                              \
    X(entry_hardlink)                                                                              \
    X(entry_is_encrypted)                                                                          \
    X(entry_pathname)                                                                              \
    X(error_string)                                                                                \
    X(filter_bytes)                                                                                \
    X(filter_count)                                                                                \
    X(format)                                                                                      \
    X(read_data)                                                                                   \
    X(read_free)                                                                                   \
    X(read_header_position)                                                                        \
    X(read_new)                                                                                    \
    X(read_next_header)                                                                            \
    X(read_open2)                                                                                  \
    X(read_set_options)                                                                            \
    X(read_set_seek_callback)                                                                      \
    X(read_support_filter_bzip2)                                                                   \
    X(read_support_filter_xz)                                                                      \
    X(read_support_filter_zstd)                                                                    \
    X(read_support_format_empty)                                                                   \
    X(read_support_format_raw)                                                                     \
    X(read_support_format_tar)                                                                     \
    X(read_support_format_zip)

#define LIBARCHIVE_POINTER(name) __typeof__(archive_##name) *(name);
extern struct libarchive {
    LIBARCHIVE_FUNCTIONS(LIBARCHIVE_POINTER)
} libarchive;

/* A new reader, after which `libarchive` may be used; or NULL, if the library cannot be loaded. */
struct archive *libarchive_new_reader(struct error *error);

/* The library's words for the last failure. */
const char *libarchive_problem(struct archive *archive);
