#!/usr/bin/env python3
"""Runs live jobs, re-patches and faults on a daemon. Exits with 1 on wrong data, a hang or growth.

A resident job keeps four hosts throughout, and suffers loss and cuts. On four more, each round
patches another fabric and runs another job: undisturbed, with loss, with a cut, or with a rank
killed. In the last tenth the daemon is killed and started again under the resident job.
"""
import argparse
import collections
import itertools
import json
import os
import pathlib
import random
import re
import signal
import subprocess
import sys
import tempfile
import time

BUILD = pathlib.Path(__file__).resolve().parents[2] / "build"
RATE = "--rate=2G"
FIRST_VISITOR = 4
VISITOR_FABRICS = [("ring", 4, ""), ("ring", 3, ""), ("ring", 4, "@one-way"), ("complete", 4, ""),
                   ("topoopt", 4, ""), ("ring", 2, "@degree=4")]
COLLECTIVES = ["allreduce", "reducescatter", "allgather", "broadcast", "reduce", "alltoall",
               "sendrecv"]
ALGORITHMS = ["auto", "ring", "multiring", "tree", "bfb"]
FAULTS = ["none", "loss", "cut", "none", "loss", "cut", "kill"]
HANG_S = 60
CUT_S = 0.3
RESTARTS_FROM = 0.9
# By how much the last third of a process's samples may top the rest. Shared pages are
# the ranks' frame buffers, which count once they are touched: a deeper queue touches more of them.
GROWTH_ALLOWED = {"private RSS, KiB": 1024, "shared RSS, KiB": 8192, "descriptors": 0,
                  "mappings": 4}


class Failure(Exception):
    pass


def wait_until(condition, what):
    give_up_at = time.monotonic() + HANG_S
    while not condition():
        if time.monotonic() > give_up_at:
            raise Failure(f"a hang: waited {HANG_S} s for {what}")
        time.sleep(0.02)


class Daemon:
    def __init__(self, folder):
        self.dir = folder / "panel"
        self.process = None

    def start(self, *arguments):
        self.process = subprocess.Popen([BUILD / "weft-switchd", "--dir", self.dir, *arguments],
                                        stdout=subprocess.DEVNULL)
        wait_until(lambda: self.process.poll() is not None or self.ask("status").returncode == 0,
                   "the daemon to start")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def ask(self, *arguments):
        return subprocess.run([BUILD / "weft", "ctl", "--dir", self.dir, "--json", *arguments],
                              capture_output=True, text=True, timeout=HANG_S)

    def ctl(self, *arguments):
        answer = self.ask(*arguments)
        if answer.returncode:
            raise Failure(f"ctl {' '.join(arguments)}: {answer.stderr.strip()}")
        return json.loads(answer.stdout)

    def senders(self, hosts):
        return [circuit["from"] for circuit in self.ctl("status")["circuits"]
                if int(re.match(r"h(\d+)", circuit["from"])[1]) in hosts]

    def is_free(self, hosts):
        return not any(int(re.match(r"h(\d+)", port)[1]) in hosts
                       for port in self.ctl("status")["attached"])


def shard_of(hosts):
    return f"--hosts=h{hosts[0]}-h{hosts[-1]}"


