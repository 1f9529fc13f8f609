/* A map from runs of bytes to numbers. */
#ifndef CR_PARSER_FORMATS_KEY_INDEX_H
#define CR_PARSER_FORMATS_KEY_INDEX_H

#include "schema/schedule.h"

/* All zeros is empty. */
typedef struct {
    struct cr_key_entry *entries;
} cr_key_index;

/* CR_NONE if the key is absent. */
uint32_t cr_key_index_find(const cr_key_index *index, const void *key, size_t size);

/* Where the key's number is kept, for as long as the index. A new key's is CR_NONE. NULL for lack of memory.
 */
uint32_t *cr_key_index_slot(cr_key_index *index, const void *key, size_t size);
void cr_key_index_free(cr_key_index *index);

/* A key made of numbers, as the last two arguments of the functions above. */
#define CR_KEY(...) (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__})

#endif
