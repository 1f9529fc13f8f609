/* The size of a large schedule file, and the time to load one rank of it and all of it, beside the time to
 * decompress the same parts. Exits 1 if one rank takes longer than its target. */
#include "parser/synth/synth.h"
#include "schema/clock.h"
#include "schema/schedule_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    WORLD_SIZE = 1024,
    LAYERS = 2000, /* of five ops each */
    REPEATS = 5,
    TARGET_MS = 20,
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

static double measure(const char *what, const char *path, uint32_t rank)
{
    double floor_ms = best_ms(decompress, path, rank), ms = best_ms(load, path, rank);
    printf("%-10s %8.2f ms, %.1f times the %.2f ms of decompressing\n", what, ms, ms / floor_ms, floor_ms);
    return ms;
}

int main(void)
{
    char path[] = "/tmp/collreplay-bench-XXXXXX";
    int descriptor = mkstemp(path);
    cr_synth_options options = cr_synth_defaults(CR_SYNTH_TENSOR_PARALLEL);
    options.ranks = WORLD_SIZE;
    options.layers = LAYERS;
    cr_schedule *schedule;
    struct stat facts = {0};
    must(descriptor >= 0 ? CR_OK : cr_fail(&error, CR_ENVIRONMENT, "cannot create %s", path));
    close(descriptor);
    must(cr_synth(&options, &schedule, &error));
    must(cr_schedule_save(schedule, path, &error));
    stat(path, &facts);
    printf("%d ranks with %u calls each: %s\n", WORLD_SIZE, schedule->programs[0].call_count,
           cr_text_bytes((uint64_t)facts.st_size).text);
    cr_schedule_free(schedule);
    double one_ms = measure("one rank", path, WORLD_SIZE - 1);
    measure("all ranks", path, CR_NONE);
    unlink(path);
    return one_ms > TARGET_MS;
}
