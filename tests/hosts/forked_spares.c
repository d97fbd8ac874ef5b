/* Forks as if another thread were changing the list of spares, which Python cannot arrange. */
#include "buffers.c"

#include <sys/wait.h>

int main(void) {
  ow_release_buffer(ow_take_buffer(OW_LARGE_BYTES), OW_LARGE_BYTES);
  is_in_use = true;
  if (fork() == 0) {
    const bool forgot = spare_count == 0;
    ow_release_buffer(ow_take_buffer(OW_LARGE_BYTES), OW_LARGE_BYTES);
    _exit(forgot && spare_count == 1 ? 0 : 1);
  }
  int status;
  return wait(&status) < 0 || status != 0;
}
