#include "topologies/options.h"

const struct setting fabric_option_table[] = {
    FABRIC_SETTING_ROWS(struct fabric_options),
    SETTING("one-way", parse_bool, struct fabric_options, one_way,
            .help = "a stride takes one port, not two"),
    SETTING("seed", parse_seed, struct fabric_options, seed, .value = "N",
            .help = "fixes every random choice (1)"),
    {0},
};
