/* What verification costs: filling and checking beside memcpy, and rank 0's baseline beside its budget.
 * Exits 1 if a figure misses its target. */
#include "schema/clock.h"
#include "verify/baseline.h"
#include "verify/host.h"
#include "verify/pattern.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 256 << 20,
    REPEATS = 7,
    BASELINE_REPEATS = 3,
    WORLD_SIZE = 1024,
    SHAPES = 1000,
    MOST_MIB = 256,
    UNEVEN_EVERY = 50
};

static const double most_ratio = 1.5, most_seconds = 1;

static cr_error error;

static void must(cr_status status)
{
    if (status != CR_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(2);
    }
}

static void *allocate(size_t bytes)
{
    void *memory = cr_calloc(bytes, 1);
    if (!memory)
        must(cr_out_of_memory(&error));
    return memory;
}

typedef enum {
    COPY,
    POISON,
    FILL,
    CHECK,
    CHECK_NEAR,
    TASK_COUNT
} task;

/* `tiles[1]` is one step from `tiles[0]` in every element, as a rounded average may be. */
static uint64_t time_task(task which, const cr_tile *tiles, uint8_t *buffer, const uint8_t *source)
{
    uint64_t elems = BUFFER_BYTES / tiles->elem_bytes;
    cr_span span = {.shard_elems = elems / 8, .shards = 8, .phase = 77, .phase_step = 40499};
    span.flip = which == POISON ? 0x5a : 0;
    span.tile = span.tolerance = which == CHECK_NEAR;
    cr_outcome outcome = {0};
    uint64_t start = cr_now_ns();
    if (which == COPY)
        memcpy(buffer, source, BUFFER_BYTES);
    else if (which < CHECK)
        cr_span_fill(&span, tiles, 0, elems, buffer);
    else
        cr_span_check(&span, tiles, 0, elems, buffer, &outcome);
    uint64_t spent = cr_now_ns() - start;
    if (which >= CHECK && (outcome.wrong || outcome.compared != elems))
        must(cr_fail(&error, CR_WRONG_RESULT, "the check did not pass what was filled"));
    return spent;
}

static bool measure_spans(cr_dtype dtype, uint8_t *buffer, const uint8_t *source)
{
    static uint8_t data[2][CR_TILE_ELEMS * sizeof(uint64_t)];
    uint32_t bytes = cr_dtypes[dtype].bytes;
    cr_pattern pattern = cr_pattern_of((cr_pattern_key){.dtype = dtype}, 1);
    cr_pattern_tile(&pattern, 0, data[0]);
    for (size_t i = 0; i < sizeof data[0]; i++)
        data[1][i] = data[0][i] ^ (i % bytes == 0);
    const cr_tile tiles[] = {{data[0], bytes}, {data[1], bytes}};
    uint64_t best[TASK_COUNT];
    for (int repeat = 0; repeat < REPEATS; repeat++)
        for (task which = COPY; which < TASK_COUNT; which++) {
            uint64_t spent = time_task(which, tiles, buffer, source);
            best[which] = repeat ? CR_MIN(best[which], spent) : spent;
        }
    bool met = true;
    printf("%-14s %7.1f GB/s", cr_dtypes[dtype].name, BUFFER_BYTES / (double)best[COPY]);
    for (task which = POISON; which < TASK_COUNT; which++) {
        double ratio = (double)best[which] / (double)best[COPY];
        printf(" %9.2fx", ratio);
        met &= ratio <= most_ratio;
    }
    printf("%s\n", met ? "" : "  MISSED");
    return met;
}

typedef struct {
    const char *name;
    uint32_t group_sizes; /* how many different ones */
    bool only_reductions; /* far past any real job: shown, but held to no target */
    uint64_t elems;
} workload;

static cr_shape shape_of(const workload *load, uint32_t index, const cr_schedule *schedule, uint64_t *counts)
{
    static const cr_kind kinds[] = {CR_ALL_REDUCE, CR_ALL_GATHER, CR_REDUCE_SCATTER,
                                    CR_ALL_TO_ALL, CR_REDUCE,     CR_BROADCAST};
    uint64_t random = cr_random(0, index);
    cr_shape shape = {
        .kind = load->only_reductions ? CR_ALL_REDUCE : kinds[random % CR_COUNT_OF(kinds)],
        .dtype = (cr_dtype)((random >> 8) % CR_DTYPE_COUNT),
        .redop = (cr_redop)((random >> 24) % CR_REDOP_COUNT),
        .group = index % load->group_sizes,
        .elems = load->elems + index,
    };
    if (!cr_redop_applies(shape.redop, shape.dtype))
        shape.redop = CR_SUM;
    if (index % UNEVEN_EVERY == 0 && (shape.kind == CR_ALL_GATHER || shape.kind == CR_REDUCE_SCATTER)) {
        for (uint32_t member = 0; member < schedule->groups[shape.group].size; member++)
            counts[member] = shape.elems + member;
        shape.counts = counts;
        shape.elems = 0;
    }
    return shape;
}

