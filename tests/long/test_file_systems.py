"""Disks that are full, and file systems that have no locks."""

import os
import shutil
import subprocess
import sys

import pytest

import jaxbandit as jb

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits and loader"),
]

WRITING = """
import gc, resource, jaxbandit as jb

results = jb.simulate(jb.sweep(jb.UCB, c=range(40)), jb.envs.Bernoulli([0.4, 0.6]), steps=400, runs=10)
writers = {
    "old.nc": lambda: jb.save(results, "old.nc", overwrite=True),
    "old.csv": lambda: jb.export(jb.summary(results), "old.csv", overwrite=True),
    "checkpoint": lambda: jb.simulate(jb.UCB(), jb.envs.Bernoulli([1]), steps=400, runs=10, checkpoint="checkpoint"),
}
for limit in 0, 4000:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    for name, write in writers.items():
        try:
            write()
        except jb.BanditError as error:
            print(name in str(error) and "cannot write" in str(error))
        gc.collect()
"""


def test_a_failed_write_leaves_the_process_alive_and_the_old_file_whole(tmp_path):
    for name in "old.nc", "old.csv":
        (tmp_path / name).write_text("kept")
    assert subprocess.check_output([sys.executable, "-c", WRITING], cwd=tmp_path, text=True).split() == ["True"] * 6
    assert sorted(path.name for path in tmp_path.iterdir()) == ["checkpoint", "old.csv", "old.nc"]
    assert {path.read_text() for path in tmp_path.glob("old.*")} == {"kept"}


#: Answers every lock on a file under a folder named "shared" with one error, as Lustre and NFS may.
WITHOUT_LOCKS = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int refuses(int file) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/shared/") && (errno = ANSWER);
}
int flock(int file, int how) { return refuses(file) ? -1 : syscall(SYS_flock, file, how); }
static int control(int file, int command, long argument) {
    int is_lock = command == F_SETLK || command == F_SETLKW || command == F_GETLK;
    return is_lock && refuses(file) ? -1 : syscall(SYS_fcntl, file, command, argument);
}
int plain(int, int, long) __asm__("fcntl") __attribute__((alias("control")));
int large(int, int, long) __asm__("fcntl64") __attribute__((alias("control")));
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="it needs a C compiler")
@pytest.mark.parametrize("answer", ["ENOSYS", "ENOLCK"])
def test_a_file_system_without_locks(answer, tmp_path):
    build = ["cc", "-shared", "-fPIC", f"-DANSWER={answer}", "-x", "c", "-", "-o", tmp_path / "no_locks.so"]
    subprocess.run(build, input=WITHOUT_LOCKS, text=True, check=True)

    def command(*arguments):
        variables = os.environ | {"LD_PRELOAD": str(tmp_path / "no_locks.so")}
        whole = [sys.executable, "-m", "jaxbandit", *arguments]
        return subprocess.run(whole, cwd=tmp_path, env=variables, capture_output=True, text=True)

    run = "run", "figure-2.3", "--out", "shared/study"
    refused = command(*run)
    assert (refused.returncode, "has no locks" in refused.stderr, "--no-checkpoint" in refused.stderr) == (
        1,
        True,
        True,
    )
    assert not (tmp_path / "shared").exists()
    assert command(*run, "--no-checkpoint").returncode == 0
    assert not (tmp_path / "shared/study/checkpoint").exists()
    assert command(*run, "--overwrite", "--checkpoint", "local/progress").returncode == 0
    assert command(*run, "--extend", "--runs", "2100", "--checkpoint", "local/progress").returncode == 0
    assert "another study" in command(*run, "--overwrite", "--seed", "1", "--checkpoint", "local/progress").stderr
    assert command("show", "shared/study/results.nc").returncode == 0
    assert jb.load(tmp_path / "shared/study/results.nc").sizes["run"] == 2100
