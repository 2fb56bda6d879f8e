/* Detects what no one window shows: a job that is slower for longer than a window lasts. */
#pragma once

#include "analysis/windows/run_rows.h"

/* Adds to the run's findings, whose gains are in the rows' measure. */
void across_windows_detect(const struct run_rows *rows);