static cr_schedule *build(const workload *load)
{
    static const uint32_t parallel_sizes[] = {WORLD_SIZE, 128, 8};
    static uint32_t ranks[WORLD_SIZE];
    static uint64_t counts[WORLD_SIZE];
    cr_schedule *schedule;
    must(cr_schedule_new(WORLD_SIZE, "bench", &schedule, &error));
    for (uint32_t rank = 0; rank < WORLD_SIZE; rank++)
        ranks[rank] = rank;
    for (uint32_t index = 0, group; index < load->group_sizes; index++) {
        uint32_t size =
            load->group_sizes > CR_COUNT_OF(parallel_sizes) ? WORLD_SIZE - index : parallel_sizes[index];
        must(cr_schedule_add_group(schedule, "group", ranks, size, &group, &error));
    }
    for (uint32_t index = 0; index < SHAPES; index++) {
        cr_shape shape = shape_of(load, index, schedule, counts);
        cr_call call = {.op = index, .kind = (uint8_t)shape.kind, .wait_before = CR_NONE};
        must(cr_schedule_intern_shape(schedule, &shape, &call.shape, &error));
        for (uint32_t rank = 0; rank < schedule->groups[shape.group].size; rank++)
            must(cr_schedule_add_call(schedule, rank, call, NULL, &error));
    }
    must(cr_schedule_seal(schedule, &error));
    return schedule;
}

static double peak_mib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss / 1024;
}

/* All that rank 0 does and other ranks do not: the expected tiles, and what each rank must compare. */
static double time_baseline(const cr_schedule *schedule, cr_bytes *baseline, uint64_t *due)
{
    cr_bytes_free(baseline);
    *due = 0;
    uint64_t start = cr_now_ns();
    must(cr_baseline_compute(schedule, 1, baseline, &error));
    for (uint32_t rank = 0; rank < WORLD_SIZE; rank++)
        *due += cr_baseline_due(schedule, rank).bytes;
    return (double)(cr_now_ns() - start) / 1e9;
}

static bool measure_baseline(const workload *load)
{
    cr_schedule *schedule = build(load);
    cr_bytes baseline = {0};
    uint64_t due;
    double seconds = time_baseline(schedule, &baseline, &due), mib = peak_mib();
    for (int repeat = 1; repeat < BASELINE_REPEATS; repeat++) {
        double again = time_baseline(schedule, &baseline, &due);
        seconds = CR_MIN(seconds, again);
    }
    bool met = load->only_reductions || (seconds < most_seconds && mib < MOST_MIB);
    printf("%-44s %11s %6.2f s %6.0f MiB %11s%s\n", load->name, cr_text_bytes(due).text, seconds, mib,
           cr_text_bytes(baseline.size).text, met ? "" : "  MISSED");
    cr_bytes_free(&baseline);
    cr_schedule_free(schedule);
    return met;
}

/* In a process of its own, so that the peak of memory is its own too. */
static bool measure_apart(const workload *load)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0)
        exit(!measure_baseline(load));
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(void)
{
    static const workload loads[] = {
        {"groups of 1024, 128 and 8; small ops", 3, false, 1},
        {"groups of 1024, 128 and 8; large ops", 3, false, 1 << 26},
        {"1000 reductions on 1000 sizes (no target)", SHAPES, true, 1 << 26},
    };
    static const cr_dtype types[] = {CR_FLOAT8_E4M3, CR_BFLOAT16, CR_FLOAT32, CR_FLOAT64};
    bool met = true;
    printf("Baseline for %d ranks and %d shapes of all types and operators, best of %d (target: under %g s "
           "and %d MiB)\n",
           WORLD_SIZE, SHAPES, BASELINE_REPEATS, most_seconds, MOST_MIB);
    printf("%-44s %11s %8s %10s %11s\n", "", "verifies", "time", "peak", "broadcast");
    for (size_t i = 0; i < CR_COUNT_OF(loads); i++)
        met &= measure_apart(&loads[i]);

    printf("\nTime for %s against memcpy, best of %d (target: at most %gx)\n",
           cr_text_bytes(BUFFER_BYTES).text, REPEATS, most_ratio);
    printf("%-14s %12s %10s %10s %10s %10s\n", "", "memcpy", "poison", "fill", "check", "tolerance");
    uint8_t *buffer = allocate(BUFFER_BYTES), *source = allocate(BUFFER_BYTES);
    memset(source, 1, BUFFER_BYTES);
    for (size_t i = 0; i < CR_COUNT_OF(types); i++)
        met &= measure_spans(types[i], buffer, source);
    free(buffer);
    free(source);
    return !met;
}
