/* What the actions of `weft ctl` share. */
#ifndef CONTROLLER_CLI_CTL_CTL_H
#define CONTROLLER_CLI_CTL_CTL_H

#include "controller/report/json.h"
#include "fabric/packet/network.h"
#include "switchd/client/client.h"
#include "topologies/options.h"

/* The connection, and the flags of all actions. */
struct ctl {
    struct daemon_client client;
    const char *dir;
    bool json;
    struct fabric_options fabric;
    const char *hosts;
    double dilation;
    uint32_t generation; /* 0 for whichever is current */
    bool any_ports;
    bool wait;
    struct impairment impairment;
    bool reset;
    int64_t interval_ns;
    int64_t duration_ns;
    uint32_t count;      /* 0 for no end */
    uint32_t snap_bytes; /* 0 for whole frames */
};

typedef int ctl_action_fn(struct ctl *ctl, char **arguments, struct error *err);

ctl_action_fn ctl_status;
ctl_action_fn ctl_top;
ctl_action_fn ctl_apply;
ctl_action_fn ctl_stage;
ctl_action_fn ctl_cut;
ctl_action_fn ctl_restore;
ctl_action_fn ctl_impair;
ctl_action_fn ctl_capture;
ctl_action_fn ctl_events;

/* As daemon_call(), and connects first if it has to. */
int ctl_call(struct ctl *ctl, const char *method, json_t *params, json_t **result,
             struct error *err);

/* Prints @p result as the command's JSON if that was asked for, and else @p format. Frees it. */
int ctl_report(const struct ctl *ctl, json_t *result, struct error *err, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Waits for an event. -ETIMEDOUT at the deadline or after an interrupt. The caller frees it. */
int ctl_next_event(struct ctl *ctl, int64_t deadline, json_t **event, struct error *err);

#endif
