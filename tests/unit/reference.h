/* Arithmetic and collectives by brute force, for tests. It shares no code with the verifier or a back end. */
#ifndef CR_TESTS_REFERENCE_H
#define CR_TESTS_REFERENCE_H

#include "schema/schedule.h"

typedef enum {
    REFERENCE_RING,   /* from a random member, once around */
    REFERENCE_TREE,   /* neighbours pairwise */
    REFERENCE_RANDOM, /* any two partial results at each step */
    REFERENCE_WIDE,   /* in order, rounding only at the end, as a switch with a wide accumulator does */
    REFERENCE_ORDER_COUNT,
} reference_order;

uint64_t reference_random(uint64_t *state);

double reference_decode(cr_dtype dtype, uint64_t bits);
uint64_t reference_encode(cr_dtype dtype, double real);

/* Reduces one element of each member as NCCL defines it, rounding to the type at every step. */
uint64_t reference_reduce(cr_dtype dtype, cr_redop redop, const uint64_t *inputs, uint32_t count,
                          reference_order order, uint64_t *random);

/* Carries out an op on buffers given by member. */
void reference_collective(const cr_schedule *schedule, const cr_shape *shape, uint8_t *const *inputs,
                          uint8_t *const *outputs, uint64_t *random);

#endif
