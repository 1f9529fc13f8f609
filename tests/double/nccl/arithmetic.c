/* NCCL's arithmetic: integers wrap, and narrow floats are computed as floats and rounded after every step. */
#include "tests/double/nccl/comm.h"

#include <math.h>
#include <string.h>

enum {
    TYPE_BFLOAT16 = 9
};

typedef struct {
    uint32_t exponent_bits, fraction_bits;
    uint32_t largest; /* the magnitude that an overflow gets: infinity, but fp8 saturates */
    float tiniest;    /* the value of magnitude 1 */
} narrow;

static const narrow narrows[TYPE_COUNT] = {
    [ncclFloat16] = {5, 10, 0x7c00, 0x1p-24F},
    [TYPE_BFLOAT16] = {8, 7, 0x7f80, 0x1p-133F},
    [TYPE_FLOAT8_E4M3] = {4, 3, 0x7e, 0x1p-9F},
    [TYPE_FLOAT8_E5M2] = {5, 2, 0x7b, 0x1p-16F},
};

size_t type_bytes(int type)
{
    static const uint8_t bytes[TYPE_COUNT] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    return bytes[type];
}

/* What turns the format's exponent into a float's, at the place of a float's. */
static inline uint32_t rebias(const narrow *format)
{
    return (128 - (1U << (format->exponent_bits - 1))) << 23;
}

static inline float widen(const narrow *format, uint32_t code)
{
    uint32_t sign = 1U << (format->exponent_bits + format->fraction_bits), magnitude = code & (sign - 1);
    uint32_t bits = (magnitude << (23 - format->fraction_bits)) + rebias(format);
    float value;
    memcpy(&value, &bits, sizeof value);
    if (magnitude >> format->fraction_bits == 0)
        value = magnitude ? (float)magnitude * format->tiniest : 0;
    return code & sign ? -value : value;
}

/* Rounds to the nearest, and ties to even. */
static inline uint32_t shorten(const narrow *format, float value)
{
    uint32_t bits, dropped = 23 - format->fraction_bits, code;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = bits >> 31 << (format->exponent_bits + format->fraction_bits), magnitude = bits << 1 >> 1;
    if (magnitude < rebias(format) + (1U << 23))
        code = magnitude ? (uint32_t)lrint(fabs((double)value) / format->tiniest) : 0;
    else
        code =
            (magnitude - rebias(format) + (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
    return sign | (code < format->largest ? code : format->largest);
}

static inline float load(int type, const void *data, size_t i)
{
    return widen(&narrows[type],
                 type >= TYPE_FLOAT8_E4M3 ? ((const uint8_t *)data)[i] : ((const uint16_t *)data)[i]);
}

static inline void store(int type, void *data, size_t i, float value)
{
    if (type >= TYPE_FLOAT8_E4M3)
        ((uint8_t *)data)[i] = (uint8_t)shorten(&narrows[type], value);
    else
        ((uint16_t *)data)[i] = (uint16_t)shorten(&narrows[type], value);
}

/* `wide` is the type in which sums and products wrap instead of overflowing. */
#define APPLY(redop, wide, a, b)                                                                             \
    ((redop) == ncclProd  ? (wide)(a) * (wide)(b)                                                            \
     : (redop) == ncclMax ? (wide)((a) > (b) ? (a) : (b))                                                    \
     : (redop) == ncclMin ? (wide)((a) < (b) ? (a) : (b))                                                    \
                          : (wide)(a) + (wide)(b))

#define EACH(type, data, value)                                                                              \
    for (size_t i = 0; i < count; i++)                                                                       \
    ((type *)(data))[i] = (type)(value)

#define COMBINE(type, wide)                                                                                  \
    EACH(type, total, APPLY(redop, wide, ((type *)total)[i], ((const type *)input)[i]))
#define DIVIDE(type, wide) EACH(type, total, (wide)((type *)total)[i] / (wide)size)

void prepare(int type, int redop, int size, void *input, size_t count)
{
    if (redop != ncclAvg || type < ncclFloat16)
        return;
    if (type == ncclFloat32) {
        EACH(float, input, ((float *)input)[i] * (float)(1.0 / size));
    } else if (type == ncclFloat64) {
        EACH(double, input, ((double *)input)[i] * (1.0 / size));
    } else {
        float share = widen(&narrows[type], shorten(&narrows[type], (float)(1.0 / size)));
        for (size_t i = 0; i < count; i++)
            store(type, input, i, load(type, input, i) * share);
    }
}

void combine(int type, int redop, void *total, const void *input, size_t count)
{
    switch (type) {
    case ncclInt8:
        COMBINE(int8_t, int32_t);
        break;
    case ncclUint8:
        COMBINE(uint8_t, uint32_t);
        break;
    case ncclInt32:
        COMBINE(int32_t, uint32_t);
        break;
    case ncclUint32:
        COMBINE(uint32_t, uint32_t);
        break;
    case ncclInt64:
        COMBINE(int64_t, uint64_t);
        break;
    case ncclUint64:
        COMBINE(uint64_t, uint64_t);
        break;
    case ncclFloat32:
        COMBINE(float, float);
        break;
    case ncclFloat64:
        COMBINE(double, double);
        break;
    default:
        for (size_t i = 0; i < count; i++) {
            float a = load(type, total, i), b = load(type, input, i);
            store(type, total, i, APPLY(redop, float, a, b));
        }
    }
}

void complete(int type, int redop, int size, void *total, size_t count)
{
    switch (redop == ncclAvg ? type : -1) {
    case ncclInt8:
        DIVIDE(int8_t, int32_t);
        break;
    case ncclUint8:
        DIVIDE(uint8_t, uint32_t);
        break;
    case ncclInt32:
        DIVIDE(int32_t, int32_t);
        break;
    case ncclUint32:
        DIVIDE(uint32_t, uint32_t);
        break;
    case ncclInt64:
        DIVIDE(int64_t, int64_t);
        break;
    case ncclUint64:
        DIVIDE(uint64_t, uint64_t);
        break;
    default:
        break;
    }
}
