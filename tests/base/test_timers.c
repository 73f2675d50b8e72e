#include "base/random.h"
#include "base/timers.h"
#include "tests/support/support.h"

#define IDS_MAX 37U

Test(timers, the_first_is_the_earliest_and_then_the_lowest_id)
{
    struct random random = {1};

    for (uint32_t count = 1; count <= IDS_MAX; count++) {
        struct timers timers;
        int64_t deadlines[IDS_MAX];

        cr_assert(timers_init(&timers, count));
        for (uint32_t id = 0; id < count; id++)
            deadlines[id] = TIME_NEVER;
        for (int change = 0; change < 100; change++) {
            uint32_t changed = random_below(&random, count);
            uint32_t first = 0;

            /* Few values, so that ties are common. */
            deadlines[changed] = random_below(&random, 4) ? random_below(&random, 8) : TIME_NEVER;
            timers_set(&timers, changed, deadlines[changed]);
            for (uint32_t id = 1; id < count; id++)
                if (deadlines[id] < deadlines[first])
                    first = id;
            cr_assert_eq(timers_first(&timers).id, first);
            cr_assert_eq(timers_first(&timers).when, deadlines[first]);

            uint32_t ids[TIMERS_LISTED_MAX];
            uint32_t listed = timers_list(&timers, 3, ids);
            uint32_t due = 0;

            for (uint32_t id = 0; id < count; id++)
                if (deadlines[id] <= 3)
                    cr_assert(due < listed && ids[due++] == id);
            cr_assert_eq(listed, due);
        }
        timers_free(&timers);
    }
}

Test(timers, a_list_stops_at_its_limit)
{
    struct timers timers;
    uint32_t ids[TIMERS_LISTED_MAX];

    cr_assert(timers_init(&timers, 1000));
    for (uint32_t id = 1; id < 1000; id += 2)
        timers_set(&timers, id, 5);
    cr_assert_eq(timers_list(&timers, 5, ids), TIMERS_LISTED_MAX);
    for (uint32_t i = 0; i < TIMERS_LISTED_MAX; i++)
        cr_assert_eq(ids[i], 2 * i + 1);
    timers_free(&timers);
}
