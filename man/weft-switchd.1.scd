weft-switchd(1)

# NAME

weft-switchd - emulate an optical patch panel

; help weft-switchd

# FILES

DIR and all in it are closed to other users.

_DIR/h<host>.<port>.sock_
	A port. It takes one vhost-user client at a time.

_DIR/control.sock_
	The control socket, which *weft ctl* talks to.

_DIR/state.json_
	The committed fabric, its generation and the dilation.

# SIGNALS

SIGTERM, SIGINT and SIGHUP stop it. Its fabric stays saved in DIR.

# AS A SERVICE

*weft-switchd.service* runs it as root in /var/lib/weft. Two variables in
/etc/default/weft-switchd change what it does:

*FIRST_FABRIC*
	The fabric to start with when none is saved (ring:2).

*OPTIONS*
	More of the daemon's options, for every start. Fabric options go after an @
	in FIRST_FABRIC.

# EXIT STATUS

0 when it was told to stop, 1 after a failure, and 2 for bad usage or input.

# SEE ALSO

*weft*(1), and docs/reference/daemon.md and docs/reference/install.md in share/doc/weft
