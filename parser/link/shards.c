/* Settles the shards of all_gather, reduce_scatter, gather and scatter. */
#include "parser/link/meeting.h"

#include <inttypes.h>
#include <xxhash.h>

static cr_status check_list(cr_meeting *meeting, const cr_party *party, const char *side,
                            const uint64_t *splits, uint32_t count, uint64_t *total)
{
    if (!splits)
        return CR_OK;
    if (count != meeting->size)
        return cr_meeting_fault(meeting, party, &party->rank, 1,
                                "has %" PRIu32 " %s splits on rank %" PRIu32 ", but the group has %" PRIu32
                                " members",
                                count, side, party->rank, meeting->size);
    uint64_t sum = 0;
    for (uint32_t member = 0; member < count; member++)
        sum += cr_party_split(party, splits, member);
    if (*total != CR_UNKNOWN_ELEMS && *total != sum)
        return cr_meeting_fault(meeting, party, &party->rank, 1,
                                "has %s splits that add up to %s on rank %" PRIu32 ", but its %s has %s",
                                side, cr_meeting_amount(meeting, sum).text, party->rank, side,
                                cr_meeting_amount(meeting, *total).text);
    *total = sum;
    return CR_OK;
}

cr_status cr_meeting_check_splits(cr_meeting *meeting)
{
    for (cr_party *party = meeting->parties; party < meeting->parties + meeting->count; party++) {
        CR_TRY(
            check_list(meeting, party, "input", party->in_splits, party->in_split_count, &party->in_elems));
        CR_TRY(check_list(meeting, party, "output", party->out_splits, party->out_split_count,
                          &party->out_elems));
    }
    return CR_OK;
}

static bool gathers(const cr_meeting *meeting)
{
    return cr_kinds[meeting->shape.kind].input == CR_HOLDS_OWN_SHARD;
}

static uint64_t own_of(const cr_meeting *meeting, const cr_party *party)
{
    return gathers(meeting) ? party->in_elems : party->out_elems;
}

static uint64_t total_of(const cr_meeting *meeting, const cr_party *party)
{
    if (cr_kinds[meeting->shape.kind].rooted && party->member != meeting->shape.root)
        return CR_UNKNOWN_ELEMS;
    return gathers(meeting) ? party->out_elems : party->in_elems;
}

static const uint64_t *splits_of(const cr_party *party)
{
    return party->in_splits ? party->in_splits : party->out_splits;
}

static cr_status reserve_counts(cr_meeting *meeting)
{
    if (!CR_RESERVE(meeting->counts, meeting->count_capacity, meeting->size))
        return cr_out_of_memory(meeting->linker->error);
    meeting->shape.counts = meeting->counts;
    return CR_OK;
}

static cr_status take_recorded(cr_meeting *meeting, const cr_party *holder)
{
    CR_TRY(reserve_counts(meeting));
    for (cr_party *party = meeting->parties; party < meeting->parties + meeting->count; party++) {
        const uint64_t *splits = splits_of(party);
        for (uint32_t member = 0; splits && member < meeting->size; member++)
            meeting->counts[member] = cr_party_split(party, splits, member);
        party->vote = splits ? XXH3_64bits(meeting->counts, meeting->size * sizeof *splits) >> 1 : CR_ABSTAIN;
    }
    uint64_t agreed;
    CR_TRY(cr_meeting_vote(meeting, CR_FACET_SPLITS, &agreed));
    for (cr_party *party = meeting->parties; party < meeting->parties + meeting->count; party++) {
        uint64_t own = own_of(meeting, party), listed = meeting->counts[party->member];
        if (own != CR_UNKNOWN_ELEMS && own != listed)
            return cr_meeting_fault(meeting, party, &party->rank, 1,
                                    "has a shard of %s on rank %" PRIu32 ", but the splits give it %s (%s)",
                                    cr_meeting_amount(meeting, own).text, party->rank,
                                    cr_meeting_amount(meeting, listed).text,
                                    cr_link_place(meeting->linker, holder->call).text);
        party->vote = total_of(meeting, party);
    }
    return cr_meeting_vote(meeting, CR_FACET_SIZE, &agreed);
}

/* What the members' own shards say, taken together. */
typedef struct {
    uint64_t sum, first;
    uint32_t known;
    bool differ;
} own_shards;

static own_shards survey(const cr_meeting *meeting)
{
    own_shards shards = {.first = CR_UNKNOWN_ELEMS};
    for (const cr_party *party = meeting->parties; party < meeting->parties + meeting->count; party++) {
        uint64_t own = own_of(meeting, party);
        if (own == CR_UNKNOWN_ELEMS)
            continue;
        shards.first = shards.known++ ? shards.first : own;
        shards.differ |= own != shards.first;
        shards.sum += own;
    }
    return shards;
}

