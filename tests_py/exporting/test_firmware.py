"""Exports, cross-compiled and run on emulated cores."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from benchmarks.firmware import measure
from cases import (
    ABOVE_ONE,
    ACTIVATIONS,
    FRAMES,
    FUNCTIONS,
    LENGTHS,
    STACKED,
    Case,
    generated_kernels,
    layer_types,
)
from policies import EXAMPLE_TOLERANCE, RAPTOR, policy_path, read_example
from support import assert_close, require_core, tool
from support import run as run_command

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone._verify import CHIP_CORES, Export, RunError, build, find_export, run, run_export

STACK_LIMIT = 512
INT16_TOLERANCE = 5e-3
STEPS = (9, 1)
WARNINGS = ("-Wall", "-Wextra", "-Werror", "-Wdouble-promotion")


def flat(*layers):
    return nn.Sequential(*layers, nn.Flatten())


# Branches are side by side rather than in a chain, so that no layer's error is damped by the next.
MODELS = {
    "vectors": Case(
        nn.Sequential(
            nn.Standardize(clip=2),
            nn.Parallel(
                *(nn.Dense(units, name) for units, name in enumerate(ACTIVATIONS, 1)),
                nn.Sequential(nn.Tagged(nn.MLP(6, (29, 9)), "actor"), nn.SampleAndSquash()),
                nn.Sequential(nn.Residual(nn.Shared(nn.Dense(7), "a"), "tanh"), nn.Frozen(nn.LayerNorm())),
                nn.Graph(
                    nn.BatchNorm(), ABOVE_ONE, nn.Divide(), nn.Multiply(), inputs=[[0], [0], [1, 2], [3, 0]]
                ),
                nn.Sequential(nn.Slice(1, 5), nn.Softmax()),
                nn.Sequential(nn.ScaleShift(0.7, 0.1), nn.TD3Sampling()),
                nn.Parallel(nn.Clip(-0.5, 1), nn.Activation("gelu"), head=nn.Add("silu"), separate=True),
                nn.Parallel(nn.LearnedVector(3), nn.Slice(-1), head=nn.Concatenate(), separate=True),
            ),
        ),
        (7,),
        STEPS,
    ),
    "math": Case(nn.Parallel(FUNCTIONS, LENGTHS, FRAMES), (5,), STEPS),
    "tokens": Case(
        nn.Sequential(
            nn.Select(
                nn.Parallel(nn.Dense(1), nn.Attention(2, causal=True), nn.Dense(4), separate=True), [1, 2]
            ),
            nn.MatMul(transpose_b=True),
        ),
        (3, 4),
        STEPS,
    ),
    "recurrent": Case(
        nn.Parallel(
            STACKED,
            nn.LSTM(7, learn_initial_state=True, auto_reset_after=4),
            nn.Sequential(flat(nn.Slice(-1), nn.Embedding(6, 3)), nn.GRU(5)),
            nn.ArgMax(),
            flat(nn.Dense(6), nn.Unflatten((3, 2)), nn.Scan(nn.GRU(3)), nn.Scan(nn.LSTM(2))),
            inputs=((0,), (0,), (1,), (1,), (0,)),
        ),
        [(5,), (2,)],
        STEPS,
        indices={1: 6},
    ),
    "images": Case(
        nn.Parallel(
            flat(nn.Conv2d(13, 3, 2, 1, "relu", "batch"), nn.MaxPool2d(3, 2, 1)),
            flat(nn.Conv2d(3, (2, 3), 2, 0, "silu", "layer"), nn.Upsample2d(size=(4, 3))),
            flat(nn.ResNetBlock(5, 2), nn.AvgPool2d(2), nn.Pad2d((1, 0, 0, 1), 0.5), nn.Transpose((2, 1, 0))),
            flat(nn.Conv2d(4, 3, 2, 2, "relu", groups=2, dilation=2)),
            flat(nn.Conv2d(6, 1), nn.Conv2d(26, (2, 3), (3, 2), 1, groups=2, dilation=(1, 2))),
            generated_kernels(5, 3, 3),
            generated_kernels(4, 3, 2, 3),
            inputs=((0,), (0,), (0,), (0,), (0,), (0, 1), (0, 1)),
        ),
        [(7, 6, 2), (4,)],
        STEPS,
    ),
}


@dataclass(frozen=True)
class Exported:
    folder: Path
    report: hd.ExportReport
    inputs: np.ndarray
    expected: np.ndarray

    def check(self, result):
        assert result.self_test == 0 and not result.codes.any()
        if self.report.precision == "int16":
            assert np.abs(result.outputs - self.expected).max() <= INT16_TOLERANCE
        else:
            assert_close(result.outputs, self.expected, "float32", scale=1)
        assert result.state_bytes == self.report.state_bytes


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @cache
    def export(name, precision, target):
        case, folder = MODELS[name], tmp_path_factory.mktemp(name)
        model = case.build()
        x = case.inputs(model)
        options = {"target": target, "precision": precision, "quiet": True}
        if precision == "int16":
            others = [case.inputs(model, seed) for seed in range(1, 40)]
            options["calibration"] = tuple(np.concatenate(parts, 1) for parts in zip(*others, strict=True))
        report = hd.export_esp32(model, folder, **options)
        rows = np.concatenate([part.reshape(len(part), -1) for part in x], axis=1)
        return Exported(folder, report, rows, model.to(dtype="float64")(x).reshape(len(rows), -1))

    return lambda name, precision, core: export(name, precision, target_of(core))


def target_of(core):
    require_core(core)
    return core if core == "cortex-m7" else measure.CHIPS.get(core, "esp32")


def symbols(path):
    """Map each name to nm's letter for its section, and its size."""
    rows = [line.split() for line in run_command(tool("nm"), "--portability", path).splitlines()]
    return {row[0]: (row[1].lower(), int(row[3], 16) if len(row) > 3 else 0) for row in rows}


