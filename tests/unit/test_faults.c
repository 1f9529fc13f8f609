/* Every fault against every kind, type and operator: caught where it applies, and explained. */
#include "mock_job.h"
#include "unit.h"

#include <stdio.h>
#include <string.h>

enum {
    WORLD_SIZE = 4,
    VICTIM = 3,
    ELEMS = 600
};

#define KIND(name) (1U << CR_##name)
#define REDUCTIONS (KIND(ALL_REDUCE) | KIND(REDUCE) | KIND(REDUCE_SCATTER))
#define GATHERS (KIND(ALL_GATHER) | KIND(GATHER) | KIND(ALL_TO_ALL))
#define SCATTERS (KIND(SCATTER) | KIND(REDUCE_SCATTER))
#define OUTPUTS (REDUCTIONS | GATHERS | SCATTERS | KIND(BROADCAST) | KIND(RECV))

/* What a fault on rank 3, which is every op's root, must be called in ops of these kinds. */
static const struct {
    const char *fault;
    unsigned kinds;
    const char *words;
} matrix[] = {
    {"flip", OUTPUTS, "one bit differs (bit "},
    {"drop", REDUCTIONS, "lacks rank 3"},
    {"double", REDUCTIONS, "rank 3 twice"},
    {"swap", GATHERS, "hold rank 1's shard; expected rank 0's"},
    {"swap", KIND(SCATTER), "the shard meant for rank 1"},
    {"swap", KIND(REDUCE_SCATTER), ""},
    {"offset", GATHERS | KIND(SCATTER), "belongs 1 element later"},
    {"offset", KIND(REDUCE_SCATTER), ""},
    {"root", KIND(BROADCAST), "hold rank 0's buffer; the root is rank 3"},
    {"root", KIND(SCATTER), "hold rank 0's shard; expected rank 3's"},
    {"root", KIND(GATHER), "never written"},
    {"root", KIND(REDUCE), "own input: never reduced"},
    {"peer", KIND(RECV), "wrong group or peer"},
    {"peer", KIND(ALL_TO_ALL) | SCATTERS, "the shard meant for rank 0"},
    {"group", OUTPUTS, "wrong group or peer"},
    {"stale-op", OUTPUTS, "the data of op "},
    {"stale-pass", OUTPUTS, "the result of the previous pass"},
    {"tail", KIND(ALL_REDUCE) | KIND(REDUCE), "own input: never reduced"},
    {"tail", GATHERS | SCATTERS | KIND(RECV), "never written"},
    {"overrun", OUTPUTS, "past the end of the output"},
    {"overrun", KIND(SEND), "past the end of the input"},
    {"input", GATHERS | SCATTERS | KIND(SEND), "the input was changed: one bit differs"},
};

/* NULL where the fault does not apply. */
static const char *words_for(const char *fault, const cr_shape *shape, cr_kind kind)
{
    if (strcmp(fault, "double") == 0 && cr_kinds[kind].reduces) {
        if (shape->redop == CR_BIT_XOR) /* twice is the same as never */
            return "lacks rank 3";
        if (shape->dtype == CR_BOOL ||
            (shape->redop != CR_SUM && shape->redop != CR_PRODUCT && shape->redop != CR_AVERAGE))
            return NULL;
    }
    for (size_t i = 0; i < CR_COUNT_OF(matrix); i++)
        if (strcmp(fault, matrix[i].fault) == 0 && (matrix[i].kinds & 1U << kind))
            return matrix[i].words;
    return NULL;
}

/* Returns how many of the victim's calls went against the matrix. */
static int hold_against_matrix(const mock_job *job, const char *fault)
{
    int misses = 0;
    const cr_program *program = &job->schedule->programs[VICTIM];
    for (uint32_t index = 0; index < program->call_count; index++) {
        const cr_call *call = &program->calls[index];
        const cr_shape *shape = &job->schedule->shapes[call->shape];
        const char *words = words_for(fault, shape, (cr_kind)call->kind), *said = NULL;
        if (index == 0 && strcmp(fault, "stale-op") == 0)
            words = NULL;
        for (uint32_t rank = 0; rank < WORLD_SIZE; rank++) {
            const cr_failure *failure = mock_job_failure(job, rank, call->op);
            if (failure && !(said && words && strstr(said, words)))
                said = failure->diagnosis;
        }
        if (words ? said && strstr(said, words) : !said)
            continue;
        print_error("%s in %s (%s of %s%s): wanted '%s', got '%s'\n", fault, cr_kinds[call->kind].name,
                    cr_redop_names[shape->redop], cr_dtypes[shape->dtype].name,
                    shape->counts ? ", uneven" : "", words ? words : "a pass", said ? said : "a pass");
        misses++;
    }
    return misses;
}

