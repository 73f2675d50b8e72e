weft(1)

# NAME

weft - try a reconfigurable optical fabric for DNN training

; help weft

# MEASURED AND MODELLED

The *live* engine measures real processes that send through *weft-switchd*(1),
an emulated patch panel. It slows the fabric by a factor, the dilation, and
reports fabric time: wall time divided by that factor. The *sim* and *model*
engines model the same fabric. GPU compute, memory, energy and prices are always
modelled. Every result says which it is.

# COMMANDS

; commands weft

# FABRIC OPTIONS

They override a fabric file's own settings. After an @ they hold for one FABRIC
alone, as in switch:12@rate=100G,latency=2us.

; options "Fabric options" weft topo

# OPTIONS OF EVERY ACTION

Each action of *weft ctl* takes these.

; options "Options of every action" weft ctl status

# WORK AND SCHEDULES

*weft work*, *weft plan* and *--traffic* read a PyTorch profiler trace, a Chakra
trace, an AICB workload, Weft's own work file, a FlexFlow graph, a plan or a
matrix. The format is told from the bytes, and a file may be gzipped. Name a set
of files, one for each rank, by its folder or by any one of them.

*--schedule* and *weft schedule --check* read Weft's own schedule files, and the
XML of MSCCL, TACCL and TE-CCL. Each is proved right before it runs.

# SWEEPS

In *weft bench* and *weft plan*, *--rate*, *--latency*, *--degree*,
*--switch-time* and *--time-slot* take lists, such as 25G,100G, and so does
*plan --hosts*. There is a result for each combination. The output does not
depend on *--parallel* or *--launcher*, and Ctrl-C keeps what has finished.

# UNITS

Sizes count in 1024s: 16M, 16MB and 16MiB are the same. Rates count in 1000s:
25G, 25Gbps and 25gbit are 25e9 bit/s, and GB/s is bytes. Times need a unit: ns,
us, ms, s, min or h.

# EXIT STATUS

*0*
	Done.

*1*
	The run failed, or gave wrong data.

*2*
	Bad usage or input.

# ENVIRONMENT

*WEFT_DIR*
	The daemon's directory, unless *--dir* is given.

*WEFT_TIMEOUT*
	The wall time within which a lost rank is reported (60s).

*WEFT_PROGRESS*
	With *off*, long work shows no progress on standard error.

*WEFT_CONTROLLER_ADDRESS*
	The address at which processes that *--launcher* started reach this machine.

*WEFT_GUEST_KERNEL*
	A folder with boot/vmlinuz-VERSION and lib/modules/VERSION, for guests.
	Without it, Debian's kernel is downloaded once into ~/.cache/weft.

*libweft*(3) lists what *weft exec* sets for a rank, and docs/reference/tuning.md
what *weft tune* adds.

# FILES

_~/.local/state/weft/tune.db_
	What tuning has learnt, unless *--store* or *XDG_STATE_HOME* says otherwise.

_share/doc/weft/examples/_, _share/doc/weft/topologies/_
	From any folder, these are found by names such as examples/jobs.yaml, and a
	ready fabric by its name alone, such as dgx-h100-pod.yaml.

# SEE ALSO

*weft-switchd*(1), *weft-perf*(1), *libweft*(3), *libweft-mpi*(7)

The manual is in share/doc/weft under the installation's prefix. Start with
docs/guide/install.md.
