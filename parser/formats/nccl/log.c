/* NCCL's debug log, of one process or of many. */
#include "parser/formats/key_index.h"
#include "parser/formats/nccl/calls.h"
#include "parser/formats/nccl/endpoints.h"
#include "parser/formats/nccl/log_line.h"
#include "parser/input/lines.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define ABSENT UINT64_MAX
#define SEVERAL (CR_NONE - 1)

/* A record that matters. Whose it is can be settled only once the whole file has shown the hosts' names. */
typedef struct {
    uint64_t line, pointer;
    uint64_t count; /* an op's; otherwise the index of a membership */
    uint64_t stream;
    uint32_t owner; /* the process, and later an op's endpoint */
    uint32_t size, root, device;
    uint32_t batch; /* the ncclGroupStart that it stands in, from 1; or 0 */
    uint8_t record, kind, dtype, redop;
} event;

typedef struct {
    uint64_t member, cuda_device, id, parent, split_count, color;
} membership;

typedef struct {
    cr_process name;
    uint32_t same_as;
    uint32_t depth, batch;
    uint32_t device; /* CR_NONE until an init line gives one */
    bool several_devices;
} process;

typedef struct {
    cr_endpoints endpoints;
    event *events;
    size_t event_count, event_capacity;
    uint64_t torn_count, op_count;
    bool marks_groups;
} log_file;

typedef struct {
    uint32_t process;
    bool knows_device, ended;
} progress;

typedef struct {
    cr_source *source;
    log_file *log;
    process *processes;
    membership *memberships;
    progress *lives; /* by endpoint */
    size_t process_count, process_capacity, membership_count, membership_capacity, life_capacity;
    cr_key_index process_index, endpoint_index;
    cr_bytes plain_line;
    uint32_t batch_count;
    cr_error *error;
} reader;

static bool sniff(cr_view head)
{
    return cr_view_holds(head, "NCCL INFO");
}

static cr_status find_process(reader *r, const cr_log_record *record, uint32_t *number)
{
    cr_process name = cr_process_named((const char *)record->host.data, record->host.size, record->pid);
    uint32_t *slot = cr_key_index_slot(&r->process_index, &name, sizeof name);
    if (!slot || !CR_RESERVE(r->processes, r->process_capacity, r->process_count + 1))
        return cr_out_of_memory(r->error);
    if (*slot == CR_NONE && r->process_count == CR_MAX_RANKS)
        return cr_fail(r->error, CR_BAD_INPUT, "more processes than the limit of %" PRIu32, CR_MAX_RANKS);
    if (*slot == CR_NONE) {
        *slot = (uint32_t)r->process_count++;
        r->processes[*slot] = (process){.name = name, .same_as = *slot, .device = CR_NONE};
    }
    *number = *slot;
    return CR_OK;
}

/* False for a call that we cannot replay, which `what` then names. */
static bool describe_op(const cr_log_record *record, event *op, char what[128])
{
    static const cr_dtype dtypes[] = {CR_INT8,    CR_UINT8,    CR_INT32,       CR_UINT32,
                                      CR_INT64,   CR_UINT64,   CR_FLOAT16,     CR_FLOAT32,
                                      CR_FLOAT64, CR_BFLOAT16, CR_FLOAT8_E4M3, CR_FLOAT8_E5M2};
    static const cr_redop redops[] = {CR_SUM, CR_PRODUCT, CR_MAXIMUM, CR_MINIMUM, CR_AVERAGE};
    cr_kind kind;
    if (!cr_nccl_kind((const char *)record->name.data, record->name.size, &kind) ||
        record->datatype >= CR_COUNT_OF(dtypes)) {
        snprintf(what, 128, "%.*s of datatype %" PRIu64, (int)CR_MIN(record->name.size, 64),
                 record->name.data, record->datatype);
        return false;
    }
    op->kind = (uint8_t)kind;
    op->dtype = (uint8_t)dtypes[record->datatype];
    op->redop = (uint8_t)(record->redop < CR_COUNT_OF(redops) ? redops[record->redop] : CR_UNKNOWN_REDOP);
    op->count = CR_MIN(record->count, CR_MAX_BUFFER_BYTES + 1);
    op->root = (uint32_t)CR_MIN(record->root, CR_MAX_RANKS);
    op->stream = record->stream;
    return true;
}

