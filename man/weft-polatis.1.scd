weft-polatis(1)

# NAME

weft-polatis - patch a Polatis optical switch for Weft

# SYNOPSIS

*weft-polatis* [*--port* _N_] [*--timeout* _SECONDS_] _HOST_

# DESCRIPTION

A hook for *--panel external*. It reads the patch list on standard input and
speaks SCPI to _HOST_, on port 5025 unless told. It moves only the circuits that
change, and then reads the switch's state back. It has been tested against a
mock, and has met no real switch.

A port's *label* in the testbed file is its input on the switch, whose output is
that number plus the number of inputs; or both, as in 3/19.

# ENVIRONMENT

*WEFT_LABELS*
	The labels of all the testbed's ports. A circuit with an end on any other
	port is left alone; if it is in the way, nothing is changed.

# EXIT STATUS

0 once the switch has the list's circuits, 2 for a bad list or label, and
otherwise 1.

# SEE ALSO

*weft*(1), and docs/reference/testbed.md in share/doc/weft
