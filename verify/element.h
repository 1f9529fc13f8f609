/* Elements of any type as raw bits, in the low bytes of a 64-bit word. Hosts are little-endian, as GPUs are.
 */
#ifndef CR_VERIFY_ELEMENT_H
#define CR_VERIFY_ELEMENT_H

#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are read as little-endian words");

static inline uint64_t cr_element_mask(uint32_t bytes)
{
    return bytes >= 8 ? UINT64_MAX : (UINT64_C(1) << (8 * bytes)) - 1;
}

/* The switches give each copy a constant size, which compiles to one instruction. */
static inline uint64_t cr_element_load(const void *data, uint64_t index, uint32_t bytes)
{
    const uint8_t *at = (const uint8_t *)data + index * bytes;
    uint16_t half;
    uint32_t word;
    uint64_t wide;
    switch (bytes) {
    case 1:
        return *at;
    case 2:
        memcpy(&half, at, 2);
        return half;
    case 4:
        memcpy(&word, at, 4);
        return word;
    default:
        memcpy(&wide, at, 8);
        return wide;
    }
}

static inline void cr_element_store(void *data, uint64_t index, uint32_t bytes, uint64_t bits)
{
    uint8_t *at = (uint8_t *)data + index * bytes;
    switch (bytes) {
    case 1:
        *at = (uint8_t)bits;
        break;
    case 2:
        memcpy(at, &bits, 2);
        break;
    case 4:
        memcpy(at, &bits, 4);
        break;
    default:
        memcpy(at, &bits, 8);
    }
}

/* What a span's tolerance bounds. For floats of one sign it counts units in the last place. */
static inline uint64_t cr_element_distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

#endif
