#include "controller/scheduler/jobs/utility.h"

#include <math.h>

#define BISECTIONS 40

int parse_utility_kind(const char *text, void *field, struct error *err)
{
    static const char *const names[] = {[UTILITY_SQRT] = "sqrt",
                                        [UTILITY_LOG] = "log",
                                        [UTILITY_LINEAR] = "linear",
                                        [UTILITY_SIGMOID] = "sigmoid",
                                        [UTILITY_COMPLETION] = "completion"};

    return parse_enum(text, names, ARRAY_SIZE(names), field, err);
}

/* Never takes exp() of a positive number, which could overflow. */
static double logistic(double x)
{
    double small = exp(-fabs(x));

    return (x < 0 ? small : 1) / (1 + small);
}

struct utility utility_for(struct utility utility, double seconds)
{
    if (utility.kind == UTILITY_COMPLETION && seconds > 0)
        utility.weight *= sqrt(seconds);
    return utility;
}

double utility_of(const struct utility *utility, double done, double total)
{
    switch (utility->kind) {
    case UTILITY_SQRT:
        return utility->weight * sqrt(done);
    case UTILITY_LOG:
        return utility->weight * log1p(done);
    case UTILITY_LINEAR:
        return utility->weight * done;
    case UTILITY_COMPLETION:
        return done > 0 ? utility->weight * (1 - sqrt(fmax(1 - done / total, 0))) : 0;
    case UTILITY_SIGMOID:
        break;
    }
    return utility->weight * logistic(utility->steepness * (done - utility->midpoint));
}

static double rise(const struct utility *utility, double from, double to, double total)
{
    return utility_of(utility, to, total) - utility_of(utility, from, total);
}

/* Where the steepest chord from @p done meets a sigmoid. */
static double tangent_point(const struct utility *utility, double done, double total)
{
    double low = fmin(utility->midpoint, total);
    double high = total;

    for (int i = 0; i < BISECTIONS; i++) {
        double at = (low + high) / 2;
        double x = utility->steepness * (at - utility->midpoint);
        double slope = utility->weight * utility->steepness * logistic(x) * logistic(-x);

        if (slope * (at - done) > rise(utility, done, at, total))
            low = at;
        else
            high = at;
    }
    return high;
}

double utility_gain(const struct utility *utility, double done, double more, double total)
{
    double reach = fmin(done + more, total);

    if (utility->kind == UTILITY_COMPLETION)
        return done < total ? rise(utility, done, total, total) * more / (total - done) : 0;
    if (utility->kind == UTILITY_SIGMOID && done < utility->midpoint) {
        double tangent = tangent_point(utility, done, total);

        if (reach < tangent)
            return rise(utility, done, tangent, total) * (reach - done) / (tangent - done);
    }
    return rise(utility, done, reach, total);
}
