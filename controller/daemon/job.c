#include "controller/daemon/job.h"

#include "base/file.h"
#include "fabric/fabric_file.h"

static int print_fabric(FILE *out, const void *fabric, struct error *err)
{
    (void)err;
    fabric_file_print(out, fabric);
    return 0;
}

int job_file_write(const char *dir, const struct fabric *fabric, uint32_t id, double dilation,
                   char path[PATH_MAX], struct error *err)
{
    struct fabric placed = *fabric;

    placed.job.id = id;
    placed.job.dilation = dilation;
    snprintf(path, PATH_MAX, "%s/job-%u.yaml", dir, id);
    return file_write(path, print_fabric, &placed, err);
}
