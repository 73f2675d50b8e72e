"""Network namespaces for the kernel's peers. They have no name, and end with the benchmark."""
import contextlib
import subprocess
from pathlib import Path

from programs import CannotRun, output, running

NO_BRIDGE_FILTERS = "for f in /proc/sys/net/bridge/bridge-nf-call-*; do echo 0 >$f; done; true"


class Namespace:
    def __init__(self, pid):
        self.pid = pid
        self.enter = ["nsenter", "--target", pid, "--user", "--preserve-credentials", "--net"]

    def run(self, *command, **options):
        return output(*self.enter, *command, **options)

    def batch(self, program, lines):
        self.run(f"/sbin/{program}", "-batch", "-", input="".join(f"{line}\n" for line in lines))

    def add_bridges(self, names):
        """With nothing switched on that two ports can do without."""
        self.run("sh", "-c", NO_BRIDGE_FILTERS)
        self.batch("ip", (f"link add {name} up type bridge mcast_snooping 0 forward_delay 0 "
                          "no_linklocal_learn 1" for name in names))

    def received(self):
        """Bytes and packets by interface."""
        lines = Path(f"/proc/{self.pid}/net/dev").read_text().replace(":", " ").splitlines()[2:]
        return {name: (int(size), int(count)) for name, size, count, *_ in map(str.split, lines)}


@contextlib.contextmanager
def namespace(sibling=None):
    """An interface can be moved between siblings, since they have one owner."""
    start = [*sibling.enter, "unshare"] if sibling else ["unshare", "--map-root-user"]
    with running(*start, "--net", "sh", "-c", "echo ready; exec cat", stdout=subprocess.PIPE,
                 stderr=subprocess.DEVNULL) as holder:
        if not holder.stdout.readline():
            raise CannotRun("it needs root, since this user may not make namespaces")
        yield Namespace(holder.pid)
