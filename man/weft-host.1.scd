weft-host(1)

# NAME

weft-host - act for Weft inside a namespace, a guest or a testbed's machine

; help weft-host

# SEE ALSO

*weft*(1), and docs/reference/hosts.md in share/doc/weft
