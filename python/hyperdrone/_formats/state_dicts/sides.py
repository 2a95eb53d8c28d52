"""Tells by its name whether a tensor can act on the deterministic action."""

import re

_OTHER = re.compile(
    r"(^|_)(critics?\d?|discriminator|teacher|optim\w*|scheduler|rewards?|returns?|loss(es)?|rng"
    r"|log_alpha|log_ent_coef|epoch|iter|iteration|global_step)(_|$)"
    # "target" alone may be the place to which a drone flies.
    r"|(^|_)target_(actor|policy|q)(_|$)|(actor|policy|q|net|network)_targ(et)?(_|$)"
)
# These count only for a module. A tensor named "max_value" or "v" may well scale an observation.
_OTHER_MODULE = re.compile(
    r"(^|_)(value|vf|qf\d?|q\d)(_|\d|$)|^(amp|rnd|disc|opt|ret)(_|$)|^(fc_?)?v(_net|_head|_layer)?$"
    r"|^target_net"
)
_SHARED = re.compile(
    r"(actor|policy|shared)_?(and_)?(critic|value)|(critic|value)_?(and_)?(actor|policy|shared)"
)
_ACTOR = re.compile(r"(actor|student)(_[a-z_]+)?")
_NOISE = re.compile(r"(^|[._])log_?(std|sigma)s?([._]|$)")


def is_off_path(name: str) -> bool:
    """Critics, targets, optimizers and exploration noise are. Whatever else lies in an actor is not."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    parts = _SHARED.sub("agent", words).split(".")
    for count, part in enumerate(parts, 1):
        if _OTHER.search(part) or (count < len(parts) and _OTHER_MODULE.search(part)):
            return True
        if _ACTOR.fullmatch(part):
            break
    return bool(_NOISE.search(words))