/* Members whose shard is not recorded share what the others leave of `total`. */
static cr_status fit(cr_meeting *meeting, own_shards shards, uint64_t total)
{
    CR_TRY(reserve_counts(meeting));
    for (uint32_t member = 0; member < meeting->size; member++)
        meeting->counts[member] = CR_UNKNOWN_ELEMS;
    for (const cr_party *party = meeting->parties; party < meeting->parties + meeting->count; party++)
        meeting->counts[party->member] = own_of(meeting, party);
    uint32_t unknown = meeting->size - shards.known;
    for (uint32_t member = 0, filled = 0; unknown && member < meeting->size; member++)
        if (meeting->counts[member] == CR_UNKNOWN_ELEMS)
            meeting->counts[member] = cr_even_share(total - shards.sum, unknown, filled++);
    meeting->linker->assumed[CR_ASSUMED_SPLITS] += unknown ? meeting->count : 0;
    meeting->has_guess = unknown > 0;
    return unknown ? cr_meeting_check_room(meeting, meeting->size) : CR_OK;
}

static cr_status report_total(cr_meeting *meeting, own_shards shards, uint64_t total)
{
    const cr_party *holder = meeting->parties;
    uint32_t count = 0;
    for (const cr_party *party = meeting->parties; party < meeting->parties + meeting->count; party++)
        if (total_of(meeting, party) == total) {
            holder = count ? holder : party;
            meeting->ranks[count++] = party->rank;
        }
    return cr_meeting_fault(
        meeting, holder, meeting->ranks, count,
        "has an %s of %s on %s, but the shards of its %" PRIu32 " members make %s",
        gathers(meeting) ? "output" : "input", cr_meeting_amount(meeting, total).text,
        cr_link_name_ranks(meeting->ranks, count).text, meeting->size,
        cr_meeting_amount(meeting, shards.differ ? shards.sum : shards.first * meeting->size).text);
}

static cr_status settle_unlisted(cr_meeting *meeting, bool is_uneven)
{
    uint64_t total, own;
    for (cr_party *party = meeting->parties; party < meeting->parties + meeting->count; party++)
        party->vote = total_of(meeting, party);
    CR_TRY(cr_meeting_vote(meeting, CR_FACET_SIZE, &total));
    own_shards shards = survey(meeting);
    bool has_total = total != CR_UNKNOWN_ELEMS, has_all = shards.known > 0 && shards.known == meeting->size;
    if (!has_total && shards.known == 0)
        return cr_meeting_lacks_size(meeting);
    if (has_total && !shards.differ && total % meeting->size == 0 &&
        (shards.known == 0 || shards.first == total / meeting->size)) {
        meeting->linker->assumed[CR_ASSUMED_SPLITS] += is_uneven && !has_all ? meeting->count : 0;
        meeting->shape.elems = total / meeting->size;
        return CR_OK;
    }
    if (has_total &&
        (shards.known == 0 || (has_all ? shards.sum == total : is_uneven && shards.sum <= total)))
        return fit(meeting, shards, total);
    if (is_uneven && !has_total)
        return fit(meeting, shards, shards.sum + shards.sum / shards.known * (meeting->size - shards.known));
    for (cr_party *party = meeting->parties; party < meeting->parties + meeting->count; party++)
        party->vote = is_uneven ? CR_ABSTAIN : own_of(meeting, party);
    CR_TRY(cr_meeting_vote(meeting, CR_FACET_SIZE, &own));
    meeting->shape.elems = shards.first;
    if (!has_total)
        return CR_OK;
    if (!meeting->lacks_ranks || shards.differ)
        return report_total(meeting, shards, total);
    meeting->linker->assumed[CR_ASSUMED_INPUT_WINS] += meeting->count;
    if (gathers(meeting))
        return CR_OK;
    for (cr_party *party = meeting->parties; party < meeting->parties + meeting->count; party++)
        party->out_elems = CR_UNKNOWN_ELEMS;
    return fit(meeting, (own_shards){0}, total);
}

cr_status cr_meeting_settle_shards(cr_meeting *meeting)
{
    bool is_uneven = false;
    for (const cr_party *party = meeting->parties; party < meeting->parties + meeting->count; party++) {
        if (splits_of(party))
            return take_recorded(meeting, party);
        is_uneven |= (party->flags & CR_OP_UNEVEN) != 0;
    }
    return settle_unlisted(meeting, is_uneven);
}
