import gc
import weakref

import jax
import numpy as np

from rtmpt_jax.devices import choice, programs
from rtmpt_jax.devices.programs import Programs, disk_cache


def scaled(factor, x):
    return factor * jax.numpy.cumsum(x)


def test_only_the_programs_used_last_are_kept(monkeypatch):
    monkeypatch.setattr(programs, "_entries", type(programs._entries)())
    monkeypatch.setattr(programs, "_MOST_PROGRAMS", 3)
    cpu, x = Programs(jax.devices("cpu")[0]), np.ones(2)
    kept = [weakref.ref(cpu.compiled(scaled, factor, x)) for factor in (1, 2, 3, 1, 4, 5)]
    gc.collect()
    assert [own() is not None for own in kept] == [True, False, False, True, True, True]
    assert cpu.run(scaled, 2, x).tolist() == [2, 4]


def test_a_cache_entry_that_was_cut_short_is_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path)
    least = "jax_persistent_cache_min_compile_time_secs"
    before, sizes = jax.config.values[least], []
    jax.config.update(least, 0)
    try:
        for _ in range(2):
            monkeypatch.setattr(programs, "_entries", type(programs._entries)())
            with disk_cache():
                Programs(jax.devices("cpu")[0]).compiled(scaled, 7, np.ones(3))
            (entry,) = tmp_path.glob("compiled/*")
            sizes.append(entry.stat().st_size)
            entry.write_bytes(entry.read_bytes()[:50])
    finally:
        jax.config.update(least, before)
    assert sizes[1] > 50


def test_a_jobs_limit_on_memory_counts(tmp_path):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("0::/job/step\n")
    (step := tmp_path / "sys/fs/cgroup/job/step").mkdir(parents=True)
    (step / "memory.max").write_text("max\n")
    (step.parent / "memory.max").write_text("1000000\n")
    assert choice.host_bytes(tmp_path) == 1_000_000
