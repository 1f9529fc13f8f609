/* The start of an NCCL network plugin's table, which is all that the double uses. */
#ifndef CR_TESTS_DOUBLE_NETWORK_H
#define CR_TESTS_DOUBLE_NETWORK_H

typedef struct {
    const char *name;
    int (*init)(void *logger);
} dbl_network;

#endif
