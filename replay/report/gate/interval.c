#include "replay/report/gate/interval.h"

#include "schema/memory.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_EXACT_PAIRS = 10000
};

/* Row i holds how many orders of i values among j others have each U, for one j after another. The largest
 * value is either one of the j, or one of the i and above all j. Only additions, so tails keep their digits.
 */
static cr_status exact_depth(size_t fewer, size_t more, double risk, uint64_t *depth, cr_error *error)
{
    size_t width = fewer * more / 2 + 1;
    double *orders = cr_calloc((fewer + 1) * width, sizeof *orders), all_orders = 1;
    if (!orders)
        return cr_out_of_memory(error);
    for (size_t i = 0; i <= fewer; i++)
        orders[i * width] = 1;
    for (size_t j = 1; j <= more; j++)
        for (size_t i = 1; i <= fewer; i++)
            for (size_t u = j; u < CR_MIN(width, i * j + 1); u++)
                orders[i * width + u] += orders[(i - 1) * width + u - j];
    for (size_t i = 1; i <= fewer; i++)
        all_orders = all_orders * (double)(more + i) / (double)i;
    double tail = 0;
    for (*depth = 0; *depth < width; ++*depth) {
        tail += orders[fewer * width + *depth];
        if (tail > risk * all_orders * (1 + 1e-12))
            break;
    }
    free(orders);
    return CR_OK;
}

static uint64_t normal_depth(double old_count, double new_count, double risk)
{
    double mean = old_count * new_count / 2, deviation = sqrt(mean * (old_count + new_count + 1) / 6);
    uint64_t depth = 0;
    for (uint64_t most = (uint64_t)mean; depth < most;) {
        uint64_t middle = most - (most - depth) / 2;
        if (erfc((mean - ((double)middle - 0.5)) / deviation / M_SQRT2) / 2 <= risk)
            depth = middle;
        else
            most = middle - 1;
    }
    return depth;
}

cr_status cr_bound_depth(size_t old_count, size_t new_count, double risk, uint64_t *depth, cr_error *error)
{
    if (old_count * new_count <= MOST_EXACT_PAIRS)
        return exact_depth(CR_MIN(old_count, new_count), CR_MAX(old_count, new_count), risk, depth, error);
    *depth = normal_depth((double)old_count, (double)new_count, risk);
    return CR_OK;
}

uint32_t cr_fewest_samples(double risk)
{
    uint32_t count = 1;
    double orders = 2;
    for (; orders * risk * (1 + 1e-12) < 1; count++)
        orders = orders * (4 * count + 2) / (count + 1);
    return count;
}

typedef struct {
    const double *old, *new; /* ascending */
    size_t old_count, new_count;
} differences;

/* Counts the differences up to `limit`, and finds the nearest on either side of it. */
static uint64_t count_up_to(const differences *all, double limit, double *below, double *above)
{
    uint64_t count = 0;
    *below = -INFINITY;
    *above = INFINITY;
    for (size_t i = 0, j = 0; i < all->old_count; i++) {
        while (j < all->new_count && all->new[j] - all->old[i] <= limit)
            j++;
        count += j;
        if (j > 0)
            *below = fmax(*below, all->new[j - 1] - all->old[i]);
        if (j < all->new_count)
            *above = fmin(*above, all->new[j] - all->old[i]);
    }
    return count;
}

/* The `depth`th smallest, from 1, found without listing them. */
static double difference_at(const differences *all, uint64_t depth)
{
    double low = all->new[0] - all->old[all->old_count - 1];
    double high = all->new[all->new_count - 1] - all->old[0];
    while (low < high) {
        double middle = low + (high - low) / 2, below, above;
        if (count_up_to(all, middle < high ? middle : low, &below, &above) >= depth)
            high = below;
        else
            low = above;
    }
    return low;
}

static int compare_values(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

cr_shift cr_estimate_shift(double *old, size_t old_count, double *new, size_t new_count, uint64_t low_depth,
                           uint64_t high_depth)
{
    qsort(old, old_count, sizeof *old, compare_values);
    qsort(new, new_count, sizeof *new, compare_values);
    differences all = {old, new, old_count, new_count};
    uint64_t pairs = (uint64_t)old_count * new_count;
    return (cr_shift){(difference_at(&all, (pairs + 1) / 2) + difference_at(&all, pairs / 2 + 1)) / 2,
                      low_depth ? difference_at(&all, low_depth) : -INFINITY,
                      high_depth ? difference_at(&all, pairs + 1 - high_depth) : INFINITY};
}
