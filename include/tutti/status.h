/* Asks which ranks of a communicator have failed, so that the rest can shrink them away. */
#ifndef TUTTI_STATUS_H_
#define TUTTI_STATUS_H_
#include <nccl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Asks every other rank, and lists in rising order those that have exited, have aborted or destroyed the communicator,
 * or give no answer within `seconds`. A rank whose calls have failed, or that has revoked it, still answers.
 * `ranks` needs room for as many as the communicator has. It is not collective, and works after an error. */
__attribute__((visibility("default"))) ncclResult_t tuttiCommGetFailedRanks(ncclComm_t comm, double seconds, int* ranks,
                                                                            int* count);

#ifdef __cplusplus
}
#endif
#endif
