"""Starting Weft and other programs for a benchmark, so that none outlives it."""
import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
WEFT = BUILD / "weft"
PROBE = BUILD / "tests/programs/daemon/port-probe"
UNSHAPED = ("--rate", "unlimited", "--latency", "0ns")
RELEASE = "3a32bf6"
MIB = 1 << 20
PATIENCE_S = 120
GRACE_S = 5


class CannotRun(Exception):
    """This machine lacks something that a measurement needs."""


def need_root(reason):
    if os.geteuid() != 0:
        raise CannotRun(f"it needs root, {reason}")


@contextlib.contextmanager
def running(*command, **options):
    """Yields the process, and ends it afterwards with all of its process group."""
    with subprocess.Popen([str(word) for word in command], text=True, start_new_session=True,
                          **{"stdin": subprocess.PIPE, **options}) as process:
        try:
            yield process
        finally:
            for ending in signal.SIGTERM, signal.SIGKILL:
                if process.poll() is None:
                    os.killpg(process.pid, ending)
                    os.killpg(process.pid, signal.SIGCONT)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(GRACE_S)


def output(*command, input="", **options):
    with running(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as process:
        text, errors = process.communicate(input, PATIENCE_S)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args, text, errors)
    return text


def release_weft():
    """`weft` of release 3a32bf6: from the build folder $WEFT_RELEASE_BUILD, or built from git."""
    if folder := os.environ.get("WEFT_RELEASE_BUILD"):
        return Path(folder) / "weft"
    tree = BUILD / f"release-{RELEASE}"
    if not (tree / "build/weft").exists():
        archive = subprocess.run(["git", "-C", BUILD.parent, "archive", RELEASE],
                                 capture_output=True, check=False)
        if archive.returncode:
            raise CannotRun(f"it needs the commit {RELEASE}, or WEFT_RELEASE_BUILD")
        tree.mkdir(exist_ok=True)
        subprocess.run(["tar", "-x", "-C", tree], input=archive.stdout, check=True)
        subprocess.run(["meson", "setup", "build"], cwd=tree, capture_output=True, check=True)
        subprocess.run(["ninja", "-C", "build"], cwd=tree, capture_output=True, check=True)
    return tree / "build/weft"


def wait_until(is_ready, what):
    deadline = time.monotonic() + PATIENCE_S / 4
    while not is_ready():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(0.02)


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="weft-bench-") as name:
        yield Path(name)


def weft(folder, command, *arguments, build=BUILD):
    return output(build / "weft", command, "--dir", folder, *arguments)


def status(folder):
    return json.loads(weft(folder, "ctl", "status", "--json"))


def bench(engine, *arguments):
    return json.loads(output(WEFT, "bench", *arguments, f"--engine={engine}", "--json"))["results"]


@contextlib.contextmanager
def daemon(fabric, *options, build=BUILD):
    """Yields the directory of a running fabric."""
    with scratch() as folder:
        weft(folder, "up", fabric, *options, build=build)
        try:
            yield folder
        finally:
            weft(folder, "down", build=build)


def perf_us(folder, size, warm_ups, calls, *options, build=BUILD):
    """Fabric time for one checked call in place, by weft-perf on every host."""
    weft(folder, "exec", "all", "--", build / "weft-perf", "-b", size, "-e", size,
         "-w", warm_ups, "-n", calls, "-J", folder / "perf.json", *options, build=build)
    results = json.loads((folder / "perf.json").read_text())["results"]
    return results[0]["in_place"]["time"]
