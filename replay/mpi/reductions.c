#include "replay/mpi/reductions.h"

#include "replay/mpi/small_floats.h"

/* These loops are part of an op's time, so they get the widest vectors that the processor has. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

const MPI_Datatype cr_mpi_datatypes[CR_DTYPE_COUNT] = {
    [CR_INT8] = MPI_INT8_T,         [CR_UINT8] = MPI_UINT8_T,    [CR_INT16] = MPI_INT16_T,
    [CR_INT32] = MPI_INT32_T,       [CR_UINT32] = MPI_UINT32_T,  [CR_INT64] = MPI_INT64_T,
    [CR_UINT64] = MPI_UINT64_T,     [CR_FLOAT16] = MPI_UINT16_T, [CR_BFLOAT16] = MPI_UINT16_T,
    [CR_FLOAT32] = MPI_FLOAT,       [CR_FLOAT64] = MPI_DOUBLE,   [CR_FLOAT8_E4M3] = MPI_UINT8_T,
    [CR_FLOAT8_E5M2] = MPI_UINT8_T, [CR_BOOL] = MPI_UINT8_T,
};

/* An MPI_User_function that stores `result`, an expression in the two elements `a` and `b`. */
#define REDUCTION(name, type, result)                                                                        \
    VECTORISED static void name(void *from, void *into, int *count, MPI_Datatype *datatype)                  \
    {                                                                                                        \
        (void)datatype;                                                                                      \
        for (int i = 0, elems = *count; i < elems; i++) {                                                    \
            uint32_t a = ((const type *)from)[i], b = ((const type *)into)[i];                               \
            ((type *)into)[i] = (type)(result);                                                              \
        }                                                                                                    \
    }

/* Open MPI's AVX operators saturate narrow integers, where NCCL wraps. Wrapping needs no sign. */
REDUCTION(sum_8, uint8_t, a + b)
REDUCTION(product_8, uint8_t, (a * b))
REDUCTION(sum_16, uint16_t, a + b)
REDUCTION(product_16, uint16_t, (a * b))

