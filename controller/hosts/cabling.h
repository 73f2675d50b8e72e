/* Comparing a testbed's cables with what they should be. */
#ifndef CONTROLLER_HOSTS_CABLING_H
#define CONTROLLER_HOSTS_CABLING_H

#include "controller/hosts/survey.h"

/* Refuses a fabric that cannot be laid on the testbed with cables alone. */
int cabling_admit(const struct testbed *testbed, const struct fabric *fabric, struct error *err);

/*
 * Checks the links of @p fabric from host to host or, if that is NULL, the cables between the hosts
 * and the daemon. With neither, it lists the links that it finds. If @p inspects, it also checks
 * each machine, or with no @p testbed this one. Returns the number of failures among the @p findings, which the caller frees.
 */
int cabling_check(const struct testbed *testbed, const struct fabric *fabric, uint32_t mtu,
                  bool inspects, json_t **findings, struct error *err);

#endif
