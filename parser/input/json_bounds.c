#include "parser/input/json_bounds.h"

static bool may_follow_string(uint8_t byte)
{
    return byte == ',' || byte == ':' || byte == '}' || byte == ']' || cr_json_is_space(byte);
}

/* For a brace inside the object, whose own brace stops the walk back. */
static inline bool may_open_at(const uint8_t *brace)
{
    do
        brace--;
    while (cr_json_is_space(*brace));
    return *brace == ',' || *brace == ':' || *brace == '[';
}

cr_bounds cr_json_bounds_portable(cr_view text, size_t *size)
{
    static const bool matters[256] = {['"'] = true, ['\\'] = true, ['{'] = true, ['}'] = true};
    size_t depth = 1;
    bool in_string = false;
    for (size_t at = 1; at < text.size; at++) {
        uint8_t byte = text.data[at];
        if (!matters[byte])
            continue;
        if (byte == '\\') {
            at += text.data[at + 1] == '"' || text.data[at + 1] == '\\';
        } else if (byte == '"') {
            in_string = !in_string;
            if (!in_string && at + 1 < text.size && !may_follow_string(text.data[at + 1]))
                return CR_BOUNDS_SUSPECT;
        } else if (in_string) {
            continue;
        } else if (byte == '{') {
            if (!may_open_at(text.data + at))
                return CR_BOUNDS_SUSPECT;
            depth++;
        } else if (--depth == 0) {
            *size = at + 1;
            return CR_BOUNDS_FOUND;
        }
    }
    return CR_BOUNDS_OPEN;
}

#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_CODE __attribute__((target("avx2,pclmul,bmi")))

/* 64 bytes of text. A mask has one bit for each. */
typedef struct {
    __m256i low, high;
} block;

VECTOR_CODE static inline uint64_t mask_of(__m256i low, __m256i high)
{
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)(uint32_t)_mm256_movemask_epi8(high) << 32;
}

VECTOR_CODE static inline uint64_t bytes_equal(block text, char byte)
{
    __m256i wanted = _mm256_set1_epi8(byte);
    return mask_of(_mm256_cmpeq_epi8(text.low, wanted), _mm256_cmpeq_epi8(text.high, wanted));
}

/* may_follow_string for 32 bytes. Each table holds a byte at the index of its low four bits. */
VECTOR_CODE static inline __m256i followers(__m256i text)
{
    __m256i first = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(' ', 0, 0, 0, 0, 0, 0, 0, 0, '\t', '\n', 0, ',', '\r', 0, 0));
    __m256i second =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(' ', 0, 0, 0, 0, 0, 0, 0, 0, 0, ':', 0, 0, ']', 0, 0));
    return _mm256_or_si256(_mm256_or_si256(_mm256_cmpeq_epi8(_mm256_shuffle_epi8(first, text), text),
                                           _mm256_cmpeq_epi8(_mm256_shuffle_epi8(second, text), text)),
                           _mm256_cmpeq_epi8(text, _mm256_set1_epi8('}')));
}

/* Each bit becomes the parity of the bits up to it, which turns quotes into the spans between them. */
VECTOR_CODE static inline uint64_t running_parity(uint64_t bits)
{
    __m128i product = _mm_clmulepi64_si128(_mm_set_epi64x(0, (int64_t)bits), _mm_set1_epi8(-1), 0);
    return (uint64_t)_mm_cvtsi128_si64(product);
}

/* The bytes that follow an active backslash. Backslashes are rare in traces, so a loop will do. */
static inline uint64_t escaped_bytes(uint64_t backslashes, uint64_t *carry)
{
    uint64_t escaped = *carry;
    *carry = 0;
    for (backslashes &= ~escaped; backslashes; backslashes &= ~escaped) {
        uint64_t first = backslashes & -backslashes;
        backslashes ^= first;
        escaped |= first << 1;
        *carry = first >> 63;
    }
    return escaped;
}

VECTOR_CODE static cr_bounds bounds_avx2(cr_view text, size_t *size)
{
    size_t depth = 1;
    uint64_t escape_carry = 0, string_carry = 0, closing_carry = 0;
    for (size_t base = 1; base < text.size; base += 64) {
        const uint8_t *at = text.data + base;
        block bytes = {_mm256_loadu_si256((const __m256i *)at), _mm256_loadu_si256((const __m256i *)at + 1)};
        uint64_t present = text.size - base < 64 ? (UINT64_C(1) << (text.size - base)) - 1 : UINT64_MAX;
        uint64_t quotes = bytes_equal(bytes, '"') & ~escaped_bytes(bytes_equal(bytes, '\\'), &escape_carry);
        uint64_t strings = running_parity(quotes) ^ string_carry;
        uint64_t closing = quotes & ~strings;
        uint64_t wrong =
            (closing << 1 | closing_carry) & ~mask_of(followers(bytes.low), followers(bytes.high)) & present;
        string_carry = -(strings >> 63);
        closing_carry = closing >> 63;

        uint64_t trusted = (wrong & -wrong) - 1;
        uint64_t braces = (bytes_equal(bytes, '{') | bytes_equal(bytes, '}')) & ~strings & present & trusted;
        for (; braces; braces &= braces - 1) {
            const uint8_t *brace = at + __builtin_ctzll(braces);
            if (*brace == '{') {
                if (!may_open_at(brace))
                    return CR_BOUNDS_SUSPECT;
                depth++;
            } else if (--depth == 0) {
                *size = (size_t)(brace - text.data) + 1;
                return CR_BOUNDS_FOUND;
            }
        }
        if (wrong)
            return CR_BOUNDS_SUSPECT;
    }
    return CR_BOUNDS_OPEN;
}
#endif

cr_json_bounds_finder *cr_json_bounds_best(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("pclmul") && __builtin_cpu_supports("bmi"))
        return bounds_avx2;
#endif
    return cr_json_bounds_portable;
}
