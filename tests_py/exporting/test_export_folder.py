"""What surrounds the exported arithmetic: manifests, the sketch, the report, signals and peek."""

import json
import pickle
import re

import numpy as np
import pytest
from cases import CASES, POLICY
from exported import FLAGS, Exported, pointer
from idf_component_tools.manager import ManifestManager
from platformio.package.manifest.parser import ManifestParserFactory
from platformio.package.manifest.schema import ManifestSchema
from support import assert_close, assert_refused, assert_same, normal, run, tool

import hyperdrone as hd
from hyperdrone import nn

METADATA = hd.Metadata(
    inputs=[hd.Signal("position", 3, "m"), hd.Signal("attitude", 9), hd.Signal("body rates", 10, "rad/s")],
    outputs=[hd.Signal("motors", 4)],
    control_rate=100,
)


def export(folder, model=None, **options):
    return hd.export_esp32(model or hd.Model(POLICY, (22,)), folder, quiet=True, **options)


def compile_and_run(folder, main, compiler="cc", suffix=".c"):
    (folder / f"main{suffix}").write_text(main)
    run(tool("cc"), *FLAGS, "-c", folder / "src/policy.c", "-o", folder / "policy.o")
    files = (folder / f"main{suffix}", folder / "policy.o")
    run(tool(compiler), *FLAGS[1:], "-I", folder / "src", *files, "-lm", "-o", folder / "main")
    return run(folder / "main")


def test_espressifs_manager_accepts_the_component(tmp_path):
    export(tmp_path)
    manager = ManifestManager(tmp_path, "policy")
    assert manager.validation_errors == []
    assert str(manager.load().version) == "1.0.0"


@pytest.mark.parametrize("file", ["library.json", "library.properties"])
def test_platformio_accepts_the_library(file, tmp_path):
    export(tmp_path, name="hover")
    manifest = ManifestSchema().load_manifest(
        ManifestParserFactory.new_from_file(str(tmp_path / file)).as_dict()
    )
    assert (manifest["name"], manifest["version"], manifest["headers"]) == ("hover", "1.0.0", ["hover.h"])


@pytest.mark.parametrize("name", ["policy", "n" * 64])
def test_the_arduino_library_follows_its_specification(name, tmp_path):
    export(tmp_path, name=name)
    lines = (tmp_path / "library.properties").read_text().splitlines()
    fields = dict(line.split("=", 1) for line in lines if not line.startswith("#"))
    # From the library specification 2.2, and arduino-lint's schema for it.
    rules = {
        "name": r"[A-Za-z][\w .-]{0,62}",
        "version": r"\d+\.\d+\.\d+",
        "author": ".+",
        "maintainer": ".+",
        "sentence": ".+",
        "paragraph": ".+",
        "category": "Data Processing|Device Control|Other",
        "url": r"https://[\w.-]+/\S*",
        "architectures": r"\*",
        "includes": rf"{name}\.h",
    }
    assert fields.keys() == rules.keys()
    assert [key for key, rule in rules.items() if not re.fullmatch(rule, fields[key])] == []


