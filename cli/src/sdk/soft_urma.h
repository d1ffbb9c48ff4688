/* Lets a test set soft-urma's faults at a moment of its choice, and read its counters.
 *
 * The functions are weak symbols, so the same program links and runs with UMDK's liburma. There
 * they are NULL:
 *
 *     if (soft_urma_set_faults)
 *         soft_urma_set_faults("port_down=0");
 *
 * Each works between urma_init and urma_uninit. It returns 0, or an errno value and logs the cause.
 * This file needs no other of soft-urma's, and may be copied into a project.
 */
#ifndef SOFT_URMA_H
#define SOFT_URMA_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Replaces this process's faults with a list as --faults takes it. An empty list ends them all. */
int soft_urma_set_faults(const char *list) __attribute__((weak, visibility("default")));

/* Reads a counter, named as --stats prints it, summed over this process's contexts. */
int soft_urma_get_counter(const char *name, uint64_t *value) __attribute__((weak, visibility("default")));

#ifdef __cplusplus
}
#endif

#endif