class Job:
    """weft-perf, which checks every element. Ranks start apart, so each must end by itself."""

    def __init__(self, daemon, hosts, flags, **environment):
        self.name = f"weft-perf {' '.join(flags)} on {shard_of(hosts)} with {environment}"
        self.output = tempfile.TemporaryFile("a+")
        self.errors = tempfile.TemporaryFile("a+")
        self.read_to = 0
        self.rows = 0
        self.pids = []
        self.ranks = [
            subprocess.Popen([BUILD / "weft", "exec", "--dir", daemon.dir, shard_of(hosts),
                              f"h{host}", "--", BUILD / "weft-perf", "-c", "1", *flags],
                             stdin=subprocess.DEVNULL, stdout=self.output, stderr=self.errors,
                             env={**os.environ, **environment})
            for host in hosts]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for rank in self.ranks:
            rank.kill()  # weft exec takes its rank with it
            rank.wait()
        self.output.close()
        self.errors.close()

    def messages(self):
        return os.pread(self.errors.fileno(), 1 << 16, 0).decode()

    def read_rows(self):
        """Checks the rows that have come since the last call, and returns how many there were."""
        fresh = os.pread(self.output.fileno(), 1 << 24, self.read_to).decode().rpartition("\n")
        self.read_to += len(fresh[0] + fresh[1])
        self.pids += [int(pid) for pid in re.findall(r"Pid +(\d+)", fresh[0])]
        rows = [line.split() for line in fresh[0].splitlines() if re.match(r" +\d", line)]
        for row in rows:
            # The counts of wrong elements, out of place and in place. Some collectives lack one.
            if row[8] != "0" or row[12] not in ("0", "N/A"):
                raise Failure(f"wrong data from {self.name}: {' '.join(row)}")
        self.rows += len(rows)
        return len(rows)

    def statuses(self):
        return [rank.poll() for rank in self.ranks]

    def wait_for_a_row(self):
        wait_until(lambda: self.read_rows() or any(self.statuses()), f"a result of {self.name}")
        if any(self.statuses()):
            raise Failure(f"{self.name} failed: {self.messages()}")

    def wait_for_the_end(self):
        wait_until(lambda: None not in self.statuses(), f"the end of {self.name}")
        self.read_rows()


def sample(pid):
    process = pathlib.Path("/proc", str(pid))
    kib = dict(re.findall(r"(\w+):\s+(\d+) kB", (process / "status").read_text()))
    return {"private RSS, KiB": int(kib["RssAnon"]), "shared RSS, KiB": int(kib["RssShmem"]),
            "descriptors": len(os.listdir(process / "fd")),
            "mappings": (process / "maps").read_text().count("\n")}


