/* Asks a communicator what its ranks run on and how they are joined. A tuning profile names a layout the same way. */
#ifndef TUTTI_LAYOUT_H_
#define TUTTI_LAYOUT_H_
#include <nccl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The strings end with a zero. */
typedef struct {
  char device[256]; /* The model of the GPUs, joined by " + " if they differ. On the host backend, the CPU's. */
  int ranks;
  int hosts;
  int gpus;         /* On all hosts together. Ranks that share one count it once. */
  char link[32];    /* Within this host: "nvlink", "pcie", "host-memory", "shared-gpu", "cpu" or "none". */
  char network[32]; /* Between hosts: a transport's name, such as "verbs" or "tcp", or "none". Where NVLink joins
                       all hosts it is "nvlink", and where it joins some, such as "nvlink+verbs". */
} tuttiLayout_t;

/* The communicator must have at least two ranks. */
__attribute__((visibility("default"))) ncclResult_t tuttiCommGetLayout(ncclComm_t comm, tuttiLayout_t* layout);

#ifdef __cplusplus
}
#endif
#endif
