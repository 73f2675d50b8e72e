"""A change of 48 circuits, from the request until all forward: weft-switchd and Linux bridges."""
import statistics

from namespaces import namespace
from programs import BUILD, daemon, output
from rounds import Comparison

PROGRAM = BUILD / "tests/bench/repatch"
PORTS = 48


def medians(text):
    """Of the whole change, of its disk write, and of the rest."""
    changes = [tuple(map(float, line.split())) for line in text.splitlines()]
    return [statistics.median(column)
            for column in zip(*((whole, disk, whole - disk) for whole, disk in changes))]


def lay_bridges(panel):
    # Otherwise each move would also start IPv6's address checks.
    panel.run("sh", "-c", "echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6; true")
    panel.add_bridges(f"link{link}" for link in range(PORTS // 2))
    panel.batch("ip", (line for port in range(PORTS) for line in (
        f"link add host{port} up type veth peer name panel{port}",
        f"link set panel{port} up" + ("" if port % 2 else f" master link{port // 2}"))))


def repatch(plan):
    changes = max(1, round(20 * plan.seconds))
    with daemon("topoopt:12") as folder, namespace() as panel:
        lay_bridges(panel)
        ours, staged, theirs = plan.alternate(
            7, lambda: medians(output(PROGRAM, "weft", changes, cwd=folder)),
            lambda: medians(output(PROGRAM, "staged", changes, cwd=folder))[2],
            lambda: medians(panel.run(PROGRAM, "bridges", changes))[0])
    whole, disk, rest = zip(*ours)
    yield Comparison("48 circuits, write apart", "ms", rest, "Linux bridges", theirs, 10, 50,
                     f"the write took {statistics.median(disk):.2f} ms, in {folder.parent}")
    yield Comparison("48 circuits, staged, write apart", "ms", staged, "Linux bridges", theirs)
    yield Comparison("48 circuits, with the write", "ms", whole, "Linux bridges", theirs)