static cr_status add_event(reader *r, const cr_log_record *record, uint64_t line)
{
    log_file *log = r->log;
    bool of_group = record->kind == CR_LOG_GROUP_START || record->kind == CR_LOG_GROUP_END;
    event next = {.line = line,
                  .pointer = record->pointer,
                  .owner = CR_NONE,
                  .size = (uint32_t)record->size,
                  .device = (uint32_t)record->device,
                  .record = (uint8_t)record->kind};
    char what[128];
    if (!of_group && record->size > CR_MAX_RANKS)
        return cr_fail(r->error, CR_BAD_INPUT, "more ranks than the limit of %" PRIu32, CR_MAX_RANKS);
    if (record->kind == CR_LOG_OP && !describe_op(record, &next, what)) {
        log->torn_count += record->host.size == 0;
        return record->host.size ? cr_source_unsupported(r->source, &log->endpoints.left_out, what, r->error)
                                 : CR_OK;
    }
    if (log->event_count == CR_MAX_CALLS_PER_RANK)
        return cr_fail(r->error, CR_BAD_INPUT,
                       "more records than the limit of %" PRIu32
                       " in one log; give each process its own with NCCL_DEBUG_FILE",
                       CR_MAX_CALLS_PER_RANK);
    if (record->host.size)
        CR_TRY(find_process(r, record, &next.owner));
    if (!of_group && record->kind != CR_LOG_OP) {
        if (r->membership_count == CR_MAX_GROUPS)
            return cr_fail(r->error, CR_BAD_INPUT, "more init lines than the limit of %" PRIu32,
                           CR_MAX_GROUPS);
        if (!CR_RESERVE(r->memberships, r->membership_capacity, r->membership_count + 1))
            return cr_out_of_memory(r->error);
        next.count = r->membership_count++;
        r->memberships[next.count] = (membership){record->member, record->cuda_device, record->id,
                                                  record->parent, record->split_count, record->color};
    }
    if (!CR_RESERVE(log->events, log->event_capacity, log->event_count + 1))
        return cr_out_of_memory(r->error);
    log->events[log->event_count++] = next;
    log->marks_groups |= of_group;
    return CR_OK;
}

/* Removes a terminal's colour codes: ESC, '[', numbers and a letter. */
static cr_status remove_colours(reader *r, cr_view *line)
{
    cr_bytes *plain = &r->plain_line;
    if (!CR_RESERVE(plain->data, plain->capacity, line->size))
        return cr_out_of_memory(r->error);
    plain->size = 0;
    for (size_t at = 0; at < line->size; at++) {
        if (line->data[at] != 0x1b || at + 1 == line->size || line->data[at + 1] != '[') {
            plain->data[plain->size++] = line->data[at];
            continue;
        }
        for (at += 2; at < line->size && line->data[at] < '@';)
            at++;
    }
    *line = (cr_view){plain->data, plain->size};
    return CR_OK;
}

static cr_status read_lines(reader *r)
{
    for (cr_lines lines = {.stream = r->source->stream};;) {
        CR_TRY(cr_lines_next(&lines, r->error));
        if (!lines.text)
            return CR_OK;
        cr_view line = {(const uint8_t *)lines.text, lines.size};
        if (memchr(line.data, 0x1b, line.size))
            CR_TRY(remove_colours(r, &line));
        for (cr_log_record record; cr_log_next_record(&line, &record);) {
            r->log->torn_count += record.kind == CR_LOG_TORN_OP;
            if (record.kind == CR_LOG_TORN_OP || record.kind == CR_LOG_OTHER)
                continue;
            cr_status status = add_event(r, &record, lines.number);
            if (status != CR_OK) {
                cr_error_prefix(r->error, "line %" PRIu64, lines.number);
                return status;
            }
        }
    }
}

/* Other output gets glued to the front of a host's name. The true name is the shortest ending of it that
 * also occurs with the same process id. */
static void merge_processes(reader *r)
{
    for (process *p = r->processes; p < r->processes + r->process_count; p++)
        for (size_t size = strlen(p->name.host), start = 1; start < size; start++) {
            cr_process shorter = cr_process_named(p->name.host + start, size - start, p->name.pid);
            uint32_t known = cr_key_index_find(&r->process_index, &shorter, sizeof shorter);
            p->same_as = known == CR_NONE ? p->same_as : known;
        }
}

/* A split has no id of its own, or one that its siblings share. */
static bool find_id(const reader *r, const event *e, uint64_t *id)
{
    const membership *facts = &r->memberships[e->count];
    *id = facts->id;
    if (facts->parent == ABSENT || facts->color == ABSENT)
        return facts->parent == ABSENT && facts->id != ABSENT;
    uint32_t parent = cr_key_index_find(&r->endpoint_index, CR_KEY(e->owner, facts->parent));
    if (parent == CR_NONE || !r->log->endpoints.items[parent].has_id)
        return false;
    *id = XXH3_64bits(CR_KEY(r->log->endpoints.items[parent].id, facts->split_count, facts->color)) >> 16;
    return true;
}