def test_the_component_overrides_the_projects_optimisation(tmp_path):
    export(tmp_path / "policy")
    # Stands in for ESP-IDF, whose build has a function of this name and a global -Og.
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.16)
        project(firmware C)
        add_compile_options(-Og)
        macro(idf_component_register)
            cmake_parse_arguments(ARG "" "" "SRC_DIRS;INCLUDE_DIRS" ${ARGN})
            aux_source_directory(${ARG_SRC_DIRS} sources)
            set(COMPONENT_LIB component)
            add_library(component ${sources})
            target_include_directories(component PUBLIC ${ARG_INCLUDE_DIRS})
        endmacro()
        add_subdirectory(policy)
    """)
    run(tool("cmake"), "-S", tmp_path, "-B", tmp_path / "build", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")
    run(tool("cmake"), "--build", tmp_path / "build")
    (unit,) = json.loads((tmp_path / "build/compile_commands.json").read_text())
    assert re.findall(r" -O\w", unit["command"]) == [" -Og", " -O2"]


def test_the_sketch_runs(tmp_path):
    model = hd.Model(POLICY, (22,))
    export(tmp_path, model)
    printed = compile_and_run(
        tmp_path,
        """
        #include <iostream>
        static struct {
            void begin(long) {}
            template <typename T> void print(T value, int = 0) { std::cout << value; }
            template <typename T> void println(T value) { std::cout << value << "\\n"; }
        } Serial;
        static void delay(int) {}
        static unsigned long micros() { return 0; }
        #include "examples/policy_example/policy_example.ino"
        int main() { setup(); loop(); }
        """,
        "c++",
        ".cpp",
    )
    first = float(re.fullmatch(r"output\[0\] = (\S+), microseconds = 0\n", printed)[1])
    assert first == pytest.approx(model(np.zeros((1, 1, 22))).flat[0], rel=1e-5)


def test_a_users_manifest_is_kept_and_sources_only_gets_around_it(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("mine")
    assert_refused(lambda: export(tmp_path), hd.FileError, ["CMakeLists.txt", "sources_only"])
    assert [path.name for path in tmp_path.iterdir()] == ["CMakeLists.txt"]
    assert export(tmp_path, sources_only=True).files == (
        "src/policy.h",
        "src/policy.c",
        "src/policy.manifest.json",
    )
    assert (tmp_path / "CMakeLists.txt").read_text() == "mine"


def test_the_report_is_printed_and_adds_up(tmp_path, capsys):
    report = hd.export_esp32(hd.Model(POLICY, (22,)), tmp_path)
    assert capsys.readouterr().out == f"{report}\n"
    assert all(word in str(report) for word in ("1 gru", "8,336", "1,952", "It fits"))
    assert [layer.multiply_adds for layer in report.layers] == [22 * 16, 2 * 48 * 16, 16 * 4]
    assert sum(layer.weight_bytes for layer in report.layers) == report.weight_bytes < report.flash_bytes
    assert max(layer.ram_bytes for layer in report.layers) <= report.state_bytes == report.ram_bytes
    assert report.fits and report.max_error is None


@pytest.mark.parametrize(
    ("layers", "shape", "options", "words"),
    [
        (nn.Dense(600), 500, {"target": "cortex-m4f"}, ["cortex-m4f", "1,202,400 B of flash", "1,048,576"]),
        (nn.Conv2d(8, 1), (80, 80, 1), {}, ["esp32", "B of RAM", "163,840"]),
        (nn.Dense(250), 200, {"weights_in_ram": True}, ["B of RAM", "allow_oversize"]),
    ],
)
def test_a_model_that_cannot_fit_is_refused_with_the_figures(layers, shape, options, words, tmp_path):
    model = hd.Model(layers, shape)
    assert_refused(lambda: export(tmp_path / "out", model, **options), hd.ArgumentError, words)
    assert list(tmp_path.iterdir()) == []
    report = export(tmp_path / "out", model, allow_oversize=True, **options)
    assert not report.fits and "DOES NOT FIT" in str(report)
    assert export(tmp_path / "out", model, target="generic").fits


@pytest.mark.parametrize("in_ram", [False, True])
def test_weights_stay_in_flash_unless_asked_into_ram(in_ram, tmp_path):
    policy = Exported(CASES["policy"].build(), tmp_path, optimize="-O2", weights_in_ram=in_ram)
    assert policy.self_test() == 0
    symbols = re.findall(r"^\w+ (\w+) (\w) node\d", run(tool("nm"), "-S", policy.path), re.MULTILINE)
    assert {kind in "dDbB" for _, kind in symbols} == {in_ram}
    assert policy.report.ram_bytes == policy.state_size + in_ram * sum(int(size, 16) for size, _ in symbols)


def test_peek_gives_the_steps_output_and_keeps_the_state(tmp_path):
    model = hd.Model(nn.Sequential(nn.GRU(6, auto_reset_after=3), nn.Dense(2)), (5,))
    policy, x, peeked = Exported(model, tmp_path), normal(8, 5), np.zeros(2, np.float32)
    expected = policy.episode(x)
    policy.reset()
    for observation, action in zip(x, expected, strict=True):
        for between in (observation + 1, observation):
            assert policy.library.policy_peek(pointer(policy.state), pointer(between), pointer(peeked)) == 0
        assert_same(peeked, action)
        assert_same(policy.step(observation)[1], action)


def test_metadata_travels_through_a_checkpoint_into_the_header(tmp_path):
    model = hd.Model(POLICY, (22,))
    assert model.metadata == hd.Metadata()
    model.metadata = METADATA
    model.save(tmp_path / "policy")
    loaded = hd.load(tmp_path / "policy")
    assert loaded.metadata == model.to().metadata == pickle.loads(pickle.dumps(model)).metadata == METADATA
    export(tmp_path, loaded)
    assert "body rates [10] in rad/s" in (tmp_path / "src/policy.h").read_text()
    main = """
        #include <stdio.h>
        #include "policy.h"
        int main(void) {
            printf("%d %d ", POLICY_IN_ATTITUDE, POLICY_IN_BODY_RATES);
            printf("%d %g", POLICY_OUT_MOTORS, POLICY_CONTROL_RATE_HZ);
        }\n"""
    assert compile_and_run(tmp_path, main) == "3 12 0 100"


def test_user_text_stays_text(tmp_path):
    texts = [
        "*/ int broken; /*",
        "a\n#error",
        "a\\",
        "??/",
        "A.",
        "a",
        "a_5",
        "ω",
        "\u202e\0",
        '"',
        "_",
        "x" * 256,
    ]
    model = hd.Model(nn.Tagged(nn.Dense(1), *texts), (len(texts),))
    model.metadata = hd.Metadata(inputs=[hd.Signal(text, 1, text, frame=text) for text in texts])
    export(tmp_path, model)
    header = (tmp_path / "src/policy.h").read_text(encoding="utf-8")
    macros = re.findall(r"^#define POLICY_IN_([A-Z0-9_]+) (\d+) /\* [^*\\?\n]* \*/$", header, re.MULTILINE)
    assert [int(offset) for _, offset in macros] == list(range(len(texts))) == list(range(len(dict(macros))))
    assert "\u202e" not in header
    main = '#include "policy.h"\nint main(void) { policy_state_t s; return policy_self_test(&s); }\n'
    assert compile_and_run(tmp_path, main) == ""


def test_frames_ranges_and_notes_are_comments_and_change_nothing_else(tmp_path):
    def header(metadata):
        model.metadata = metadata
        export(tmp_path, model)
        return (tmp_path / "src/policy.h").read_text(encoding="utf-8")

    def code(text):
        return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL).split()

    model = hd.Model(nn.Dense(1), (3,))
    plain = header(hd.Metadata(inputs=[hd.Signal("position", 3, "m")]))
    texts = ["*/ int broken; /*", "a\n#error", "a\r#error", "*\\\n/ broken", "*??/\n/ broken", "\u202e\0"]
    notes = {text: text for text in texts} | {"airframe": 'name = "ω"  # kg m²\r\n\n[ranges]\n'}
    signal = hd.Signal("position", 3, "m", frame="world, z up", range=(-0.5, 0.5))
    noted = header(hd.Metadata(inputs=[signal], notes=notes))
    assert "0 /* position [3] in m; from -0.5 to 0.5; frame: world, z up */" in noted
    assert '/* Note airframe: */\n/*   name = "ω"  # kg m² */\n/*   [ranges] */\n' in noted
    assert code(noted) == code(plain) and noted.replace("\n", "").isprintable()
    main = '#include "policy.h"\nint main(void) { policy_state_t s; return policy_self_test(&s); }\n'
    assert compile_and_run(tmp_path, main) == ""


def named(inputs, outputs=("y",)):
    model = hd.Model(nn.Dense(len(outputs)), (len(inputs),))
    model.metadata = hd.Metadata(inputs=[*map(hd.Signal, inputs)], outputs=[*map(hd.Signal, outputs)])
    return model


@pytest.mark.parametrize(
    "macros",
    [
        {
            "body rates": "BODY_RATES",
            "ω_z": "Z",
            "θ": "2",
            "size": "SIZE",
            "body_rates_size": "BODY_RATES_SIZE",
        },
        {"ω_z": "U03C9_Z", "z": "Z", "ω_x": "U03C9_X", "a b": "A_B"},
        {"z": "Z", "ω_z": "U03C9_Z", "z_1": "Z_1"},
        {"x+": "X_U002B", "x-": "X_U002D"},
        {"θ": "U03B8", "0": "0"},
        {"\u017f": "U017F", "s": "S"},
        {"x" * 48 + "a": "X" * 48 + "A", "x" * 48: "X" * 48},
    ],
)
def test_each_macro_is_the_offset_of_its_own_signal(macros, tmp_path):
    export(tmp_path, named(macros, macros))
    names = [f"POLICY_{side}_{macro}" for side in ("IN", "OUT") for macro in macros.values()]
    assert (
        re.findall(r"#define (POLICY_(?:IN|OUT)_\w+)", (tmp_path / "src/policy.h").read_text("utf-8"))
        == names
    )
    prints = "".join(f'printf("%d ", {name});' for name in names)
    printed = compile_and_run(
        tmp_path, f'#include <stdio.h>\n#include "policy.h"\nint main(void) {{ {prints} }}\n'
    )
    assert [*map(int, printed.split())] == [*range(len(macros))] * 2


@pytest.mark.parametrize("names", [("v", "V"), ("_a", "a"), ("_", "0"), ("ω_z", "u03c9_z", "z")])
def test_signals_that_c_cannot_tell_apart_are_refused(names, tmp_path):
    for model in (named(names), named(["x"], names)):
        words = [f'"{names[0]}" and "{names[1]}"', "rename"]
        assert_refused(lambda model=model: export(tmp_path, model), hd.ArgumentError, words)
    assert list(tmp_path.iterdir()) == []


def test_a_signal_cannot_take_a_macro_of_another_export_in_the_folder(tmp_path):
    export(tmp_path, named(["x", "ok"]))
    assert_refused(lambda: export(tmp_path, name="policy_in"), hd.FileError, ["POLICY_IN_OK", "policy.h"])


def test_bfloat16_products_are_refused(tmp_path):
    model, x = hd.Model(POLICY, (22,), matmul="bfloat16"), normal(4, 22)
    assert_refused(lambda: export(tmp_path, model), hd.ArgumentError, ['model.to(matmul="float32")'])
    assert list(tmp_path.iterdir()) == []
    full = model.to(matmul="float32")
    assert_close(Exported(full, tmp_path).episode(x), full(x[:, None])[:, 0], "float32")


@pytest.mark.parametrize(
    ("settings", "kind", "words"),
    [
        ({"inputs": [hd.Signal("x", 21)]}, hd.ShapeError, ["inputs", "21", "22"]),
        ({"outputs": [hd.Signal("x", 2)] * 2}, hd.ArgumentError, ["outputs", "twice"]),
        ({"outputs": [hd.Signal("", 4)]}, hd.ArgumentError, ["name"]),
        ({"outputs": ["a", "b", "c", "d"]}, hd.ArgumentError, ["Signal"]),
        ({"control_rate": 0}, hd.ArgumentError, ["control_rate"]),
    ],
)
def test_metadata_that_does_not_describe_the_model_is_refused(settings, kind, words):
    model = hd.Model(POLICY, (22,))
    model.metadata = METADATA
    assert_refused(lambda: setattr(model, "metadata", hd.Metadata(**settings)), kind, words)
    assert model.metadata == METADATA


def test_names_that_differ_only_in_case_cannot_share_a_folder(tmp_path):
    export(tmp_path)
    assert_refused(lambda: export(tmp_path, name="Policy"), hd.FileError, ["policy.h", "case"])