static void the_matrix_is_caught_and_explained(void **state)
{
    (void)state;
    int misses = 0;
    for (cr_dtype dtype = 0; dtype < CR_DTYPE_COUNT; dtype++) {
        mock_job job = mock_job_new(WORLD_SIZE, dtype);
        mock_job_add_kinds(&job, 0, dtype, dtype == CR_BOOL ? 3 * ELEMS : ELEMS);
        for (size_t i = 0; i < CR_COUNT_OF(matrix); i++) {
            if (i > 0 && strcmp(matrix[i].fault, matrix[i - 1].fault) == 0)
                continue;
            char spec[64];
            snprintf(spec, sizeof spec, "%s:op=all,rank=%d", matrix[i].fault, VICTIM);
            mock_job_run(&job, i, spec);
            misses += hold_against_matrix(&job, matrix[i].fault);
        }
        /* Off the root, the buffer of a reduce is an input that must stay. */
        size_t reduces = 0;
        for (cr_redop redop = 0; redop < CR_REDOP_COUNT; redop++)
            reduces += cr_redop_applies(redop, dtype);
        mock_job_run(&job, 0, "input:kind=reduce,rank=0");
        assert_int_equal(job.failure_count, reduces);
        mock_job_free(&job);
    }
    assert_int_equal(misses, 0);
}

static void every_bit_of_a_sum_and_of_a_move_is_checked(void **state)
{
    (void)state;
    for (cr_dtype dtype = 0; dtype < CR_DTYPE_COUNT; dtype++) {
        mock_job job = mock_job_new(3, 1);
        mock_job_add(&job, (cr_shape){CR_ALL_REDUCE, dtype, .elems = 1});
        mock_job_add(&job, (cr_shape){CR_ALL_GATHER, dtype, .elems = 5});
        for (int bit = 0; bit < 8 * cr_dtypes[dtype].bytes; bit++) {
            char spec[64], words[64];
            snprintf(spec, sizeof spec, "flip:op=all,rank=1,bit=%d", bit);
            snprintf(words, sizeof words, "one bit differs (bit %d)", bit);
            mock_job_run(&job, (uint64_t)bit, spec);
            assert_int_equal(job.failure_count, 2);
            assert_string_equal(job.failures[0].diagnosis, words);
            assert_string_equal(job.failures[1].diagnosis, words);
            assert_int_equal(job.failures[1].element, 7);
        }
        mock_job_free(&job);
    }
}

static void a_diagnosis_names_global_ranks_and_the_place(void **state)
{
    (void)state;
    mock_job job = mock_job_new(6, 1);
    uint32_t group = mock_job_group(&job, (const uint32_t[]){5, 2, 0, 3}, 4);
    mock_job_add(&job, (cr_shape){.kind = CR_BARRIER});
    mock_job_add(&job, (cr_shape){CR_ALL_GATHER, CR_BFLOAT16, .group = group, .elems = 8192});
    mock_job_add(&job, (cr_shape){CR_ALL_REDUCE, CR_FLOAT32, .group = group, .elems = 1});
    mock_job_run(&job, 9, "swap:rank=3");
    require(job.failure_count == 1 && job.failures->rank == 3 && job.failures->index == 1 &&
            job.failures->pass == 9);
    assert_string_equal(job.failures->group, "part");
    assert_string_equal(job.failures->diagnosis, "elements 0-8191 hold rank 2's shard; expected rank 5's");
    mock_job_run(&job, 0, "drop:rank=5");
    assert_int_equal(job.failure_count, 4);
    assert_string_equal(job.failures->diagnosis, "the sum lacks rank 5");
    mock_job_run(&job, 0, "overrun:rank=2");
    require(job.failure_count == 1 && job.failures->region == CR_IN_GUARD &&
            job.failures->element == 4 * 8192);
    mock_job_free(&job);
}

static void a_lost_member_of_a_wide_group_is_named(void **state)
{
    (void)state;
    mock_job job = mock_job_new(70, 1);
    mock_job_add(&job, (cr_shape){CR_REDUCE, CR_FLOAT8_E4M3, CR_SUM, .elems = 500});
    mock_job_add(&job, (cr_shape){CR_REDUCE, CR_BFLOAT16, CR_MAXIMUM, .elems = 500});
    mock_job_add(&job, (cr_shape){CR_REDUCE, CR_FLOAT16, CR_AVERAGE, .elems = 500});
    mock_job_run(&job, 0, "drop:op=all,rank=41");
    assert_int_equal(job.failure_count, 3);
    for (size_t i = 0; i < job.failure_count; i++)
        assert_int_equal(job.failures[i].suspect, 41);
    mock_job_free(&job);
}

