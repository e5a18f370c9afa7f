import gc
import weakref

import jax
import numpy as np
import pytest

from rtmpt_jax.devices import choice, program_cache, programs
from rtmpt_jax.devices.pools import _enlarged
from rtmpt_jax.devices.program_cache import cached
from rtmpt_jax.devices.programs import Programs
from tests.cases import SMALL, planned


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


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Whether a program had to be built, by a process that has none in memory."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path)

    def had_to_build(step, static, *arguments):
        built = []
        monkeypatch.setattr(programs, "_entries", type(programs._entries)())
        monkeypatch.setattr(
            programs,
            "cached",
            lambda recipe, device, build: cached(
                recipe, device, lambda: built.append(1) or build()
            ),
        )
        return Programs(jax.devices("cpu")[0]).run(step, static, *arguments), bool(built)

    return had_to_build


def test_a_stored_program_serves_only_the_same_step_static_and_shapes(builds, monkeypatch):
    rows = np.arange(2.0)
    for size, values, is_new in [
        (3, rows, True),
        (3, rows + 1, False),
        (4, rows, True),
        (3, rows[:1], True),
        (3, rows.astype(np.float32), True),
    ]:
        result, built = builds(_enlarged, size, values)
        assert built == is_new
        assert result.tolist() == [*values, *[0] * (size - len(values))]
    monkeypatch.setattr(program_cache, "_setting", lambda device: "another release")
    assert builds(_enlarged, 3, rows)[1]
    assert [builds(scaled, 2, rows)[1] for _ in range(2)] == [True, True]  # not the package's


def test_models_share_a_program_only_if_they_are_alike():
    def file(model=SMALL, **options):
        target = planned(model, 3, 10, **options).target
        before = program_cache._file_for(target, jax.devices("cpu")[0])
        _ = target.dimensions, hash(target)  # which it caches
        assert before == program_cache._file_for(target, jax.devices("cpu")[0])
        return before

    others = [
        file(SMALL.restrict("d = 0.4")),
        file(SMALL.restrict("d = 0.41")),
        file(contaminants=True),
        file(motor_times="student"),
        file(process_times="diffusion"),
    ]
    assert file() == file()
    assert len({None, file(), *others}) == 2 + len(others)


def test_a_stored_program_that_was_cut_short_is_written_again(builds, tmp_path):
    builds(_enlarged, 3, np.ones(2))
    (file,) = tmp_path.glob("compiled/*")
    file.write_bytes(file.read_bytes()[:50])
    assert [builds(_enlarged, 3, np.ones(2))[1] for _ in range(2)] == [True, False]


def test_a_cache_that_cannot_be_written_stops_nothing(builds, tmp_path):
    (tmp_path / "compiled").write_text("a file in the folder's place")
    assert builds(_enlarged, 3, np.ones(2))[0].tolist() == [1, 1, 0]


def test_a_jobs_limit_on_memory_counts(tmp_path):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("0::/job/step\n")
    (step := tmp_path / "sys/fs/cgroup/job/step").mkdir(parents=True)
    (step / "memory.max").write_text("max\n")
    (step.parent / "memory.max").write_text("1000000\n")
    assert choice.host_bytes(tmp_path) == 1_000_000
