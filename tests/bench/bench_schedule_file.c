/* bench_schedule_file FILE: prints the milliseconds that it takes to load one rank of a schedule file, to
 * decompress the same parts, and then both for all ranks. */
#include "schema/clock.h"
#include "schema/schedule_file.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    REPEATS = 5
};

static cr_error error;

static void must(cr_status status)
{
    if (status != CR_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(2);
    }
}

static void decompress(const char *path, uint32_t rank)
{
    cr_container file;
    cr_bytes plain = {0};
    must(cr_container_open_file(&file, &cr_schedule_file_type, path, &error));
    for (uint32_t part = 0; part < file.part_count; part++)
        if (part == 0 || rank == CR_NONE || part == rank + 1)
            must(cr_container_read(&file, part, &plain, &error));
    cr_bytes_free(&plain);
    cr_container_close(&file);
}

static void load(const char *path, uint32_t rank)
{
    cr_schedule *schedule;
    must(cr_schedule_load_rank(path, rank, &schedule, &error));
    cr_schedule_free(schedule);
}

static double best_ms(void (*task)(const char *, uint32_t), const char *path, uint32_t rank)
{
    uint64_t best_ns = UINT64_MAX;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        uint64_t start_ns = cr_now_ns();
        task(path, rank);
        uint64_t spent_ns = cr_now_ns() - start_ns;
        best_ns = CR_MIN(best_ns, spent_ns);
    }
    return (double)best_ns / 1e6;
}

int main(int argc, char **argv)
{
    must(argc == 2 ? CR_OK : cr_fail(&error, CR_BAD_INPUT, "name one schedule file"));
    const uint32_t ranks[] = {0, CR_NONE};
    for (size_t i = 0; i < CR_COUNT_OF(ranks); i++)
        printf("%f %f\n", best_ms(load, argv[1], ranks[i]), best_ms(decompress, argv[1], ranks[i]));
    return 0;
}