def forbidden(names):
    """Return the helpers for double arithmetic, and the heap."""
    pattern = r"^__[a-z]+df(\d|sf2|[sd]i)$|^__float\w+df$|^__aeabi_(c?d|\w+2d$)|alloc|sbrk"
    return {name for name in names if re.search(pattern, name)}


def writable_bytes(path):
    _, data, bss = run_command(tool("size"), path).splitlines()[1].split()[:3]
    return int(data) + int(bss)


def test_the_models_cover_every_layer():
    public = {getattr(nn, name) for name in nn.__all__} - {nn.Layer}
    covered = layer_types(tuple(case.layers for case in MODELS.values()))
    # No chip holds a ResNet-18, which is built of covered layers.
    assert public - covered == {nn.ResNet18}


@pytest.mark.parametrize("core", CHIP_CORES)
@pytest.mark.parametrize("precision", ["float32", "int16"])
@pytest.mark.parametrize("name", MODELS)
def test_every_layer_runs_on_every_core_within_its_memory(name, precision, core, exported, tmp_path):
    export = exported(name, precision, core)
    firmware = build(find_export(export.folder), tmp_path, core=core, flags=WARNINGS)
    result = run(firmware, export.inputs)
    export.check(result)
    print(f"{name}, {precision}, {core}: off by {np.abs(result.outputs - export.expected).max():.2g}")
    assert 0 < result.stack_bytes < STACK_LIMIT
    assert (result.instructions is not None) == firmware.countable
    assert firmware.countable or core == "xtensa"

    linked = symbols(firmware.program)
    assert linked["state"] == ("b", export.report.state_bytes)
    assert writable_bytes(firmware.object_file) == 0
    assert not forbidden(linked)


