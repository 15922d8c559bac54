/* A small NCCL program: ranks [NAME [CALLS]]. With RANK and WORLD_SIZE it is one rank, and gets the id through a file
 * in the current folder. It prints the sum of rank + 1 over all ranks. It then passes MESSAGES round a
 * ring in one group, and with ONE_SIDED it also puts and signals. Before each sum it sleeps for PAUSE_MS, and adds up
 * BALLAST other numbers. */
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  fprintf(stderr, "%s\n", ncclGetLastError(NULL));
  exit(1);
}

static int number(const char* variable, int otherwise) { return getenv(variable) ? atoi(getenv(variable)) : otherwise; }

static ncclUniqueId shared_id(int rank, int ranks) {
  ncclUniqueId id;
  FILE* file = NULL;
  if (rank == 0) check(ncclGetUniqueId(&id));
  if (ranks == 1) return id;
  if (rank == 0) {
    file = fopen("id.part", "wb");
    if (fwrite(&id, sizeof id, 1, file) != 1 || fclose(file) != 0 || rename("id.part", "id") != 0) exit(1);
    return id;
  }
  while ((file = fopen("id", "rb")) == NULL) usleep(1000);
  if (fread(&id, sizeof id, 1, file) != 1 || fclose(file) != 0) exit(1);
  return id;
}

static void put_and_signal(ncclComm_t comm, int next, int previous) {
  static float memory[4];
  ncclWindow_t window = NULL;
  ncclWaitSignalDesc_t both = {.opCnt = 2, .peer = previous};
  check(ncclCommWindowRegister(comm, memory, sizeof memory, &window, NCCL_WIN_DEFAULT));
  check(ncclPutSignal(memory, 2, ncclFloat, next, window, 2 * sizeof(float), 0, 0, 0, comm, NULL));
  check(ncclGroupStart());
  check(ncclSignal(next, 0, 0, 0, comm, NULL));
  check(ncclWaitSignal(1, &both, comm, NULL));
  check(ncclGroupEnd());
}

/* Rank 1 destroys the parent or the child. Returns the other. */
static ncclComm_t split_and_leave(ncclComm_t parent, int rank, int leaves_parent) {
  ncclComm_t child = NULL;
  check(ncclCommSplit(parent, 0, rank, &child, NULL));
  if (rank == 1) check(ncclCommDestroy(leaves_parent ? parent : child));
  return leaves_parent ? child : parent;
}

int main(int count, char** arguments) {
  const int rank = number("RANK", 0), ranks = number("WORLD_SIZE", 1);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  ncclComm_t comm = NULL;
  const float mine = (float)rank + 1;
  float sum = 0, received = 0;
  if (count > 1) config.commName = arguments[1];
  check(ncclCommInitRankConfig(&comm, ranks, shared_id(rank, ranks), rank, &config));
  if (rank == 0) remove("id");
  if (getenv("SPLIT")) comm = split_and_leave(comm, rank, getenv("SPLIT")[0] == 'p');
  for (int call = 0; call < (count > 2 ? atoi(arguments[2]) : 1); ++call) {
    static float ballast[1 << 20];
    usleep(1000 * number("PAUSE_MS", 0));
    if (getenv("BALLAST")) check(ncclAllReduce(ballast, ballast, number("BALLAST", 0), ncclFloat, ncclSum, comm, NULL));
    check(ncclAllReduce(&mine, &sum, 1, ncclFloat, ncclSum, comm, NULL));
  }
  check(ncclGroupStart());
  for (int message = 0; message < number("MESSAGES", 1); ++message) {
    check(ncclSend(&mine, 1, ncclFloat, (rank + 1) % ranks, comm, NULL));
    check(ncclRecv(&received, 1, ncclFloat, (rank + ranks - 1) % ranks, comm, NULL));
  }
  check(ncclGroupEnd());
  if (getenv("ONE_SIDED")) put_and_signal(comm, (rank + 1) % ranks, (rank + ranks - 1) % ranks);
  check(ncclCommDestroy(comm));
  printf("sum %g\n", sum);
  return 0;
}
