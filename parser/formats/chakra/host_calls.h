/* In a trace converted from PyTorch, an op's node is its GPU kernel. The host's nodes around it keep what
 * PyTorch recorded, as Python text, and that gives the group, the root, the peer and the splits. */
#ifndef CR_PARSER_FORMATS_CHAKRA_HOST_CALLS_H
#define CR_PARSER_FORMATS_CHAKRA_HOST_CALLS_H

#include "parser/formats/chakra/node.h"

/* All zeros is empty. A kernel's node comes soon after its call's, so only the latest calls are kept. */
typedef struct {
    struct {
        uint64_t id, annotation_id;
        char *values;
    } latest[16];
    uint64_t count, used;
    uint64_t *splits;
    size_t split_capacity;
} cr_chakra_host_calls;

/* Whether cr_chakra_host_take needs the node's inputs. */
bool cr_chakra_host_has_inputs(const char *name);

/* Looks at a node that is no op. */
cr_status cr_chakra_host_take(cr_chakra_host_calls *calls, const cr_chakra_node *node, cr_rank_trace *trace,
                              cr_error *error);

/* Adds what the kernel's call knows to `op`, whose splits then last until the next use of `calls`. */
cr_status cr_chakra_host_complete(cr_chakra_host_calls *calls, const cr_chakra_node *kernel,
                                  cr_rank_trace *trace, cr_trace_op *op, cr_error *error);
void cr_chakra_host_free(cr_chakra_host_calls *calls);

#endif