@pytest.mark.parametrize("core", CHIP_CORES)
@pytest.mark.parametrize("precision", ["float32", "int16"])
def test_the_report_gives_the_weight_bytes_of_the_linked_binary(precision, core, exported, tmp_path):
    for name in MODELS:
        export = exported(name, precision, core)
        # Optimised code may turn a short array into immediates.
        firmware = build(find_export(export.folder), tmp_path, core=core, optimize="0")
        source = (export.folder / "src" / "policy.c").read_text()
        linked = symbols(firmware.program)
        arrays = {name: linked[name] for name in re.findall(r"^static const \w+ (\w+)\[", source, re.M)}
        assert {section for section, _ in arrays.values()} <= {"r", "t"}
        assert sum(size for _, size in arrays.values()) == export.report.flash_bytes
        weights = sum(size for name, (_, size) in arrays.items() if not name.startswith("test_"))
        assert weights == export.report.weight_bytes


@pytest.mark.parametrize("precision", ["float32", "int16"])
@pytest.mark.parametrize("name", MODELS)
def test_the_host_build_is_clean_under_the_sanitizers(name, precision, exported):
    export = exported(name, precision, "host")
    export.check(run_export(export.folder, export.inputs, optimize="1", sanitize=True))


@pytest.mark.parametrize("core", ["xtensa", "xtensa-windowed"])
@pytest.mark.parametrize("assembly", [True, False])
@pytest.mark.parametrize("name", ["vectors", "images"])
def test_xtensa_assembly_and_its_fallback_run_in_both_conventions(name, assembly, core, exported, tmp_path):
    export = exported(name, "float32", core)
    defines = [] if assembly else ["POLICY_NO_ASSEMBLY"]
    firmware = build(find_export(export.folder), tmp_path, core=core, defines=defines)
    export.check(run(firmware, export.inputs))
    code = firmware.object_file.with_suffix(".s").read_text()
    assert ("madd.s" in code) == assembly
    assert ("retw" in code) == (core == "xtensa-windowed")


@pytest.mark.parametrize("core", [*CHIP_CORES, "cortex-m7"])
@pytest.mark.parametrize("precision", ["float32", "int16"])
def test_raptor_follows_its_example_and_survives_bad_inputs(precision, core, tmp_path):
    path = policy_path(RAPTOR)
    x, y = read_example(path)
    calibration = x[:, 1:] if precision == "int16" else None
    hd.export_esp32(
        hd.load(path), tmp_path, target=target_of(core), precision=precision, calibration=calibration
    )
    bad = [100, 301]
    inputs = np.insert(x[:, 0], [100, 300], 0, axis=0)
    inputs[bad, [0, 21]] = np.nan, -np.inf
    result = run_export(tmp_path, inputs, core=core)
    assert result.self_test == 0 and result.stack_bytes < STACK_LIMIT
    assert np.flatnonzero(result.codes).tolist() == bad and np.isnan(result.outputs[bad]).all()
    error = np.abs(np.delete(result.outputs, bad, axis=0) - y[:, 0]).max()
    print(f"RAPTOR, {precision}, {core}: off by {error:.2g}")
    assert error <= (INT16_TOLERANCE if precision == "int16" else EXAMPLE_TOLERANCE)


def fake_export(folder, step, size=1):
    """Write an export whose step is the given C, to test the harness itself."""
    (folder / "src").mkdir(parents=True)
    (folder / "src" / "fake.h").write_text(
        f"#define FAKE_INPUT_SIZE {size}\n#define FAKE_OUTPUT_SIZE {size}\ntypedef int fake_state_t;\n"
        "void fake_reset(int *); int fake_self_test(int *); int fake_step(int *, const float *, float *);\n"
    )
    (folder / "src" / "fake.c").write_text(
        "#include <math.h>\nvoid fake_reset(int *state) {} int fake_self_test(int *state) { return 7; }\n"
        f"int fake_step(int *state, const float *x, float *y) {{ {step}; return 0; }}\n"
    )
    return Export(header=folder / "src" / "fake.h", input_size=size, output_size=size)


