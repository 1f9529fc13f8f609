/* Finds two accesses to the same bytes, one of them a write, that nothing orders.
 *
 * Each stream keeps its last read and its last write of every byte. Whichever of two racing tasks runs
 * second finds the other there, so the verdict does not depend on timing. */
#include "tests/double/cuda/runtime.h"

#include <string.h>

typedef struct {
    uintptr_t start, end;
    uint64_t tick;
    const char *name;
} extent;

/* Sorted and disjoint. */
typedef struct {
    extent *extents;
    size_t count, capacity;
} extent_map;

typedef struct {
    extent_map reads, writes;
    uint64_t last_tick;
} history;

static history *histories; /* by stream */
static size_t history_count;

static size_t first_ending_after(const extent_map *map, uintptr_t address)
{
    size_t low = 0, high = map->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (map->extents[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void overwrite(extent_map *map, extent fresh)
{
    if (map->count + 2 > map->capacity) {
        map->capacity = 2 * map->capacity + 16;
        map->extents = dbl_resize(map->extents, map->capacity * sizeof(extent));
    }
    size_t first = first_ending_after(map, fresh.start), past = first;
    while (past < map->count && map->extents[past].start < fresh.end)
        past++;

    extent pieces[3];
    size_t count = 0;
    if (first < past && map->extents[first].start < fresh.start) {
        pieces[count] = map->extents[first];
        pieces[count++].end = fresh.start;
    }
    pieces[count++] = fresh;
    if (first < past && map->extents[past - 1].end > fresh.end) {
        pieces[count] = map->extents[past - 1];
        pieces[count++].start = fresh.end;
    }
    if (first + count != past)
        memmove(map->extents + first + count, map->extents + past, (map->count - past) * sizeof(extent));
    memcpy(map->extents + first, pieces, count * sizeof(extent));
    map->count = map->count - (past - first) + count;
}

static const extent *find_unordered(const extent_map *map, const extent *access, uint64_t known_tick)
{
    for (size_t i = first_ending_after(map, access->start);
         i < map->count && map->extents[i].start < access->end; i++)
        if (map->extents[i].tick > known_tick)
            return &map->extents[i];
    return NULL;
}

void races_check(const task *accessor, uintptr_t start, size_t bytes, dbl_mode mode)
{
    size_t own = accessor->stream->index;
    if (own >= history_count) {
        histories = dbl_resize(histories, (own + 1) * sizeof *histories);
        memset(histories + history_count, 0, (own + 1 - history_count) * sizeof *histories);
        history_count = own + 1;
    }
    extent access = {start, start + bytes, clock_get(&accessor->clock, own), accessor->interval.name};
    for (size_t other = 0; other < history_count; other++) {
        uint64_t known_tick = clock_get(&accessor->clock, other);
        if (histories[other].last_tick <= known_tick)
            continue;
        const extent *write = find_unordered(&histories[other].writes, &access, known_tick);
        const extent *rival = write;
        if (!rival && mode == DBL_WRITE)
            rival = find_unordered(&histories[other].reads, &access, known_tick);
        if (rival)
            dbl_violation("missing stream dependency: %s on stream %zu %s %zu bytes at %#zx, which %s on "
                          "stream %zu %s, and nothing orders the two",
                          access.name, own, mode == DBL_WRITE ? "writes" : "reads", bytes, (size_t)start,
                          rival->name, other, write ? "writes" : "reads");
    }
    histories[own].last_tick = access.tick;
    overwrite(mode == DBL_WRITE ? &histories[own].writes : &histories[own].reads, access);
}
