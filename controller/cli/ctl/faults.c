/* `weft ctl cut`, `impair` and `restore`. */
#include <stdio.h>
#include <string.h>

#include "base/flags.h"
#include "controller/cli/ctl/ctl.h"
#include "controller/hosts/hosts.h"

static int send_fault(struct ctl *ctl, struct fault fault, const char *target, const char *outcome,
                      struct error *err)
{
    json_t *result;

    if (strlen(target) >= sizeof(fault.target))
        return error_input(err, "'%s' is no port, host or switch", target);
    snprintf(fault.target, sizeof(fault.target), "%s", target);

    int rc = ctl_call(ctl, fault_kind_names[fault.kind], daemon_fault_params(&fault), &result, err);

    if (rc < 0)
        return rc;
    rc = fault.kind == FAULT_IMPAIR ? 0 : hosts_update(ctl->dir, err);
    if (rc < 0) {
        json_decref(result);
        return rc;
    }

    json_int_t count = report_integer_at(result, "circuits");

    return count > 1
               ? ctl_report(ctl, result, err, "%lld circuits are %s\n", count, outcome)
               : ctl_report(ctl, result, err, "%s -> %s is %s\n", report_text_at(result, "from"),
                            report_text_at(result, "to"), outcome);
}

int ctl_cut(struct ctl *ctl, char **arguments, struct error *err)
{
    return send_fault(ctl, (struct fault){.kind = FAULT_CUT}, arguments[0], "cut", err);
}

int ctl_restore(struct ctl *ctl, char **arguments, struct error *err)
{
    return send_fault(ctl, (struct fault){.kind = FAULT_RESTORE}, arguments[0], "restored", err);
}

int ctl_impair(struct ctl *ctl, char **arguments, struct error *err)
{
    const struct impairment *asked = &ctl->impairment;
    bool harms = asked->loss > 0 || asked->latency_ns ||
                 impaired_rate(asked, RATE_UNLIMITED) != RATE_UNLIMITED;

    if (asked->loss == 0)
        flags_note_unused("seed", "without --loss, nothing is random");
    return send_fault(ctl, (struct fault){.kind = FAULT_IMPAIR, .impairment = *asked}, arguments[0],
                      harms ? "impaired" : "not impaired", err);
}
