/* `weft plan` for a reader. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/plain_text.h"
#include "controller/report/plan/plan_result.h"
#include "fabric/graph/gpus.h"
#include "work/import/formats.h"

#define LABEL "%-11s"
#define KIB 1024.0
#define LISTED_HOSTS_MAX 16

struct quantity plan_format_bytes(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    struct quantity quantity;
    size_t unit = 0;

    for (; bytes >= KIB && unit + 1 < ARRAY_SIZE(units); unit++)
        bytes /= KIB;
    snprintf(quantity.text, sizeof(quantity.text), "%.*f %s", unit ? 2 : 0, bytes, units[unit]);
    return quantity;
}

static void print_verdict(const struct plan_result *result)
{
    static const char *const names[PART_COUNT] = {[PART_COMPUTE] = "compute",
                                                  [PART_WAITING] = "waiting for stages and swaps",
                                                  [PART_GPU_LINKS] = "the links inside hosts",
                                                  [PART_FABRIC] = "the fabric"};
    const struct plan *plan = &result->fabrics[0].plan;
    struct plan_verdict verdict = plan_verdict_of(result);
    double percent = 100 / fmax(plan->iteration_ns, 1);
    bool is_in_part =
        verdict.bound == PART_FABRIC && verdict.ns[PART_FABRIC] < verdict.ns[PART_COMPUTE];

    printf(LABEL "by %s%s: %s %.1f%%.\n", "bound", names[verdict.bound],
           is_in_part ? ", in part" : "",
           verdict.bound == PART_FABRIC ? "a faster one could save up to"
                                        : "no fabric can help, since this one costs only",
           verdict.ns[PART_FABRIC] * percent);
    if (verdict.critical_rate_bps)
        printf(LABEL "One would begin to help at a rate below about %s a port, where the fabric "
                     "adds %.0f%%.\n",
               "", format_rate(verdict.critical_rate_bps).text, 100 * PLAN_FABRIC_MATTERS);
    printf(LABEL "%.3f ms", "iteration", plan->iteration_ns / NS_PER_MS);
    for (enum plan_part part = 0; part < PART_COUNT; part++)
        if (part == PART_COMPUTE || verdict.ns[part] * percent >= 0.5)
            printf("%s %.0f%% %s", part ? "," : ":", verdict.ns[part] * percent, names[part]);
    if (plan->seq)
        printf("\n" LABEL "%.0f tokens/s and %.1f TFLOP/s for each GPU", "speed",
               plan_tokens_per_gpu_s(plan), plan_tflops_per_gpu(plan, result->request.model));
    puts("\n");
}

static void print_model(const struct plan_result *result)
{
    const struct plan_request *request = &result->request;
    const struct model *model = request->model;

    printf(LABEL "%s: ", "model", plain(model->name).text);
    if (model->kind == MODEL_TASK_GRAPH) {
        printf("a task graph for %u hosts, with its own strategy and compute times\n",
               request->hosts);
        return;
    }
    printf("%" PRIu64 " parameters", model->parameters);
    if (model->active_parameters < model->parameters)
        printf(" (%" PRIu64 " active)", model->active_parameters);
    printf(" in %u layers%s\n", model->layer_count,
           model->kind == MODEL_STAND_IN  ? "; a rough stand-in"
           : model->kind == MODEL_PROFILE ? "; the profile's times, taken as those of 128 samples"
           : model->is_estimate           ? "; an estimate"
                                          : "");
    printf(LABEL "%u, with %u x %s (%s) each\n", "hosts", request->hosts, request->gpus_per_host,
           plain(request->device->name).text,
           plan_format_bytes((double)request->device->memory_bytes).text);
}

static void print_splits(const struct strategy *strategy)
{
    printf("dp %u, pp %u, tp %u, ep %u", strategy->dp, strategy->pp, strategy->tp, strategy->ep);
    if (strategy->cp > 1)
        printf(", cp %u", strategy->cp);
    if (strategy->interleave > 1)
        printf(", interleave %u", strategy->interleave);
    if (strategy->zero)
        printf(", ZeRO %u", strategy->zero);
}

static void print_strategy(const struct plan *plan, const struct plan_options *options)
{
    const struct strategy *strategy = &plan->strategy;

    printf(LABEL, "strategy");
    print_splits(strategy);
    printf(" (strategies allowed: %u; pricings: %u%s)\n", plan->strategy_count, plan->priced_count,
           plan->is_exhaustive ? "" : "; the search stopped at its limit");
    if (plan->seq)
        printf(LABEL "%s, %s attention%s\n", "layers", precision_name(options->precision),
               attention_name(plan->is_flash ? ATTENTION_FLASH : ATTENTION_PLAIN),
               strategy->sequence_parallel ? ", sequence parallelism" : "");
    printf(LABEL "%" PRIu64 " samples", "batch", plan->batch);
    if (plan->seq)
        printf(" of %u tokens", plan->seq);
    printf(": %u micro-batch%s of %u for each replica, %s\n", strategy->micro_batches,
           strategy->micro_batches == 1 ? "" : "es", strategy->micro_batch_size,
           pipeline_name(options->pipeline));
    printf(LABEL "%s; savings: %s%s\n", "memory", plan->fits ? "fits" : "does not fit",
           savings_name(plan->savings),
           strategy->recompute == RECOMPUTE_SELECTIVE ? " (selective in every layer)" : "");
}

static void print_savings(const struct stage *stage)
{
    if (stage->recomputed_layers)
        printf("  recomputes %u", stage->recomputed_layers);
    if (stage->host_swapped_layers)
        printf("  swaps %u to its host", stage->host_swapped_layers);
    if (stage->d2d_swapped_layers)
        printf("  swaps %u to stage%s ", stage->d2d_swapped_layers,
               stage->loan_count > 1 ? "s" : "");
    for (uint32_t i = 0; i < stage->loan_count; i++)
        printf("%s%u", i ? "," : "", stage->loans[i].lender);
    if (stage->offloaded_bytes)
        printf("  offloads %s", plan_format_bytes((double)stage->offloaded_bytes).text);
    if (stage->lent_bytes)
        printf("  lends %s", plan_format_bytes((double)stage->lent_bytes).text);
    putchar('\n');
}

static void print_stages(const struct plan *plan)
{
    printf("\n%5s %5s %6s %12s %12s\n", "stage", "host", "layers", "peak before", "peak");
    for (uint32_t i = 0; i < plan->stage_count; i++) {
        const struct stage *stage = &plan->stages[i];

        printf("%5u %5u %6u %12s %12s", i, stage->host, stage->layers,
               plan_format_bytes((double)stage->peak_bytes_before).text,
               plan_format_bytes((double)stage->peak_bytes).text);
        print_savings(stage);
    }
}

static void print_traffic(const struct plan_result *result)
{
    const char *heading = "\ntraffic between hosts in an iteration";

    for (enum purpose purpose = 0; purpose < PURPOSE_COUNT; purpose++) {
        struct traffic *traffic = plan_host_traffic(result, purpose);
        double bytes = traffic ? traffic_allreduce_bytes(traffic) + traffic_pair_bytes(traffic) : 0;

        if (bytes > 0) {
            printf("%s\n  %-17s%11s", heading, purpose_names[purpose],
                   plan_format_bytes(bytes).text);
            heading = "";
        }
        traffic_free(traffic);
    }
    printf("%s%s\n", heading, *heading ? ": none" : "");
}

static struct quantity format_cost(double cost_usd)
{
    struct quantity quantity = {"no price"};

    if (!isnan(cost_usd))
        snprintf(quantity.text, sizeof(quantity.text), "$%.0f", cost_usd);
    return quantity;
}

static void print_fabric(const struct compared_fabric *found)
{
    const struct fabric *fabric = fabric_of_hosts(found->plan.fabric);

    printf("\n" LABEL "%s%s%u circuits at %s, degree %u, %s%s\n", "fabric",
           found->is_given ? plain(found->name).text : "", found->is_given ? ": " : "",
           fabric->circuit_count, format_rate(fabric->settings.rate_bps).text,
           fabric->settings.degree, format_cost(found->cost_usd).text,
           fabric->hosts > LISTED_HOSTS_MAX && !found->is_given ? "; --out FILE lists them" : "");
    for (uint32_t host = 0; host < fabric->hosts && fabric->hosts <= LISTED_HOSTS_MAX &&
                            fabric->circuit_count && !found->is_given;
         host++) {
        printf("  h%-2u ->", host);
        for (uint32_t i = fabric->first_out[host]; i < fabric->first_out[host + 1]; i++)
            printf(" %s", port_name(fabric->hosts, fabric->circuits[i].to).text);
        putchar('\n');
    }
}

static const char *label_of(const struct compared_fabric *compared)
{
    return *compared->spec      ? compared->spec
           : compared->is_given ? compared->name
                                : "found (--out FILE writes it)";
}

static void print_comparison(const struct plan_result *result)
{
    double found_ns = result->fabrics[0].plan.iteration_ns;
    int width = 0;

    for (size_t i = 0; i < result->fabric_count; i++)
        width = MAX(width, (int)strlen(label_of(&result->fabrics[i])));
    printf("\n%-*s %5s %9s %12s %8s %10s %8s  %s\n", width, "fabric", "ports", "rate",
           "iteration ms", "ratio", "cost", "speed/$", "its best strategy");
    for (size_t i = 0; i < result->fabric_count; i++) {
        const struct compared_fabric *compared = &result->fabrics[i];
        const struct plan *plan = &compared->plan;
        const struct fabric_settings *settings = &fabric_of_hosts(plan->fabric)->settings;
        double value = plan_speed_per_cost(result, compared);

        printf("%-*s %5u %9s %12.3f %7.2fx %10s ", width, plain(label_of(compared)).text,
               settings->degree, format_rate(settings->rate_bps).text,
               plan->iteration_ns / NS_PER_MS, found_ns > 0 ? plan->iteration_ns / found_ns : 1,
               format_cost(compared->cost_usd).text);
        if (isnan(value))
            printf("%8s  ", "-");
        else
            printf("%7.2fx  ", value);
        if (!plan->stage_count) {
            puts("fixed");
            continue;
        }
        print_splits(&plan->strategy);
        printf("; savings: %s%s\n", savings_name(plan->savings),
               plan->fits ? "" : "; does not fit");
    }
    printf("Ports are each host's. %s\nCost is the network's alone, and speed/$ is against the "
           "first row.\n",
           result->fabrics[0].is_given
               ? "The optical fabrics have the same rate in all for each host."
               : "The switch has their whole rate in one, and the fat-tree the rate that\ncosts "
                 "what they do.");
}

void plan_print_text(const struct plan_result *result)
{
    const struct plan *plan = &result->fabrics[0].plan;

    if (plan->fits)
        print_verdict(result);
    print_model(result);
    if (plan->stage_count) {
        print_strategy(plan, &result->request.options);
        print_stages(plan);
    }
    if (plan->fits) {
        print_traffic(result);
        print_fabric(&result->fabrics[0]);
    }
    if (result->compares)
        print_comparison(result);
    printf("\nCompute, memory, times and costs are modelled, not measured. Prices: %s.\n",
           plain(result->prices.name).text);
    fflush(stdout);
}
