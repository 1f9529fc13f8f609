/* The inputs: what each member gives at each position of a tile, as a pure function of the seed.
 *
 * A reduction's members are dealt into *blocks* of at most CR_BLOCK_MEMBERS, member m to block
 * m % blocks, and the blocks take turns from one position to the next. The members whose turn it is give
 * fresh values that decide the result. The others are *idle*: each gives one of its CR_VARIANTS fixed values.
 * So rank 0 can reduce the idle members once and reuse that, whatever the group's size. */
#ifndef CR_VERIFY_PATTERN_H
#define CR_VERIFY_PATTERN_H

#include "schema/schedule.h"
#include "verify/span.h"
#include "verify/value.h"

enum {
    CR_BLOCK_MEMBERS = 8,
    CR_VARIANTS = 16
};

/* Shapes with equal keys share their tiles. Kinds that only move data have `size` and `redop` 0. */
typedef struct {
    uint32_t dtype, redop, size;
} cr_pattern_key;

cr_pattern_key cr_pattern_key_of(const cr_schedule *schedule, const cr_shape *shape);

/* For qsort and bsearch, on keys or on structs that start with one. */
int cr_pattern_key_order(const void *left, const void *right);

typedef struct {
    const struct cr_form *form; /* NULL where no input can tell a right result from a wrong one */
    cr_reduction reduction;     /* for a move, a sum over one member */
    uint64_t seed;
    uint32_t blocks;
    uint32_t window;    /* so many positions in a row show every member's contribution */
    uint32_t tolerance; /* as in a span */
    /* The form's own. */
    uint64_t low, high;
    int min_exponent, exponents;
    bool idle_is_zero;
} cr_pattern;

cr_pattern cr_pattern_of(cr_pattern_key key, uint64_t seed);

/* Whether so many elements show every member's contribution, wherever in the tile they start. */
static inline bool cr_pattern_shows_all(const cr_pattern *pattern, uint64_t elems)
{
    /* The tile's end may cut a window in two. */
    return pattern->window <= CR_TILE_ELEMS && elems >= 2 * (uint64_t)pattern->window - 1;
}

/* What all members share at one position. */
typedef struct {
    uint64_t random;
    uint32_t position, block, variant;
    uint32_t lead; /* the member of the block that has a part of its own, in forms with one */
} cr_turn;

/* These need a pattern with a form. */
cr_turn cr_pattern_turn(const cr_pattern *pattern, uint32_t position);
cr_value cr_pattern_idle(const cr_pattern *pattern, uint32_t variant, uint32_t member);

/* The inputs of the block whose turn it is, and their number. */
uint32_t cr_pattern_block(const cr_pattern *pattern, const cr_turn *turn, cr_value inputs[CR_BLOCK_MEMBERS]);

/* The active or the idle value, as the turn has it. */
cr_value cr_pattern_input(const cr_pattern *pattern, const cr_turn *turn, uint32_t member);

/* Writes the member's CR_TILE_ELEMS inputs. A move has one tile for all members. */
void cr_pattern_tile(const cr_pattern *pattern, uint32_t member, uint8_t *tile);

/* A bijection that scatters nearby numbers: the last step of SplitMix64. */
static inline uint64_t cr_scramble(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* The `index`th random number of the stream `seed`. */
static inline uint64_t cr_random(uint64_t seed, uint64_t index)
{
    return cr_scramble(seed + (index + 1) * UINT64_C(0x9e3779b97f4a7c15));
}

#endif
