#include "fabric/traffic.h"

#include <stdlib.h>

void traffic_free(struct traffic *traffic)
{
    if (!traffic)
        return;
    for (size_t i = 0; i < traffic->group_count; i++)
        free(traffic->groups[i].hosts);
    free(traffic->groups);
    free(traffic->pairs);
    free(traffic);
}
