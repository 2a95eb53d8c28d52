"""Selectors, which choose the parameters that an optimizer updates or decays.

`Every(Category("weights"), Not(Only("encoder")))` is all weights outside `nn.Tagged(..., "encoder")`.
`Model.select` lists what a selector chooses.
"""

from . import _bridge
from ._training.selectors import All, Any, Category, Every, Not, Only, ParameterGroup, Selector

__all__ = ["All", "Any", "Category", "Every", "Not", "Only", "ParameterGroup", "Selector"]
_bridge.publish(globals())