class Soak:
    def __init__(self, daemon, resident, seed):
        self.daemon = daemon
        self.resident = resident
        self.random = random.Random(seed)
        self.counts = collections.Counter()
        self.samples = collections.defaultdict(list)

    def disturb(self, fault, hosts):
        """Returns the port, which has yet to be restored."""
        port = self.random.choice(self.daemon.senders(hosts))
        if fault == "loss":
            self.daemon.ctl("impair", port, "--loss=2%", f"--seed={self.random.getrandbits(32)}")
        elif fault == "cut":
            self.daemon.ctl("cut", port)
            time.sleep(CUT_S)
            self.daemon.ctl("restore", port)
        return port

    def kill_a_rank(self, job):
        victim = self.random.randrange(len(job.ranks))
        os.kill(job.pids[victim], signal.SIGKILL)
        job.wait_for_the_end()
        told = len(re.findall(rf"rank {victim} \(host h\d+\) is unreachable", job.messages()))
        if told != len(job.ranks) - 1 or not all(job.statuses()):
            raise Failure(f"rank {victim} of {job.name} was killed, but: {job.messages()}")

    def visit(self, fault):
        kind, size, options = self.random.choice(VISITOR_FABRICS)
        hosts = range(FIRST_VISITOR, FIRST_VISITOR + size)
        collective = self.random.choice(COLLECTIVES)
        algorithm = self.random.choice(ALGORITHMS) if collective == "allreduce" else "auto"
        flags = ["--collective", collective, "-b", "64", "-e", "2M", "-f", "8", "-n", "2", "-w",
                 "0", "-N", "0" if fault == "kill" else "3"]
        patch = self.daemon.ctl("apply", f"{kind}:{size}{options}", RATE, shard_of(hosts))
        self.counts.update({"jobs": 1, "circuits moved": patch["circuits_moved"]})
        with Job(self.daemon, hosts, flags, WEFT_ALGO=algorithm, WEFT_TIMEOUT="5s") as job:
            job.wait_for_a_row()
            if fault == "kill":
                self.kill_a_rank(job)
                self.counts["ranks killed"] += 1
            else:
                port = self.disturb(fault, hosts)
                job.wait_for_the_end()
                self.daemon.ctl("restore", port)
                if any(job.statuses()):
                    raise Failure(f"{job.name} failed under fault {fault}: {job.messages()}")
            self.counts["results checked"] += job.rows
        wait_until(lambda: self.daemon.is_free(hosts), "the daemon to free a job's ports")

    def require_resident_progress(self):
        self.resident.read_rows()
        self.resident.wait_for_a_row()
        for rank, pid in enumerate(self.resident.pids):
            self.samples[f"resident rank {rank}"].append(sample(pid))

    def round(self, fault):
        port = self.disturb(self.random.choice(["loss", "cut"]), range(FIRST_VISITOR))
        self.visit(fault)
        self.require_resident_progress()
        self.daemon.ctl("restore", port)

    def restart_daemon(self):
        generation = self.daemon.ctl("status")["generation"]
        self.daemon.kill()
        self.daemon.start()
        if self.daemon.ctl("status")["generation"] != generation:
            raise Failure(f"the daemon did not come back at generation {generation}")
        self.require_resident_progress()
        self.counts["daemon restarts"] += 1

    def run(self, seconds):
        started = time.monotonic()
        faults = itertools.cycle(FAULTS)
        self.resident.wait_for_a_row()
        while (time.monotonic() < started + RESTARTS_FROM * seconds
               or self.counts["jobs"] < len(FAULTS)):
            self.round(next(faults))
            self.samples["first daemon"].append(sample(self.daemon.process.pid))
        drops = self.daemon.ctl("status")["drops"]
        for reason in ("impaired", "cut"):
            self.counts[f"frames dropped as {reason}"] = drops[reason]
            if not drops[reason]:
                raise Failure(f"no frame was dropped as '{reason}', so that fault was not tried")
        while time.monotonic() < started + seconds or not self.counts["daemon restarts"]:
            self.restart_daemon()
            self.round(next(faults))
        self.counts["results checked"] += self.resident.rows

    def report(self):
        """Returns whether every process stayed flat."""
        print(", ".join(f"{count} {what}" for what, count in self.counts.items()))
        print("\n| Process | Of | Most in the first third | In the second | In the last |")
        flat = True
        for (process, samples), what in itertools.product(self.samples.items(), GROWTH_ALLOWED):
            count = len(samples)
            thirds = [max(it[what] for it in samples[i * count // 3:(i + 1) * count // 3])
                      for i in range(3)]
            grew = thirds[2] > max(thirds[:2]) + GROWTH_ALLOWED[what]
            flat &= not grew
            print(f"| {process} | {what} | {' | '.join(map(str, thirds))} |{' grew' * grew}")
        return flat


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duration", type=float, default=600, metavar="SECONDS")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    with tempfile.TemporaryDirectory(prefix="weft-soak-") as folder:
        daemon = Daemon(pathlib.Path(folder))
        try:
            daemon.start("ring:8", "--degree=4", RATE, "--panel=mems-3d")
            daemon.ctl("apply", "ring:4", RATE, shard_of(range(FIRST_VISITOR)))
            with Job(daemon, range(FIRST_VISITOR), "-b 8 -e 2M -f 8 -n 2 -w 0 -N 0".split(),
                     WEFT_ALGO="auto", WEFT_TIMEOUT="30s") as resident:
                soak = Soak(daemon, resident, options.seed)
                soak.run(options.duration)
        except (Failure, subprocess.TimeoutExpired) as failure:
            sys.exit(f"soak.py: {failure}")
        finally:
            daemon.kill()
    if not soak.report():
        sys.exit("soak.py: a process grew")


if __name__ == "__main__":
    main()
