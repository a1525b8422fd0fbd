"""Repeat a forward pass with perturbed sites, recomputing only what the perturbation affects.

Modules call `visit_site` at each site and `compute_once` around expensive work. Both are no-ops outside a
`ForwardReplay`, so any architecture built from those modules can be perturbed.
"""

from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import Any, Generic, TypeVar, TypeVarTuple

import torch
from torch import Tensor

from adwhy.nn.devices import get_random_state, restore_random_state
from adwhy.nn.perturbation_sites import PerturbationSite

Result = TypeVar("Result")
Inputs = TypeVarTuple("Inputs")

_active_replay: ContextVar["ForwardReplay[Any] | None"] = ContextVar("replay", default=None)


def visit_site(site: PerturbationSite) -> Tensor:
    """Return the site's values, transformed by the active replay if there is one."""
    replay = _active_replay.get()
    return site.values if replay is None else replay._visit_site(site)


def compute_once(compute: Callable[[*Inputs], Result], *inputs: *Inputs) -> Result:
    """Return `compute(*inputs)`, cached across the active replay's passes by the identity of `inputs`."""
    replay = _active_replay.get()
    return compute(*inputs) if replay is None else replay._compute_once(compute, *inputs)


class ForwardReplay(Generic[Result]):
    """Every pass uses the same dropout masks, so passes differ only by their perturbation."""

    def __init__(self, forward: Callable[[], Result], site_type: type[PerturbationSite]) -> None:
        self._forward, self._site_type = forward, site_type
        self._initial_random_state: list[Tensor] = []
        self._cache: dict[Hashable, tuple[Any, list[Tensor], object]] = {}
        self.sites: list[PerturbationSite] = []
        """The sites of `site_type` that the last pass visited, in order."""

    def run_transformed(self, transform: Callable[[int, PerturbationSite], Tensor]) -> Result:
        """Run one pass, replacing each site's values with `transform(site_index, site)`."""
        self._transform, self.sites = transform, []
        current_random_state = get_random_state()
        self._initial_random_state = self._initial_random_state or current_random_state
        restore_random_state(self._initial_random_state)
        token = _active_replay.set(self)
        try:
            return self._forward()
        finally:
            _active_replay.reset(token)
            if self._initial_random_state is not current_random_state:  # Only the first pass advances the state.
                restore_random_state(current_random_state)

    def run_shifted(self, shifts: Sequence[Tensor]) -> Result:
        return self.run_transformed(lambda index, site: site.apply_shift(shifts[index]))

    def run_unperturbed(self) -> tuple[Result, list[Tensor]]:
        """Return the clean result, and the zero shifts with respect to which it can be differentiated."""
        zero_shifts: list[Tensor] = []

        def apply_zero_shift(_: int, site: PerturbationSite) -> Tensor:
            zero_shifts.append(torch.zeros_like(site.values, requires_grad=True))
            return site.apply_shift(zero_shifts[-1])

        return self.run_transformed(apply_zero_shift), zero_shifts

    def _visit_site(self, site: PerturbationSite) -> Tensor:
        if not isinstance(site, self._site_type):
            return site.values
        self.sites.append(site)
        return self._transform(len(self.sites) - 1, site)

    def _compute_once(self, compute: Callable[[*Inputs], Any], *inputs: *Inputs) -> Any:
        key = (compute, *map(id, inputs))
        if key in self._cache:
            result, random_state, _ = self._cache[key]
            restore_random_state(random_state)
            return result
        site_count = len(self.sites)
        result = compute(*inputs)
        if len(self.sites) == site_count:
            self._cache[key] = result, get_random_state(), inputs  # Keeps `inputs` alive, so their IDs stay unique.
        return result
