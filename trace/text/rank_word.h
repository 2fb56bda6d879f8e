/* Finds "rank3", "RANK=3" and the like in a file's name or a table's title. */
#pragma once

/* The number after the last "rank" in a file's name or, failing that, in its folder's. Or -1. */
int rank_in_name(const char *path);
int rank_in_title(const char *title);
/* Neither a local rank, nor one within a group. */
int plain_rank_in(const char *text);
