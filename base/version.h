/* The release's version. */
#pragma once

#define DDPTRACE_VERSION "0.1.0"
