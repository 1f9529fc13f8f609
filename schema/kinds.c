#include "schema/kinds.h"

#include <string.h>

const cr_kind_info cr_kinds[CR_KIND_COUNT] = {
    [CR_ALL_REDUCE] = {"all_reduce", CR_HOLDS_WHOLE, CR_HOLDS_WHOLE, .reduces = true, .in_place = true,
                       .waits_for_all = true, .bus_trips = 2},
    [CR_ALL_GATHER] = {"all_gather", CR_HOLDS_OWN_SHARD, CR_HOLDS_SHARDS, .waits_for_all = true,
                       .bus_trips = 1},
    [CR_REDUCE_SCATTER] = {"reduce_scatter", CR_HOLDS_SHARDS, CR_HOLDS_OWN_SHARD, .reduces = true,
                           .waits_for_all = true, .bus_trips = 1},
    [CR_BROADCAST] = {"broadcast", CR_HOLDS_WHOLE, CR_HOLDS_WHOLE, .rooted = true, .in_place = true},
    [CR_REDUCE] = {"reduce", CR_HOLDS_WHOLE, CR_HOLDS_WHOLE, .reduces = true, .rooted = true,
                   .in_place = true},
    [CR_ALL_TO_ALL] = {"all_to_all", CR_HOLDS_SHARDS, CR_HOLDS_SHARDS, .waits_for_all = true, .bus_trips = 1},
    [CR_GATHER] = {"gather", CR_HOLDS_OWN_SHARD, CR_HOLDS_ROOT_SHARDS, .rooted = true, .bus_trips = 1},
    [CR_SCATTER] = {"scatter", CR_HOLDS_ROOT_SHARDS, CR_HOLDS_OWN_SHARD, .rooted = true, .bus_trips = 1},
    [CR_SEND] = {"send", CR_HOLDS_WHOLE, CR_HOLDS_NOTHING, .bus_trips = 0},
    [CR_RECV] = {"recv", CR_HOLDS_NOTHING, CR_HOLDS_WHOLE, .bus_trips = 0},
    [CR_BARRIER] = {"barrier", CR_HOLDS_NOTHING, CR_HOLDS_NOTHING, .waits_for_all = true},
};

const cr_dtype_info cr_dtypes[CR_DTYPE_COUNT] = {
    [CR_INT8] = {"int8", 1, CR_SIGNED, 0, 0},
    [CR_UINT8] = {"uint8", 1, CR_UNSIGNED, 0, 0},
    [CR_INT16] = {"int16", 2, CR_SIGNED, 0, 0},
    [CR_INT32] = {"int32", 4, CR_SIGNED, 0, 0},
    [CR_UINT32] = {"uint32", 4, CR_UNSIGNED, 0, 0},
    [CR_INT64] = {"int64", 8, CR_SIGNED, 0, 0},
    [CR_UINT64] = {"uint64", 8, CR_UNSIGNED, 0, 0},
    [CR_FLOAT16] = {"float16", 2, CR_FLOATING, 5, 10},
    [CR_BFLOAT16] = {"bfloat16", 2, CR_FLOATING, 8, 7},
    [CR_FLOAT32] = {"float32", 4, CR_FLOATING, 8, 23},
    [CR_FLOAT64] = {"float64", 8, CR_FLOATING, 11, 52},
    [CR_FLOAT8_E4M3] = {"float8_e4m3fn", 1, CR_FLOATING, 4, 3},
    [CR_FLOAT8_E5M2] = {"float8_e5m2", 1, CR_FLOATING, 5, 2},
    [CR_BOOL] = {"bool", 1, CR_LOGICAL, 0, 0},
};

const char *const cr_redop_names[CR_REDOP_COUNT] = {
    [CR_SUM] = "sum",     [CR_PRODUCT] = "product", [CR_MINIMUM] = "min", [CR_MAXIMUM] = "max",
    [CR_AVERAGE] = "avg", [CR_BIT_AND] = "band",    [CR_BIT_OR] = "bor",  [CR_BIT_XOR] = "bxor",
};

bool cr_redop_applies(cr_redop redop, cr_dtype dtype)
{
    if (redop == CR_BIT_AND || redop == CR_BIT_OR || redop == CR_BIT_XOR)
        return cr_dtypes[dtype].number != CR_FLOATING;
    return redop != CR_AVERAGE || dtype != CR_BOOL;
}

bool cr_kind_from_name(const char *name, cr_kind *kind)
{
    for (int i = 0; i < CR_KIND_COUNT; i++)
        if (strcmp(name, cr_kinds[i].name) == 0) {
            *kind = (cr_kind)i;
            return true;
        }
    return false;
}

bool cr_dtype_from_name(const char *name, cr_dtype *dtype)
{
    for (int i = 0; i < CR_DTYPE_COUNT; i++)
        if (strcmp(name, cr_dtypes[i].name) == 0) {
            *dtype = (cr_dtype)i;
            return true;
        }
    return false;
}

bool cr_redop_from_name(const char *name, cr_redop *redop)
{
    for (int i = 0; i < CR_REDOP_COUNT; i++)
        if (strcmp(name, cr_redop_names[i]) == 0) {
            *redop = (cr_redop)i;
            return true;
        }
    return false;
}
