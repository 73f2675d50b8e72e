#include "controller/tuner/trainer.h"

#include "base/clock.h"
#include "base/gauge.h"

const char *const objective_names[OBJECTIVE_COUNT] = {
    [OBJECTIVE_TIME] = "time", [OBJECTIVE_ENERGY] = "energy"};

struct trainer trainer_for(const struct tune_job *job)
{
    const struct rank_placement *placement = &job->engine.options.placement;
    struct plan_request request = job->request;
    unsigned fixed = job->fixed_knobs;

    /* These two are the planner's, and it knows nothing of a command. */
    if (job->command) {
        request.options.barred_savings = SAVINGS_ALL;
        fixed |= KNOB_BIT(KNOB_RING_PORTS);
    }
    /* Only a hook can change the MTU of a testbed's interfaces, which these transports must match.
     */
    if (placement->testbed && !placement->testbed->hook && placement->transport != TRANSPORT_DPDK)
        fixed |= KNOB_BIT(KNOB_MTU);
    if (job->shard)
        fixed |= KNOB_BIT(KNOB_WORKERS) | KNOB_BIT(KNOB_RING_PORTS);
    return (struct trainer){job->command ? &command_trainer : &replay_trainer, job,
                            space_of_request(&request, fixed)};
}

int trainer_run(struct trainer *trainer, struct trial *trial, const struct setup *setup,
                struct epoch *epoch, struct error *err)
{
    struct trainer_totals *totals = &trainer->totals;

    *epoch = (struct epoch){0};
    /* The model's inner loops are many, and none is the epoch. */
    gauge_grant(totals->epochs_timed, trainer->job->engine.ops != &model_engine,
                trainer->epochs_to_time);

    int rc = trainer->ops->train(trainer, trial, setup, epoch, err);

    if (rc < 0)
        return rc;
    trial->epochs++;
    totals->epochs++;
    totals->epochs_timed += !epoch->is_recalled;
    totals->repatches += epoch->repatch.circuits_moved > 0;
    totals->dark_ns += (double)epoch->repatch.dark_ns;
    totals->time_ns +=
        (double)epoch->repatch.dark_ns + epoch->iterations * epoch->cost.iteration_ns;
    totals->energy_j += epoch->dark_energy_j + epoch->iterations * epoch->cost.energy_j;
    totals->host_limited |= epoch->cost.host_limited;
    totals->epochs_off_fabric += epoch->cost.skipped_fabric;
    totals->epochs_untrue += epoch->is_untrue;
    if (trainer->note)
        trainer->note(trainer, trial, setup, epoch);
    return 0;
}

void epoch_price(struct epoch *epoch, const struct power *power, const struct setup *setup,
                 const struct fabric *fabric, double busy_ns)
{
    double devices = (double)setup->values[KNOB_WORKERS];
    double resting_watts =
        devices * power->idle_watts + fabric->first_out[fabric->hosts] * power->port_watts;
    double extra_watts = devices * (power->busy_watts - power->idle_watts);
    double iteration_ns = epoch->cost.iteration_ns;

    epoch->cost.energy_j =
        (resting_watts * iteration_ns + extra_watts * MIN(busy_ns, iteration_ns)) / NS_PER_S;
    epoch->dark_energy_j = resting_watts * (double)epoch->repatch.dark_ns / NS_PER_S;
}
