/* The public collectives and transfers: their arguments, checked one rank at a time. */
#include "tests/double/nccl/comm.h"

#if NCCL_VERSION_CODE < 22800
ncclResult_t ncclAlltoAll(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                          ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclGather(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
                        ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclScatter(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                         int root, ncclComm_t comm, cudaStream_t stream);
#endif

static ncclResult_t check_scalars(const operation *call)
{
    const dbl_settings *settings = dbl_get_settings();
    check_comm(call->name, call->comm);
    dbl_check_stream(call->name, call->stream);
    bool reduces =
        call->function == ALL_REDUCE || call->function == REDUCE_SCATTER || call->function == REDUCE;
    if (call->type < 0 || call->type >= (settings->nccl_version >= 22400 ? TYPE_COUNT : TYPE_FLOAT8_E4M3))
        return refuse(ncclInvalidArgument, "%s: there is no type %d", call->name, call->type);
    if (call->redop < 0 || call->redop > ncclAvg)
        return refuse(ncclInvalidArgument, "%s: there is no operator %d", call->name, call->redop);
    if (call->root < 0 || call->root >= call->comm->size)
        return refuse(ncclInvalidArgument, "%s: there is no rank %d", call->name, call->root);
    if (reduces && call->type >= TYPE_FLOAT8_E4M3 &&
        (settings->sm < 90 || (call->comm->size == 1 && call->redop == ncclAvg)))
        return refuse(ncclInvalidArgument, "%s: this fp8 reduction is not supported", call->name);
    return ncclSuccess;
}

/* Buffers may overlap only in place: with the smaller at `own_place` shards into the larger. -1 is never. */
static void check_buffers(operation *call, size_t in_shards, size_t out_shards, int own_place)
{
    size_t shard_bytes = call->count * type_bytes(call->type);
    call->in_bytes = in_shards * shard_bytes;
    call->out_bytes = out_shards * shard_bytes;
    dbl_check_range(call->name, call->in, call->in_bytes);
    dbl_check_range(call->name, call->out, call->out_bytes);
    uintptr_t in = (uintptr_t)call->in, out = (uintptr_t)call->out;
    if ((call->in_bytes && in % type_bytes(call->type)) || (call->out_bytes && out % type_bytes(call->type)))
        dbl_violation("%s has a buffer that is not aligned to its elements", call->name);
    bool overlap =
        call->in_bytes && call->out_bytes && in < out + call->out_bytes && out < in + call->in_bytes;
    uintptr_t distance = in_shards > out_shards ? out - in : in - out;
    if (overlap && (own_place < 0 || distance != (size_t)own_place * shard_bytes))
        dbl_violation("%s has buffers that overlap, but are not in place", call->name);
}

static ncclResult_t take(operation call)
{
    ncclResult_t result = check_scalars(&call);
    if (result != ncclSuccess)
        return result;
    size_t size = (size_t)call.comm->size;
    int self = call.comm->self;
    switch (call.function) {
    case ALL_REDUCE:
        check_buffers(&call, 1, 1, 0);
        break;
    case ALL_GATHER:
        check_buffers(&call, 1, size, self);
        break;
    case REDUCE_SCATTER:
        check_buffers(&call, size, 1, self);
        break;
    case BROADCAST:
        check_buffers(&call, self == call.root, 1, 0);
        break;
    case REDUCE:
        check_buffers(&call, 1, self == call.root, 0);
        break;
    case SEND:
    case RECV:
        check_buffers(&call, call.function == SEND, call.function == RECV, -1);
        return add_op(&call); /* unlike a collective, also when it is empty */
    }
    return call.count > 0 ? add_op(&call) : ncclSuccess;
}

#define OP(kind, from, to, elems, ...)                                                                       \
    ((operation){__func__, kind, from, to, elems, .type = (int)datatype, .comm = comm, .stream = stream,     \
                 __VA_ARGS__})

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    NCCL_ENTER();
    return take(OP(ALL_REDUCE, sendbuff, recvbuff, count, .redop = (int)op));
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream)
{
    NCCL_ENTER();
    return take(OP(ALL_GATHER, sendbuff, recvbuff, sendcount, .root = 0));
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    NCCL_ENTER();
    return take(OP(REDUCE_SCATTER, sendbuff, recvbuff, recvcount, .redop = (int)op));
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, cudaStream_t stream)
{
    NCCL_ENTER();
    return take(OP(BROADCAST, sendbuff, recvbuff, count, .root = root));
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    NCCL_ENTER();
    return take(OP(REDUCE, sendbuff, recvbuff, count, .redop = (int)op, .root = root));
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    NCCL_ENTER();
    return take(OP(SEND, sendbuff, NULL, count, .root = peer));
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    NCCL_ENTER();
    return take(OP(RECV, NULL, recvbuff, count, .root = peer));
}

/* The calls that are sends and receives underneath. `from` and `to` are a root, or -1 for every member. */
static ncclResult_t exchange(operation call, int from, int to)
{
    if (dbl_get_settings()->nccl_version < 22800)
        dbl_violation("%s does not exist before NCCL 2.28", call.name);
    ncclResult_t result = check_scalars(&call);
    if (result != ncclSuccess || call.count == 0)
        return result;
    int size = call.comm->size, self = call.comm->self;
    bool sends = from < 0 || from == self, receives = to < 0 || to == self;
    size_t shard_bytes = call.count * type_bytes(call.type);
    check_buffers(&call, (size_t)sends * (to < 0 ? size : 1), (size_t)receives * (from < 0 ? size : 1),
                  from < 0 && to < 0 ? -1 : call.root);
    open_group();
    for (int peer = 0; peer < size; peer++) {
        operation send = call, recv = call;
        send.function = SEND;
        recv.function = RECV;
        send.root = recv.root = peer;
        if (sends && (to < 0 || to == peer)) {
            send.in = (const uint8_t *)call.in + (to < 0 ? peer * shard_bytes : 0);
            take(send);
        }
        if (receives && (from < 0 || from == peer)) {
            recv.out = (uint8_t *)call.out + (from < 0 ? peer * shard_bytes : 0);
            take(recv);
        }
    }
    return close_group();
}

ncclResult_t ncclAlltoAll(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                          ncclComm_t comm, cudaStream_t stream)
{
    NCCL_ENTER();
    return exchange(OP(SEND, sendbuff, recvbuff, count, .root = 0), -1, -1);
}

ncclResult_t ncclGather(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
                        ncclComm_t comm, cudaStream_t stream)
{
    NCCL_ENTER();
    return exchange(OP(SEND, sendbuff, recvbuff, count, .root = root), -1, root);
}

ncclResult_t ncclScatter(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                         int root, ncclComm_t comm, cudaStream_t stream)
{
    NCCL_ENTER();
    return exchange(OP(SEND, sendbuff, recvbuff, count, .root = root), root, -1);
}