/* NCCL uses a freed communicator's address again. */
static bool starts_anew(const reader *r, uint32_t number, const event *e)
{
    const cr_endpoint *known = &r->log->endpoints.items[number];
    uint64_t id;
    if (known->size != e->size || (r->lives[number].ended && e->record != CR_LOG_END))
        return true;
    if (e->record == CR_LOG_OP)
        return false;
    return (e->record == CR_LOG_INIT_START && (known->has_id || known->has_ops)) ||
           (known->member != CR_NONE && known->member != r->memberships[e->count].member) ||
           (known->has_id && find_id(r, e, &id) && id != known->id);
}

static cr_status find_endpoint(reader *r, const event *e, uint32_t *number)
{
    cr_endpoints *endpoints = &r->log->endpoints;
    uint32_t *slot = cr_key_index_slot(&r->endpoint_index, CR_KEY(e->owner, e->pointer));
    if (!slot || !CR_RESERVE(r->lives, r->life_capacity, endpoints->count + 1))
        return cr_out_of_memory(r->error);
    uint32_t *holder = cr_key_index_slot(&r->endpoint_index, CR_KEY(e->pointer));
    if (!holder)
        return cr_out_of_memory(r->error);
    if (*slot == CR_NONE || starts_anew(r, *slot, e)) {
        *holder = *holder == CR_NONE || *holder == e->owner ? e->owner : SEVERAL;
        *slot = (uint32_t)endpoints->count;
        r->lives[*slot] = (progress){.process = e->owner};
        cr_endpoint fresh = {
            .process = r->processes[e->owner].name, .device = e->device, .member = CR_NONE, .size = e->size};
        CR_TRY(cr_endpoints_add(endpoints, &fresh, r->error));
    }
    *number = *slot;
    return CR_OK;
}

static void learn_membership(reader *r, const event *e, uint32_t number)
{
    const membership *facts = &r->memberships[e->count];
    cr_endpoint *endpoint = &r->log->endpoints.items[number];
    process *owner = &r->processes[e->owner];
    endpoint->member = (uint32_t)facts->member;
    endpoint->has_id = endpoint->has_id || find_id(r, e, &endpoint->id);
    r->lives[number].ended = e->record == CR_LOG_END;
    if (facts->cuda_device >= CR_NONE)
        return;
    r->lives[number].knows_device = true;
    owner->several_devices |= owner->device != CR_NONE && owner->device != facts->cuda_device;
    endpoint->device = owner->device = (uint32_t)facts->cuda_device;
}

/* A torn line may put an op behind no prefix, or behind another process's. Its communicator's address then
 * tells whose it is, if only one process has that. */
static uint32_t find_owner(const reader *r, const event *e)
{
    uint32_t named = e->owner == CR_NONE ? CR_NONE : r->processes[e->owner].same_as;
    if (e->record != CR_LOG_OP ||
        (named != CR_NONE && (r->log->torn_count == 0 || r->processes[named].device == CR_NONE)))
        return named;
    uint32_t holder = cr_key_index_find(&r->endpoint_index, CR_KEY(e->pointer));
    return holder < SEVERAL ? holder : named;
}

static cr_status follow_event(reader *r, event *e)
{
    e->owner = find_owner(r, e);
    if (e->owner == CR_NONE) {
        e->record = CR_LOG_TORN_OP;
        r->log->torn_count++;
        return CR_OK;
    }
    process *owner = &r->processes[e->owner];
    uint32_t number;
    if (e->record == CR_LOG_GROUP_START && owner->depth++ == 0)
        owner->batch = ++r->batch_count;
    if (e->record == CR_LOG_GROUP_END && owner->depth && --owner->depth == 0)
        owner->batch = 0;
    if (e->record == CR_LOG_GROUP_START || e->record == CR_LOG_GROUP_END)
        return CR_OK;
    CR_TRY(find_endpoint(r, e, &number));
    if (e->record != CR_LOG_OP) {
        learn_membership(r, e, number);
        return CR_OK;
    }
    r->log->endpoints.items[number].has_ops = true;
    r->log->op_count++;
    e->owner = number;
    e->batch = owner->batch;
    return CR_OK;
}

