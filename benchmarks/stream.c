/* The memory traffic of a dense update with three state arrays, and next to no arithmetic. */
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    float *var, *first, *second;
    const float *grad;
    size_t size;
    bool reads_var;
    float zero; /* not a constant, or the compiler could drop the loop */
} Part;

static void touch(float *restrict var, float *restrict first, float *restrict second,
                  const float *restrict grad, size_t size, bool reads_var, float zero)
{
    for (size_t i = 0; i < size; i++) {
        const float nothing = grad[i] * zero;
        first[i] += nothing;
        second[i] += nothing;
        var[i] = reads_var ? var[i] + nothing : grad[i];
    }
}

static void *run_part(void *argument)
{
    const Part *p = argument;
    if (p->reads_var)
        touch(p->var, p->first, p->second, p->grad, p->size, true, p->zero);
    else
        touch(p->var, p->first, p->second, p->grad, p->size, false, p->zero);
    return NULL;
}

/* Gives each thread an equal part. Returns false if one could not be started. */
__attribute__((visibility("default"))) bool stream(float *var, float *first, float *second,
                                                   const float *grad, size_t size, bool reads_var,
                                                   float zero, size_t threads)
{
    const size_t share = size / threads, rest = size - share;
    Part last = {var + rest, first + rest, second + rest, grad + rest, share, reads_var, zero};
    if (threads == 1) {
        run_part(&last);
        return true;
    }
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_part, &last) != 0)
        return false;
    const bool started = stream(var, first, second, grad, rest, reads_var, zero, threads - 1);
    pthread_join(thread, NULL);
    return started;
}
