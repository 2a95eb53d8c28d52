"""Reads what the weights do not show: the policy's class and its policy_kwargs."""

from dataclasses import dataclass
from typing import Any

from ..torch_file.arrays import number
from ..torch_file.checks import RefusalError, fields, shown
from ..torch_file.pickles import Global, is_call, mapping, name_of
from .archive import Data

_EXTRACTORS = ("FlattenExtractor", "NatureCNN", "CombinedExtractor")
_OFF_POLICY = ("CnnPolicy", "MultiInputPolicy")
_ON_POLICY = ("ActorCriticPolicy", "ActorCriticCnnPolicy", "MultiInputActorCriticPolicy")
# For each module, the family and the classes, which default to the extractors above in turn.
_MODULES = {
    "stable_baselines3.common.policies": ("ppo", _ON_POLICY),
    "stable_baselines3.sac.policies": ("sac", ("SACPolicy", *_OFF_POLICY)),
    "stable_baselines3.td3.policies": ("td3", ("TD3Policy", *_OFF_POLICY)),
    "stable_baselines3.dqn.policies": ("dqn", ("DQNPolicy", *_OFF_POLICY)),
    "sb3_contrib.common.recurrent.policies": ("recurrent", tuple(f"Recurrent{n}" for n in _ON_POLICY)),
    "sb3_contrib.tqc.policies": ("sac", ("TQCPolicy", *_OFF_POLICY)),
    "sb3_contrib.qrdqn.policies": ("qrdqn", ("QRDQNPolicy", *_OFF_POLICY)),
}
_POLICIES = {
    Global(module, name): (family, extractor)
    for module, (family, names) in _MODULES.items()
    for name, extractor in zip(names, _EXTRACTORS, strict=True)
}
_ACTIVATIONS = {
    Global("torch.nn.modules.linear", "Identity"): "identity",
    Global("torch.nn.modules.activation", "LeakyReLU"): "leaky_relu",
} | {
    Global("torch.nn.modules.activation", name): name.lower()
    for name in ("ReLU", "Tanh", "Sigmoid", "GELU", "ELU", "SiLU", "Softplus", "Mish", "Softsign")
}
# The policy_kwargs that are read here, that are visible in the weights, or that only training or the critic
# uses.
# Any other is from a version that may compute something else.
_KNOWN = {
    *("activation_fn", "features_extractor_class", "normalize_images", "squash_output", "clip_mean"),
    *("use_sde", "lstm_kwargs", "net_arch", "features_extractor_kwargs", "share_features_extractor"),
    *("lstm_hidden_size", "n_lstm_layers", "n_quantiles", "shared_lstm", "enable_critic_lstm"),
    *("ortho_init", "log_std_init", "full_std", "use_expln", "sde_net_arch", "n_critics"),
    *("optimizer_class", "optimizer_kwargs"),
}


@dataclass(frozen=True)
class Settings:
    family: str
    on_policy: bool
    extractor: str
    activation: str
    normalize_images: bool
    squash_output: bool
    use_sde: bool
    clip_mean: float


def read_settings(data: Data, problems: list[str]) -> Settings | None:
    """Add what is unsupported to `problems`. Return None if that hides the layout of the weights."""
    cls, kwargs = data.get("policy_class"), mapping(data.get("policy_kwargs") or {}, "policy_kwargs")
    if cls is None:
        raise RefusalError("its data names no policy_class")
    family, extractor = _POLICIES.get(cls, ("", "")) if isinstance(cls, Global) else ("", "")
    if family:
        problems += [f"the policy argument {shown(name)}" for name in kwargs if name not in _KNOWN]
    else:
        problems.append(f"the policy class {name_of(cls)}")
    if "features_extractor_class" in kwargs:
        extractor = _extractor(kwargs["features_extractor_class"], problems)
    on_policy = family in ("ppo", "recurrent")
    activation = "tanh" if on_policy else "relu"
    if "activation_fn" in kwargs:
        activation = _activation(kwargs["activation_fn"], problems)
    for name, value in mapping(kwargs.get("lstm_kwargs") or {}, "lstm_kwargs").items():
        if value and name not in ("dropout", "bias"):
            problems.append(f"the LSTM argument {shown(name)}")
    if not family or not extractor:
        return None
    return Settings(
        family,
        on_policy,
        extractor,
        activation,
        normalize_images=_flag(kwargs.get("normalize_images", True), "normalize_images"),
        squash_output=_flag(kwargs.get("squash_output", family in ("sac", "td3")), "squash_output"),
        use_sde=_flag(data.get("use_sde"), "use_sde"),
        clip_mean=number(kwargs.get("clip_mean", 2.0), "clip_mean"),
    )


def _flag(value: object, what: str) -> bool:
    return value is not None and bool(number(value, what))


def _extractor(cls: object, problems: list[str]) -> str:
    for name in _EXTRACTORS:
        if cls == Global("stable_baselines3.common.torch_layers", name):
            return name
    problems.append(f"the features extractor {name_of(cls)}")
    return ""


def _activation(value: Any, problems: list[str]) -> str:
    what, cls, positional, options = "activation_fn", value, (), {}
    if is_call(value, Global("functools", "partial")):
        cls, positional, keywords = fields(value.state, 3, what)
        options = {k: v for k, v in mapping(keywords or {}, what).items() if k != "inplace"}
    name = _ACTIVATIONS.get(cls) if isinstance(cls, Global) and not positional else None
    if name == "gelu" and options == {"approximate": "tanh"}:
        return "gelu_tanh"
    if name and not options:
        return name
    problems.append(f"the activation {name_of(value)}")
    return "identity"  # so that the weights can still be checked
