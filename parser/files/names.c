#include "parser/files/names.h"

#include "schema/memory.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

const char *cr_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

size_t cr_name_stem_size(const char *name)
{
    size_t size = strlen(name);
    for (size_t at = size; at > 1 && (isalpha((unsigned char)name[at - 1]) || name[at - 1] == '.'); at--)
        if (name[at - 1] == '.')
            size = at - 1;
    return size;
}

static bool is_compression(const char *rest)
{
    return !*rest || !strcasecmp(rest, ".gz") || !strcasecmp(rest, ".zst") || !strcasecmp(rest, ".zstd");
}

bool cr_names_are_siblings(const char *path, const char *other)
{
    const char *a = cr_base_name(path), *b = cr_base_name(other);
    while (!is_compression(a) && !is_compression(b)) {
        size_t digits_a = strspn(a, DIGITS), digits_b = strspn(b, DIGITS);
        bool numbers = digits_a && digits_b;
        if (!numbers && tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        a += numbers ? digits_a : 1;
        b += numbers ? digits_b : 1;
    }
    return is_compression(a) && is_compression(b);
}

bool cr_names_share_stem(const char *path, const char *other)
{
    size_t size = (size_t)(cr_base_name(path) - path) + cr_name_stem_size(cr_base_name(path));
    return size == (size_t)(cr_base_name(other) - other) + cr_name_stem_size(cr_base_name(other)) &&
           strncasecmp(path, other, size) == 0;
}

static uint32_t rank_at(const char *digits)
{
    unsigned long long value = isdigit((unsigned char)*digits) ? strtoull(digits, NULL, 10) : CR_NONE;
    return value < CR_MAX_RANKS ? (uint32_t)value : CR_NONE;
}

/* The number in "rank-3", between `name` and `end`. A local rank is not the rank. */
static uint32_t after_word(const char *name, const char *end, const char *word)
{
    for (const char *at = name; (at = strcasestr(at, word)) && at < end; at++) {
        const char *number = at + strlen(word);
        number += *number && strchr("-_.= ", *number);
        bool local = (at - name >= 5 && !strncasecmp(at - 5, "local", 5)) ||
                     (at - name >= 6 && !strncasecmp(at - 6, "local", 5));
        if (!local && rank_at(number) != CR_NONE)
            return rank_at(number);
    }
    return CR_NONE;
}

/* The start of a name's last number, or of the one `skipped` numbers before it; NULL if there is none. */
static const char *number_from_end(const char *name, unsigned skipped)
{
    for (size_t at = strlen(name); at-- > 0;)
        if (isdigit((unsigned char)name[at]) && (at == 0 || !isdigit((unsigned char)name[at - 1])) &&
            skipped-- == 0)
            return name + at;
    return NULL;
}

/* A way of finding the rank in a name. Those before RULE_FIELD say so outright. */
enum {
    RULE_RANK_WORD, /* rank-3.json */
    RULE_DOTTED,    /* gpt.3.et */
    RULE_FOLDER,    /* rank3/trace.json */
    RULE_FIELD,     /* + n: the nth number from the end, if it differs among the files */
    RULE_COUNT = RULE_FIELD + 12,
};

static uint32_t apply_rule(const char *path, unsigned rule)
{
    const char *name = cr_base_name(path), *stem_end = name + cr_name_stem_size(name);
    if (rule == RULE_RANK_WORD)
        return after_word(name, stem_end, "rank");
    if (rule == RULE_FOLDER) {
        const char *folder = name - (name > path);
        while (folder > path && folder[-1] != '/')
            folder--;
        return after_word(folder, name, "rank");
    }
    const char *number = number_from_end(name, rule == RULE_DOTTED ? 0 : rule - RULE_FIELD);
    if (number && rule == RULE_DOTTED &&
        (number == name || number[-1] != '.' || number + strspn(number, DIGITS) != stem_end))
        return CR_NONE;
    return number ? rank_at(number) : CR_NONE;
}

/* With nothing to compare it with, a number counts only if it stands apart: not that of "resnet50_2gpu". */
static uint32_t rank_of_lone_name(const char *path)
{
    const char *name = cr_base_name(path), *number = number_from_end(name, 0);
    uint32_t rank = after_word(name, name + strlen(name), "worker");
    if (rank != CR_NONE || !number || (number > name && isalpha((unsigned char)number[-1])) ||
        isalpha((unsigned char)number[strspn(number, DIGITS)]))
        return rank;
    return rank_at(number);
}

typedef struct {
    unsigned rule;
    size_t distinct; /* 0 if some name gives no rank */
    uint32_t highest;
} reading;

static int ascending(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static reading try_rule(const char *const *paths, size_t count, unsigned rule, uint32_t *scratch)
{
    reading result = {.rule = rule};
    for (size_t i = 0; i < count; i++)
        if ((scratch[i] = apply_rule(paths[i], rule)) == CR_NONE)
            return result;
    qsort(scratch, count, sizeof *scratch, ascending);
    for (size_t i = 0; i < count; i++)
        result.distinct += i == 0 || scratch[i] != scratch[i - 1];
    result.highest = scratch[count - 1];
    return result;
}

/* The rule that tells most files apart. The earlier one wins a tie, unless its numbers look like process ids.
 */
static reading best_rule(const char *const *paths, size_t count, unsigned first, unsigned end,
                         uint32_t *scratch)
{
    reading best = {0};
    for (unsigned rule = first; rule < end; rule++) {
        reading next = try_rule(paths, count, rule, scratch);
        if (next.distinct > best.distinct ||
            (next.distinct == best.distinct && next.distinct > 1 && next.highest < best.highest / 64))
            best = next;
    }
    return best;
}

void cr_ranks_from_names(const char *const *paths, size_t count, uint32_t *ranks)
{
    if (count == 0)
        return;
    reading best = best_rule(paths, count, 0, RULE_FIELD, ranks);
    if (best.distinct == 0) {
        best = best_rule(paths, count, RULE_FIELD, RULE_COUNT, ranks);
        best.distinct = best.distinct > 1 ? best.distinct : 0;
    }
    for (size_t i = 0; i < count; i++) {
        ranks[i] = apply_rule(paths[i], best.distinct ? best.rule : RULE_RANK_WORD);
        if (ranks[i] == CR_NONE)
            ranks[i] = rank_of_lone_name(paths[i]);
    }
}
