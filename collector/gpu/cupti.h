/* Kernels, copies and CUDA calls. The driver starts this through CUDA_INJECTION64_PATH. */
#pragma once

/* A library that brings its own libcupti has been loaded, perhaps after CUDA started. */
void cupti_look_again(void);

/* Stops for good, so that torch.profiler can have CUPTI. */
void cupti_hand_over(void);

/* Has what is finished written soon, waiting briefly. For a process that may end by _exit. */
void cupti_flush_now(void);
