/* Stands in front of the library, and goes wrong as FAULT says, to show that `tutti selftest` notices. */
#include <nccl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is(const char* variable, const char* value) {
  return getenv(variable) != NULL && strcmp(getenv(variable), value) == 0;
}

/* One algorithm gets one bit wrong. */
ncclResult_t ncclAllGather(const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  const ncclResult_t result = pncclAllGather(send, recv, count, type, comm, stream);
  if (is("FAULT", "bit") && is("TUTTI_ALGO", "staged-one-shot") && count > 100000) ((char*)recv)[count - 1] ^= 1;
  return result;
}

/* The root gets the first bytes of the call before, as from an inbox that was read too early. */
ncclResult_t ncclGather(const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                        cudaStream_t stream) {
  static size_t last_count;
  static char last[4];
  int rank = 0;
  ncclCommUserRank(comm, &rank);
  const ncclResult_t result = pncclGather(send, recv, count, type, root, comm, stream);
  if (!is("FAULT", "stale") || rank != root) return result;
  if (count == last_count) memcpy(recv, last, sizeof last);
  memcpy(last, recv, sizeof last);
  last_count = count;
  return result;
}

ncclResult_t ncclScatter(const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                         cudaStream_t stream) {
  if (is("FAULT", "crash")) raise(SIGKILL);
  while (is("FAULT", "hang")) pause();
  const ncclResult_t result = pncclScatter(send, recv, count, type, root, comm, stream);
  return is("FAULT", "error") && is("LOCAL_RANK", "1") ? ncclSystemError : result;
}
