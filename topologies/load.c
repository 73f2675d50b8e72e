#include "topologies/load.h"

#include "fabric/fabric_file.h"

int fabric_load(const char *text, const struct fabric_options *options, struct fabric **fabric,
                struct error *err)
{
    return fabric_file_read(text, &options->settings, fabric, err);
}
