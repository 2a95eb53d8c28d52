"""Holds the public Python, Go, C and command-line surface against its listing in api/."""

import pytest
from surface import SURFACES, _function, listed

import hyperdrone as hd
from hyperdrone._model.model import SHORTCUT_METHODS


@pytest.mark.parametrize("name", SURFACES)
def test_the_surface_is_as_listed(name):
    promised, present = listed(name), set(SURFACES[name]())
    gone, new = ("\n".join(sorted(lines)) for lines in (promised - present, present - promised))
    assert not gone, f"Users may depend on these, which are gone or changed:\n{gone}"
    assert not new, f"Make these private, or promise them for good with `make surface`:\n{new}"


@pytest.mark.parametrize("name", ["evaluate", "evaluate_step"])
def test_a_shortcut_declares_the_signature_of_the_method_behind_it(name):
    assert list(_function(name, getattr(hd.Model, name))) == list(_function(name, SHORTCUT_METHODS[name]))


@pytest.mark.parametrize(
    ("changed", "compatible"),
    [
        (lambda a, b=1, d=3, *, c=2: 0, True),
        (lambda a, b=1, *, d=3, c=2: 0, True),
        (lambda a, d=3, b=1, *, c=2: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, b=0, *, c=2: 0, False),
        (lambda x, b=1, *, c=2: 0, False),
        (lambda a, b=1: 0, False),
    ],
)
def test_only_a_compatible_signature_keeps_every_line(changed, compatible):
    assert (set(_function("f", lambda a, b=1, *, c=2: 0)) <= set(_function("f", changed))) == compatible
