libweft(3)

# NAME

libweft - collectives over a Weft fabric

# SYNOPSIS

```
#include <weft.h>

cc program.c $(pkg-config --cflags --libs weft)
weft exec all -- ./a.out
```

# DESCRIPTION

; interface collectives/weft.h

# ENVIRONMENT

Weft sets those that are needed for each rank that it starts.

*WEFT_FABRIC*, *WEFT_DIR*
	The job's fabric file, and the daemon's directory.

*WEFT_RANK*
	This process's rank. Without it, the one that Open MPI, PMI, torchrun or
	Slurm set.

*WEFT_DILATION*
	The daemon's dilation.

*WEFT_TRANSPORT*, *WEFT_TESTBED*
	dpdk (the default), verbs or tcp; and a testbed file, if there is one.

*WEFT_ALGO*
	ring, multiring, tree, bfb, forest, hierarchical or auto (the default).

*WEFT_COMPUTE_SCALE*
	Multiplies the program's compute (1).

*WEFT_TIMEOUT*
	The wall time within which a lost rank is reported (60s).

*RANK*, *WORLD_SIZE*, *LOCAL_RANK*, *LOCAL_WORLD_SIZE*, *MASTER_ADDR*, *MASTER_PORT*
	As torchrun sets them, for programs that use PyTorch.

# EXAMPLE

; literal examples/allreduce.c

# SEE ALSO

*weft*(1), *libweft-mpi*(7), and docs/reference/library.md in share/doc/weft