/* The device in a line's prefix is the thread's, which need not be the communicator's. */
static cr_status find_endpoints(reader *r)
{
    if (!r->processes) {
        r->log->torn_count += r->log->event_count;
        r->log->event_count = 0;
        return CR_OK;
    }
    merge_processes(r);
    for (size_t i = 0; i < r->log->event_count; i++)
        CR_TRY(follow_event(r, &r->log->events[i]));
    for (size_t i = 0; r->lives && i < r->log->endpoints.count; i++) {
        const process *owner = &r->processes[r->lives[i].process];
        if (!r->lives[i].knows_device && owner->device != CR_NONE && !owner->several_devices)
            r->log->endpoints.items[i].device = owner->device;
    }
    return CR_OK;
}

static cr_status read_file(cr_source *source, cr_error *error)
{
    reader r = {.source = source, .log = calloc(1, sizeof *r.log), .error = error};
    source->state = r.log;
    cr_status status = r.log ? read_lines(&r) : cr_out_of_memory(error);
    if (status == CR_OK)
        status = find_endpoints(&r);
    if (status == CR_OK)
        status = cr_endpoints_count_torn(&r.log->endpoints, r.log->torn_count, error);
    free(r.processes);
    free(r.memberships);
    free(r.lives);
    cr_key_index_free(&r.process_index);
    cr_key_index_free(&r.endpoint_index);
    cr_bytes_free(&r.plain_line);
    return status;
}

/* `open_batch` is that of the rank's previous op, if that was a transfer. */
static cr_status add_op(const log_file *log, const event *e, uint32_t *open_batch, cr_error *error)
{
    const cr_endpoint *endpoint = &log->endpoints.items[e->owner];
    cr_rank_trace *trace = endpoint->trace;
    cr_trace_op op = cr_nccl_op(e->kind, e->count, e->root, endpoint->member, endpoint->size);
    op.dtype = e->dtype;
    op.redop = e->redop;
    op.group = endpoint->group;
    op.place = e->line;
    if (e->stream != ABSENT)
        CR_TRY(cr_rank_trace_stream(trace, e->stream, &op.stream, error));
    /* Torn lines take the marks of groups with them, and then no mark can be trusted. */
    trace->records_batches = log->marks_groups && log->torn_count == 0;
    uint32_t batch = trace->records_batches && cr_kind_is_p2p(op.kind) ? e->batch : 0;
    if (batch && batch == *open_batch) {
        cr_trace_op previous = cr_rank_trace_op(trace, trace->op_count - 1);
        previous.flags |= CR_OP_BATCHED_WITH_NEXT;
        CR_TRY(cr_rank_trace_set(trace, trace->op_count - 1, &previous, error));
    }
    *open_batch = batch;
    return cr_rank_trace_add(trace, &op, error);
}

static cr_status add_ops(cr_source *source, cr_error *error)
{
    log_file *log = source->state;
    uint32_t *open_batches = cr_calloc(source->trace_count, sizeof *open_batches);
    cr_status status = open_batches ? CR_OK : cr_out_of_memory(error);
    for (size_t i = 0; i < log->event_count && status == CR_OK; i++) {
        const event *e = &log->events[i];
        if (e->record == CR_LOG_OP)
            status =
                add_op(log, e, &open_batches[log->endpoints.items[e->owner].trace - source->traces], error);
        if (status != CR_OK)
            cr_error_prefix(error, "%s: line %" PRIu64, source->path, e->line);
    }
    free(open_batches);
    return status;
}

static cr_status gather(cr_source *sources, size_t count, cr_error *error)
{
    uint64_t op_count = 0;
    for (size_t i = 0; i < count; i++)
        op_count += ((const log_file *)sources[i].state)->op_count;
    if (op_count == 0)
        return cr_fail(error, CR_BAD_INPUT,
                       "%s: the log holds no ops; record it with NCCL_DEBUG_SUBSYS=INIT,COLL",
                       sources[0].path);
    CR_TRY(cr_endpoints_place(sources, count, "line", error));
    for (size_t i = 0; i < count; i++)
        CR_TRY(add_ops(&sources[i], error));
    return CR_OK;
}

static void free_state(void *state)
{
    log_file *log = state;
    if (!log)
        return;
    cr_endpoints_free(&log->endpoints);
    free(log->events);
    free(log);
}

const cr_format cr_format_nccl_log = {.name = "nccl-log",
                                      .sniff = sniff,
                                      .read = read_file,
                                      .gather = gather,
                                      .free_state = free_state,
                                      .yields = true};
