/* The newest record types in whichever version of CUPTI's headers is included. */
#pragma once

#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <cupti_version.h>

/* The build finds them, since no macro tells: NEWEST_KERNEL is 10 for CUpti_ActivityKernel10. */
#define JOINED(a, b) a##b
#define NUMBERED(a, b) JOINED(a, b)
typedef NUMBERED(CUpti_ActivityKernel, NEWEST_KERNEL) real_kernel;
typedef NUMBERED(CUpti_ActivityMemcpy, NEWEST_MEMCPY) real_memcpy;
typedef NUMBERED(CUpti_ActivityMemset, NEWEST_MEMSET) real_memset;
typedef NUMBERED(CUpti_ActivityMemcpyPtoP, NEWEST_PEER_MEMCPY) real_peer_memcpy;