static void scramble_all(uint32_t rank, uint32_t index, uint8_t *output, uint64_t bytes)
{
    for (uint64_t i = 0; i < bytes; i++)
        output[i] ^= (uint8_t)(1 + (i * i + rank + index) % 251);
}

static void zero_the_middle(uint32_t rank, uint32_t index, uint8_t *output, uint64_t bytes)
{
    (void)rank, (void)index;
    memset(output + bytes / 4, 0, bytes / 2);
}

static void write_before(uint32_t rank, uint32_t index, uint8_t *output, uint64_t bytes)
{
    (void)rank, (void)index, (void)bytes;
    output[-9] = 0;
}

static void faults_that_no_option_plants_are_described(void **state)
{
    (void)state;
    mock_job job = mock_job_new(2, 1);
    mock_job_add(&job, (cr_shape){CR_BROADCAST, CR_INT64, .root = 1, .elems = 100000});
    job.spoil = scramble_all;
    mock_job_run(&job, 0, NULL);
    const char *said = job.failures->diagnosis;
    require(strstr(said, "100000 of 100000 elements differ: [0] is ") && strstr(said, "; [2] is "));
    require(!strstr(said, "[3]") && strstr(said, "the first came from rank 1"));
    job.spoil = zero_the_middle;
    mock_job_run(&job, 0, NULL);
    assert_string_equal(job.failures->diagnosis, "elements 25000-74999 hold zeros");
    job.spoil = write_before;
    mock_job_run(&job, 0, NULL);
    assert_string_equal(job.failures->diagnosis,
                        "a write before the start of the output: 1 guard byte changed, up to 9 away");
    require(job.failures->element == -2);
    mock_job_free(&job);
}

static uint32_t suspect_of(mock_job *job, const char *fault)
{
    mock_job_run(job, 0, fault);
    require(job->failure_count > 0);
    return cr_failures_suspect(job->schedule, job->failures, job->failure_count);
}

static void a_rank_is_named_only_if_it_alone_explains_all(void **state)
{
    (void)state;
    mock_job job = mock_job_new(4, 1);
    mock_job_add_kinds(&job, 0, CR_INT32, 50);
    assert_int_equal(suspect_of(&job, "flip:op=all,rank=1"), 1);
    assert_int_equal(suspect_of(&job, "flip:rank=1"), 1);
    assert_int_equal(suspect_of(&job, "swap:rank=2"), 2);
    assert_int_equal(suspect_of(&job, "drop:rank=2"), 2);
    assert_int_equal(suspect_of(&job, "drop:kind=reduce,rank=1"), 1); /* seen on the root alone */
    assert_int_equal(suspect_of(&job, "input:rank=0"), 0);
    assert_int_equal(suspect_of(&job, "flip:kind=reduce_scatter,rank=1"), 1);
    assert_int_equal(suspect_of(&job, "swap:kind=scatter"), 3); /* the sender of both wrong shards */
    assert_int_equal(suspect_of(&job, "flip:kind=recv,rank=0"), CR_NONE); /* either end */
    assert_int_equal(suspect_of(&job, "flip:kind=reduce"), CR_NONE);
    assert_int_equal(suspect_of(&job, "flip:rank=all"), CR_NONE);
    mock_job_free(&job);
}

static void spoil_ranks_2_and_3(uint32_t rank, uint32_t index, uint8_t *output, uint64_t bytes)
{
    if (rank == 2 || rank == 3)
        scramble_all(rank, index, output, bytes);
}

static void failures_on_several_ranks_can_point_at_one_host(void **state)
{
    (void)state;
    mock_job job = mock_job_new(6, 1);
    mock_job_add_kinds(&job, 0, CR_FLOAT32, 20);
    job.spoil = spoil_ranks_2_and_3;
    assert_int_equal(suspect_of(&job, NULL), CR_NONE);
    const uint32_t together[] = {0, 0, 1, 1, 2, 2}, apart[] = {0, 0, 0, 1, 1, 1};
    assert_int_equal(cr_failures_place(job.schedule, job.failures, job.failure_count, together), 1);
    assert_int_equal(cr_failures_place(job.schedule, job.failures, job.failure_count, apart), CR_NONE);
    mock_job_free(&job);
}

static mock_job small_job(void)
{
    cr_error error;
    mock_job job = mock_job_new(3, 1);
    mock_job_add(&job, (cr_shape){CR_SEND, CR_INT8, .root = 1, .peer = 2, .elems = 4});
    mock_job_add(&job, (cr_shape){.kind = CR_BARRIER});
    mock_job_add(&job, (cr_shape){CR_ALL_REDUCE, CR_FLOAT32, CR_MAXIMUM, .elems = 2});
    mock_job_add(&job, (cr_shape){CR_ALL_GATHER, CR_FLOAT32, .counts = (const uint64_t[]){1, 9, 3}});
    require_ok(cr_schedule_seal(job.schedule, &error));
    return job;
}