@pytest.mark.parametrize("core", [*CHIP_CORES, "cortex-m7"])
def test_the_harness_counts_instructions_and_stack_exactly(core, tmp_path):
    require_core(core)
    step = (
        "volatile int deep[150]; deep[*state + 1] = 0; if (*(const int *)x) {" + '__asm__("nop");' * 100 + "}"
    )
    result = run_export(fake_export(tmp_path, step), np.tile([0, 1], 20), core=core)
    assert result.self_test == 7 and 590 <= result.stack_bytes <= 640
    short, long = set(result.instructions[::2]), set(result.instructions[1::2])
    assert len(short) == len(long) == 1
    assert short.pop() < 25 and 100 < long.pop() < 125


def test_the_harness_gives_xtensa_the_high_half_of_a_product_as_one_instruction(tmp_path):
    require_core("xtensa")
    edges = [0, 1, 0xFFFF, 0x10000, 2**31 - 1, 2**31, 2**32 - 1]
    pairs = np.uint32([(a, b) for a in edges for b in edges])
    x = np.concatenate([pairs, np.random.default_rng(0).integers(2**32, size=(200, 2), dtype="u4")])

    def run(signed, unsigned):
        step = f"""const int *a = (const int *)x; int *b = (int *)y;
            __asm__("{signed} %0, %1, %2" : "=r"(b[0]) : "r"(a[0]), "r"(a[1]));
            __asm__("{unsigned} %0, %1, %2" : "=r"(b[1]) : "r"(a[0]), "r"(a[1]))"""
        return run_export(fake_export(tmp_path / signed, step, 2), x.view("f4"), core="xtensa")

    high = run("mulsh", "muluh")
    assert np.array_equal(high.outputs.view("i4")[:, 0], x.view("i4").prod(axis=1, dtype="i8") >> 32)
    assert np.array_equal(high.outputs.view("u4")[:, 1], x.prod(axis=1, dtype="u8") >> 32)
    assert np.array_equal(high.instructions, run("mull", "mull").instructions)
    with pytest.raises(RunError, match="stopped on xtensa"):
        run_export(fake_export(tmp_path / "illegal", '__asm__(".byte 0, 0, 0")'), [0], core="xtensa")


def test_the_harness_reports_a_stray_write_and_a_hang(tmp_path):
    require_core("host"), require_core("rv32imc")
    with pytest.raises(RunError, match=r"Sanitizer|runtime error"):
        run_export(fake_export(tmp_path / "stray", "y[1] = 0"), [0], sanitize=True)
    with pytest.raises(RunError, match="did not finish"):
        run_export(fake_export(tmp_path / "hang", "for (;;) {}"), [0], core="rv32imc", timeout=0.5)


def test_the_harnesss_xtensa_libm_agrees_with_the_pcs(tmp_path):
    require_core("host"), require_core("xtensa")
    calls = ["expf", "expm1f", "tanhf", "log1pf", "erfcf", "sqrtf", "3 / "]
    folder = fake_export(tmp_path, ";".join(f"y[{i}] = {f}(x[{i}])" for i, f in enumerate(calls)), len(calls))
    x = np.concatenate([np.linspace(0, 12, 3001), np.linspace(12, 110, 500), np.geomspace(1e-44, 3e38, 500)])
    x = np.concatenate([x, -x, [np.inf, -np.inf, np.nan]])[:, None].repeat(len(calls), 1)
    ours, theirs = (run_export(folder, x, core=core).outputs for core in ("xtensa", "host"))
    np.testing.assert_allclose(ours, theirs, rtol=6e-7, atol=1e-44)


def test_the_harnesss_xtensa_atan2_agrees_with_numpys(tmp_path):
    require_core("xtensa")
    turn, sides = np.linspace(-np.pi, np.pi, 2001), [0.0, -0.0, 1e-20, -1e10, 1.0, -1.0]
    x = np.float32([*zip(np.sin(turn), np.cos(turn), strict=True), *((a, b) for a in sides for b in sides)])
    folder = fake_export(tmp_path, "y[0] = y[1] = atan2f(x[0], x[1])", 2)
    np.testing.assert_allclose(
        run_export(folder, x, core="xtensa").outputs[:, 0], np.arctan2(*x.T), rtol=6e-7
    )