/* float has more than twice the digits of these types, so rounding twice gives what rounding once would. */
#define SMALL_FLOAT(suffix, type, format)                                                                    \
    REDUCTION(sum_##suffix, type,                                                                            \
              cr_small_narrow(format, cr_small_widen(format, a) + cr_small_widen(format, b)))                \
    REDUCTION(product_##suffix, type,                                                                        \
              cr_small_narrow(format, cr_small_widen(format, a) * cr_small_widen(format, b)))                \
    REDUCTION(minimum_##suffix, type, cr_small_widen(format, a) < cr_small_widen(format, b) ? a : b)         \
    REDUCTION(maximum_##suffix, type, cr_small_widen(format, a) > cr_small_widen(format, b) ? a : b)         \
    VECTORISED static void scale_##suffix(double factor, const void *from, void *to, size_t elems)           \
    {                                                                                                        \
        float rounded = cr_small_widen(format, cr_small_narrow(format, (float)factor));                      \
        for (size_t i = 0; i < elems; i++)                                                                   \
            ((type *)to)[i] =                                                                                \
                (type)cr_small_narrow(format, cr_small_widen(format, ((const type *)from)[i]) * rounded);    \
    }

SMALL_FLOAT(float16, uint16_t, CR_FORMAT_FLOAT16)
SMALL_FLOAT(bfloat16, uint16_t, CR_FORMAT_BFLOAT16)
SMALL_FLOAT(e4m3, uint8_t, CR_FORMAT_E4M3)
SMALL_FLOAT(e5m2, uint8_t, CR_FORMAT_E5M2)

VECTORISED static void scale_float32(double factor, const void *from, void *to, size_t elems)
{
    for (size_t i = 0; i < elems; i++)
        ((float *)to)[i] = ((const float *)from)[i] * (float)factor;
}

VECTORISED static void scale_float64(double factor, const void *from, void *to, size_t elems)
{
    for (size_t i = 0; i < elems; i++)
        ((double *)to)[i] = ((const double *)from)[i] * factor;
}

#define DIVISION(name, type, wide)                                                                           \
    static void name(uint32_t divisor, void *data, size_t elems)                                             \
    {                                                                                                        \
        for (size_t i = 0; i < elems; i++)                                                                   \
            ((type *)data)[i] = (type)(((type *)data)[i] / (wide)divisor);                                   \
    }

DIVISION(divide_int8, int8_t, int32_t)
DIVISION(divide_uint8, uint8_t, int32_t)
DIVISION(divide_int16, int16_t, int32_t)
DIVISION(divide_int32, int32_t, int32_t)
DIVISION(divide_uint32, uint32_t, uint32_t)
DIVISION(divide_int64, int64_t, int64_t)
DIVISION(divide_uint64, uint64_t, uint64_t)

static const struct {
    MPI_User_function *own[CR_REDOP_COUNT]; /* sum, product, minimum, maximum */
    void (*scale)(double factor, const void *from, void *to, size_t elems);
    void (*divide)(uint32_t divisor, void *data, size_t elems);
} arithmetic[CR_DTYPE_COUNT] = {
    [CR_INT8] = {{sum_8, product_8}, .divide = divide_int8},
    [CR_UINT8] = {{sum_8, product_8}, .divide = divide_uint8},
    [CR_INT16] = {{sum_16, product_16}, .divide = divide_int16},
    [CR_INT32] = {.divide = divide_int32},
    [CR_UINT32] = {.divide = divide_uint32},
    [CR_INT64] = {.divide = divide_int64},
    [CR_UINT64] = {.divide = divide_uint64},
    [CR_FLOAT16] = {{sum_float16, product_float16, minimum_float16, maximum_float16}, .scale = scale_float16},
    [CR_BFLOAT16] = {{sum_bfloat16, product_bfloat16, minimum_bfloat16, maximum_bfloat16},
                     .scale = scale_bfloat16},
    [CR_FLOAT32] = {.scale = scale_float32},
    [CR_FLOAT64] = {.scale = scale_float64},
    [CR_FLOAT8_E4M3] = {{sum_e4m3, product_e4m3, minimum_e4m3, maximum_e4m3}, .scale = scale_e4m3},
    [CR_FLOAT8_E5M2] = {{sum_e5m2, product_e5m2, minimum_e5m2, maximum_e5m2}, .scale = scale_e5m2},
};

MPI_User_function *cr_mpi_own_function(cr_dtype dtype, cr_redop redop)
{
    return arithmetic[dtype].own[redop == CR_AVERAGE ? CR_SUM : redop];
}

MPI_Op cr_mpi_builtin_op(cr_dtype dtype, cr_redop redop)
{
    static const MPI_Op ops[CR_REDOP_COUNT] = {
        [CR_SUM] = MPI_SUM,     [CR_PRODUCT] = MPI_PROD, [CR_MINIMUM] = MPI_MIN, [CR_MAXIMUM] = MPI_MAX,
        [CR_AVERAGE] = MPI_SUM, [CR_BIT_AND] = MPI_BAND, [CR_BIT_OR] = MPI_BOR,  [CR_BIT_XOR] = MPI_BXOR,
    };
    if (dtype == CR_BOOL && redop == CR_SUM)
        return MPI_BOR;
    if (dtype == CR_BOOL && redop == CR_PRODUCT)
        return MPI_BAND;
    return ops[redop];
}

void cr_mpi_scale(cr_dtype dtype, uint32_t members, const void *from, void *to, size_t elems)
{
    arithmetic[dtype].scale(1.0 / members, from, to, elems);
}

void cr_mpi_divide(cr_dtype dtype, uint32_t members, void *data, size_t elems)
{
    arithmetic[dtype].divide(members, data, elems);
}
