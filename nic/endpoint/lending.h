/* What an endpoint's user must know of payloads that it reads in the sender's memory. */
#ifndef NIC_ENDPOINT_LENDING_H
#define NIC_ENDPOINT_LENDING_H

#include "nic/endpoint/endpoint.h"

/*
 * The endpoint checks what was read once consume() has returned. A user that reports success before
 * then asks here first. False, and the endpoint has failed, if the sender has taken the slice back.
 */
bool lending_confirm_read(struct endpoint *endpoint, const struct frame *frame);

#endif
