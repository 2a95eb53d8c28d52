"""Whether an export would link and flash: each chip's limits, and the conditions within them."""

import pytest
from support import assert_refused

import hyperdrone as hd
from hyperdrone import nn

KIB = 1024

# From the linker scripts of ESP-IDF and PX4.
REGIONS = {
    "esp32s2": 0x3FFDE000 - 0x3FFB0000 - 2 * 0x2000,
    "esp32s3": 0x403CB700 - 0x40378000,
    "esp32c3": 0x403CE710 - 0x4037C000 - 0x4000,
    "esp32c6": 0x4086E610 - 0x40800000,
    "esp32p4": 0x80000 - 0x20000,
    "cortex-m7": 0x2007C000 - 0x20020000,
}


def export(model, folder, target, **options):
    return hd.export_esp32(model, folder, target=target, quiet=True, **options)


def needing_ram(size):
    """A model whose state is its input, and a few bytes."""
    return hd.Model(nn.Mean(), (size // 4,))


def needing_flash(kibibytes):
    return hd.Model(nn.Dense(kibibytes), (255,))


@pytest.mark.parametrize("target", REGIONS)
def test_a_state_must_lie_in_the_linkers_region(target, tmp_path):
    region = REGIONS[target]
    report = export(needing_ram(region - 2 * KIB), tmp_path, target)
    assert report.fits and region - 2 * KIB <= report.state_bytes <= report.ram_limit == region // KIB * KIB
    words = [target, f"{report.ram_limit:,}", "heap", "allow_oversize"]
    assert_refused(lambda: export(needing_ram(region), tmp_path, target), hd.ArgumentError, words)


def test_an_int16_refusal_says_what_would_help(tmp_path):
    def refused(model, words, **options):
        options |= {"precision": "int16"}
        assert_refused(lambda: export(model, tmp_path, "cortex-m4f", **options), hd.ArgumentError, words)

    refused(needing_ram(130 * KIB), ["int16 saves no RAM", "smaller"])
    model = needing_flash(160)
    refused(model, ["Without weights_in_ram", "4 bytes", "tolerance="], tolerance=1e-4, weights_in_ram=True)
    assert export(model, tmp_path, "cortex-m4f", precision="int16", weights_in_ram=True).fits


def test_a_state_that_crowds_out_esp_idf_is_not_said_to_fit(tmp_path):
    roomy = export(needing_ram(268 * KIB), tmp_path, "esp32s3")
    assert roomy.conditions == () and str(roomy).endswith("It fits.")
    tight = export(needing_ram(270 * KIB), tmp_path, "esp32s3")
    (condition,) = tight.conditions
    assert f"{333 * KIB - tight.ram_bytes:,} B of static RAM" in condition
    assert tight.fits and condition in str(tight) and "It fits" not in str(tight)


def test_weights_that_leave_room_for_esp_idf_fit_the_default_partition(tmp_path):
    report = export(needing_flash(760), tmp_path, "esp32")
    assert report.conditions == () and str(report).endswith("It fits.")


@pytest.mark.parametrize(
    ("target", "kibibytes", "words"),
    [
        ("esp32", 768, ["1 MB app partition is too small", "least 1088K", "least 2 MB"]),
        ("esp32c3", 1730, ["least 2048K", "least 4 MB"]),
        ("cortex-m4f", 1000, ["The code must fit"]),
        ("cortex-m7", 8, ["41 KiB of flash", "PX4"]),
    ],
)
def test_the_report_says_what_the_flash_needs(target, kibibytes, words, tmp_path):
    report = export(needing_flash(kibibytes), tmp_path, target)
    (condition,) = report.conditions
    assert all(word in condition for word in words), condition
    assert report.fits and condition in str(report) and "It fits" not in str(report)
