/* Converts the 8- and 16-bit floating types to and from float. Written without branches, so that loops
 * over a constant format vectorise. */
#ifndef CR_REPLAY_MPI_SMALL_FLOATS_H
#define CR_REPLAY_MPI_SMALL_FLOATS_H

#include <stdint.h>
#include <string.h>

/* The last three are magnitudes: the type's bits without the sign. */
typedef struct {
    uint32_t exponent_bits, fraction_bits;
    uint32_t largest_finite;
    uint32_t overflow; /* infinity for the 16-bit types; CUDA's 8-bit conversions saturate instead */
    uint32_t nan;
} cr_small_format;

#define CR_FORMAT_FLOAT16 ((cr_small_format){5, 10, 0x7bff, 0x7c00, 0x7fff})
#define CR_FORMAT_BFLOAT16 ((cr_small_format){8, 7, 0x7f7f, 0x7f80, 0x7fff})
#define CR_FORMAT_E4M3 ((cr_small_format){4, 3, 0x7e, 0x7e, 0x7f})
#define CR_FORMAT_E5M2 ((cr_small_format){5, 2, 0x7b, 0x7b, 0x7f})

enum {
    CR_FLOAT_FRACTION_BITS = 23,
    CR_FLOAT_INFINITY = 0x7f800000,
    CR_FLOAT_MAGNITUDE = 0x7fffffff,
};

static inline float cr_float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t cr_bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* `condition ? yes : no`. Compilers keep a real branch around floating arithmetic, which might trap. */
static inline uint32_t cr_bits_if(int condition, uint32_t yes, uint32_t no)
{
    uint32_t mask = 0U - (uint32_t)condition;
    return (yes & mask) | (no & ~mask);
}

/* What turns the format's exponent field, moved to a float's place, into a float's. */
static inline uint32_t cr_small_rebias(cr_small_format format)
{
    return (128U - (1U << (format.exponent_bits - 1))) << CR_FLOAT_FRACTION_BITS;
}

/* Exact. */
static inline float cr_small_widen(cr_small_format format, uint32_t bits)
{
    uint32_t sign_at = format.exponent_bits + format.fraction_bits;
    uint32_t shift = CR_FLOAT_FRACTION_BITS - format.fraction_bits;
    uint32_t rebias = cr_small_rebias(format);
    if (rebias == 0)
        return cr_float_of_bits(bits << shift);

    uint32_t magnitude = bits & ((1U << sign_at) - 1);
    uint32_t smallest_normal = rebias + (1U << CR_FLOAT_FRACTION_BITS);
    float subnormal =
        cr_float_of_bits(smallest_normal + (magnitude << shift)) - cr_float_of_bits(smallest_normal);
    uint32_t wide = cr_bits_if(magnitude >> format.fraction_bits == 0, cr_bits_of_float(subnormal),
                               (magnitude << shift) + rebias);
    wide = cr_bits_if(magnitude > format.largest_finite, CR_FLOAT_INFINITY | magnitude << shift, wide);
    return cr_float_of_bits(wide | bits >> sign_at << 31);
}

/* Rounds to nearest, ties to even. */
static inline uint32_t cr_small_narrow(cr_small_format format, float value)
{
    uint32_t shift = CR_FLOAT_FRACTION_BITS - format.fraction_bits;
    uint32_t rebias = cr_small_rebias(format);
    uint32_t wide = cr_bits_of_float(value) & CR_FLOAT_MAGNITUDE;
    uint32_t narrow = (wide - rebias + (1U << (shift - 1)) - 1 + (wide >> shift & 1)) >> shift;
    if (rebias != 0) {
        /* The last place of `anchor` is worth the format's smallest step, so the addition does the rounding.
         */
        uint32_t anchor = rebias + ((shift + 1) << CR_FLOAT_FRACTION_BITS);
        uint32_t subnormal = cr_bits_of_float(cr_float_of_bits(wide) + cr_float_of_bits(anchor)) - anchor;
        narrow = cr_bits_if(wide < rebias + (1U << CR_FLOAT_FRACTION_BITS), subnormal, narrow);
    }
    narrow = narrow > format.overflow ? format.overflow : narrow;
    narrow = wide > CR_FLOAT_INFINITY ? format.nan : narrow;
    return narrow | cr_bits_of_float(value) >> 31 << (format.exponent_bits + format.fraction_bits);
}

#endif
