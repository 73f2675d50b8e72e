#include "topologies/specs.h"

int wire_topoopt(struct spec *spec, struct wiring *wiring, struct error *err)
{
    uint32_t strides[FABRIC_DEGREE_MAX];

    if (spec_require_ring(spec, err) < 0)
        return -EINVAL;

    uint32_t degree = spec->options.settings.degree;
    uint32_t ports = loop_ports(spec->hosts, wiring->one_way);

    strides_select(spec->hosts, wiring->one_way, spec->options.rule, degree / ports, strides);
    for (uint32_t i = 0; i < degree / ports; i++)
        wiring_add_stride(wiring, strides[i]);
    if (degree % ports && spec->hosts % 2 == 0)
        wiring_add_stride(wiring, spec->hosts / 2);
    return 0;
}