static void defaults_are_settled_in_a_form_that_reads_back(void **state)
{
    (void)state;
    static const struct {
        const char *given, *settled;
        uint32_t op;
    } cases[] = {
        {"flip", "flip:op=0,rank=2", 0},
        {"flip:rank=0", "flip:op=1,rank=0", 2},
        {"flip:bit=8,pass=7", "flip:op=2,rank=2,pass=7,bit=8", 2},
        {"swap:pass=all", "swap:op=3,rank=2", 3},
        {"hang:op=1", "hang:op=1,rank=2", 1},
        {"delay:op=1", "delay:op=1,rank=all,ms=5", 2},
        {"delay:op=3", "delay:op=3,rank=all,ms=5", 3},
        {"late:op=all,rank=1,ms=0.007", "late:op=all,rank=1,ms=0.007", CR_NONE},
        {"delay:bytes=36,dtype=float32,kind=all_gather",
         "delay:op=all,rank=all,kind=all_gather,dtype=float32,bytes=36,ms=5", CR_NONE},
    };
    cr_error error;
    mock_job job = small_job();
    for (size_t i = 0; i < CR_COUNT_OF(cases); i++) {
        cr_fault fault, again;
        char text[256];
        require_ok(cr_inject_resolve(cases[i].given, job.schedule, true, &fault, text, sizeof text, &error));
        assert_string_equal(text, cases[i].settled);
        assert_int_equal(fault.op, cases[i].op);
        require_ok(cr_inject_resolve(text, job.schedule, true, &again, text, sizeof text, &error));
        assert_memory_equal(&fault, &again, sizeof fault);
    }
    mock_job_free(&job);
}

static void a_fault_that_cannot_apply_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"flop", "give one of flip, drop,"},
        {":op=1", "no fault is named ''"},
        {"flip:", "has no key ''"},
        {"flip:ms=1", "flip has no key 'ms'"},
        {"drop:bit=1", "drop has no key 'bit'"},
        {"flip:op", "give op once"},
        {"flip:op=1,op=2", "give op once"},
        {"flip:op=", "op takes a number"},
        {"flip:op=-1", "op takes a number"},
        {"flip:rank=4294967295", "rank takes a number"},
        {"flip:pass=18446744073709551616", "pass takes a number"},
        {"flip:bit=64", "bit takes a number up to 63"},
        {"flip:bytes=all", "bytes takes a number"},
        {"flip:kind=allreduce", "kind takes a name"},
        {"flip:dtype=half", "dtype takes a name"},
        {"delay:ms=nan", "ms takes a number"},
        {"delay:ms=0", "ms takes a number"},
        {"delay:ms=", "ms takes a number"},
        {"flip:rank=3", "there is no rank 3"},
        {"flip:op=4", "there is no op 4"},
        {"flip:op=3,rank=0", "that rank has 3"},
        {"flip:op=0,rank=0", "flip needs an output"},
        {"flip:bit=32", "has that bit"},
        {"drop", "large enough to show every member"},
        {"root", "applies to no op"},
        {"delay:bytes=12", "applies to no op"},
    };
    cr_error error;
    cr_fault fault;
    char text[256];
    mock_job job = small_job();
    for (size_t i = 0; i < CR_COUNT_OF(cases); i++)
        require_refused(cr_inject_resolve(cases[i][0], job.schedule, true, &fault, text, sizeof text, &error),
                        CR_BAD_INPUT, cases[i][1]);
    require_refused(cr_inject_resolve("flip", job.schedule, false, &fault, text, sizeof text, &error),
                    CR_BAD_INPUT, "--verify off");
    require_ok(cr_inject_resolve("delay", job.schedule, false, &fault, text, sizeof text, &error));
    mock_job_free(&job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_matrix_is_caught_and_explained),
        cmocka_unit_test(every_bit_of_a_sum_and_of_a_move_is_checked),
        cmocka_unit_test(a_diagnosis_names_global_ranks_and_the_place),
        cmocka_unit_test(a_lost_member_of_a_wide_group_is_named),
        cmocka_unit_test(faults_that_no_option_plants_are_described),
        cmocka_unit_test(a_rank_is_named_only_if_it_alone_explains_all),
        cmocka_unit_test(failures_on_several_ranks_can_point_at_one_host),
        cmocka_unit_test(defaults_are_settled_in_a_form_that_reads_back),
        cmocka_unit_test(a_fault_that_cannot_apply_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
