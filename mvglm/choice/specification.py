"""A choice model of a sample. This is the conditional logit; the others extend it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.choice.data.opt_out import in_words
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.data.sets import Sets
from mvglm.choice.encoder import SetColumns, SetEncoder
from mvglm.choice.kernel import ChoiceKernel, ChoiceProbabilities, SetBlock
from mvglm.choice.logit import LogitKernel
from mvglm.choice.unchosen import fit_without_unchosen
from mvglm.core.kernel import Block, Kernel
from mvglm.core.maximise import at_infinity, in_the_limit, maximise
from mvglm.core.parts import NoRows, Parts, single_threaded_blas
from mvglm.core.problem import Optimum, Problem
from mvglm.core.rank import Unwhitened
from mvglm.core.separation import Recession
from mvglm.core.subspace import Subspace
from mvglm.data.groups import Groups
from mvglm.data.labels import find_label, label_index
from mvglm.data.learnt import is_few
from mvglm.data.screening import whole_numbers
from mvglm.data.table import Labels
from mvglm.errors import Caution, DataError, ModelError, counted, listing
from mvglm.inference.constraints import Constraints
from mvglm.inference.iia import dropped_outcomes
from mvglm.inference.parameters import Name, Parameters
from mvglm.inference.specification import (
    Meaning,
    Specification,
    aliasing_cautions,
    one_level_cautions,
)
from mvglm.inference.variables import Variables

K = TypeVar("K", bound=Kernel)


class ChoiceSpec(Specification):
    """Utilities that are linear in the parameters, with independent Gumbel errors."""

    title = "Conditional logit model"
    sample: ChoiceSample
    is_logit = True  # whether the odds of two alternatives are free of the others
    # Whether the errors' distribution tells the alternatives apart, as nests do.
    errors_by_alternative = False
    table_note = ""  # on the tests in its table of estimates
    ordered = False  # whether the order of the alternatives is part of the model

    def __init__(self, sample: ChoiceSample, ref: Any, whitened: bool = True) -> None:
        self.sample, self.learnt = sample, sample.learnt
        self.alternatives, self.response_name = sample.alternatives, sample.response.name
        self.nobs = sample.totals.subjects
        self.mean_weight = sample.totals.weight / self.nobs
        self.chooser_ids, self.data_in_words = sample.case, _data_in_words(sample)
        self.ref: int = self._reference(ref) if sample.has_rows else self.learnt["sets"]["ref"]
        self.equations = list(compress(self.alternatives, sample.offered))
        columns = SetColumns(sample, self.ref)
        self.terms, self.designs = dict(columns.terms), [part.design for part in columns.parts]
        if whitened and sample.can_whiten:
            self.encoder = SetEncoder.learn(columns, sample)
        else:
            self.encoder = SetEncoder(columns, Unwhitened.of(len(columns.names)), sample.offset)
        whitening = self.encoder.whitening
        kept = zip(columns.names, whitening.kept, strict=True)
        names = [name._replace(aliased=not is_kept) for name, is_kept in kept]
        self.parameters = self.linear = Parameters(names, whitening.coefficients, whitening.factor)
        self.n_columns = k = len(whitening.transform)
        unchosen = self.learnt.recall(  # the constants come first
            "unchosen", lambda: np.flatnonzero(sample.tally.preferred[columns.constants] == 0)
        )
        self.unchosen = [names[at].equation for at in unchosen]
        rays = -whitening.factor[:, unchosen]
        self.logit: Problem[ChoiceKernel] = Problem(
            LogitKernel(n_columns=k),
            sample.blocks(lambda: self.encoder.blocks_of(sample.parts)),
            Subspace.whole(k),
            (np.zeros(k),),
            shortcut=partial(fit_without_unchosen, rays) if len(unchosen) else None,
        )

    @property
    def sets(self) -> Sets:
        return self.sample.sets

    def holding(self, sets: Sets | None = None) -> Self:
        """The same model with only these sets, or none, so that it can travel to workers.

        It knows of the rows only what has been asked already.
        """
        spec = copy(self)
        spec.sample = self.sample.holding(sets)
        for name, value in vars(self).items():
            if isinstance(value, Problem):
                vars(spec)[name] = replace(value, blocks=NoRows())
            elif isinstance(value, ChoiceSpec) and value is not self:
                vars(spec)[name] = value.holding(sets)
        spec.variables = copy(self.variables)
        spec.variables.sample = spec.sample
        return spec

    def _reference(self, ref: Any) -> int:
        sample, usable = self.sample, self.sample.tally.preferred > 0
        if ref is None:  # not the opt-out, which is to have a constant
            others = np.array([label != sample.opt_out for label in self.alternatives])
            return int(np.flatnonzero(usable & others if (usable & others).any() else usable)[-1])
        position = find_label("ref", ref, self.alternatives)
        has_constants = sample.formulas[""].has_intercept and sample.labelled
        if not usable[position] and (has_constants or not sample.offered[position]):
            raise DataError(
                f"Nobody chose ref={ref!r}, so every constant would be infinite. Choose another, "
                f"such as ref={self.alternatives[sample.chosen.argmax()]!r}."
            )
        return position

    def unwhitened(self) -> ChoiceSpec:
        return ChoiceSpec(self.sample, self.alternatives[self.ref], whitened=False)

    # What the other choice models change

    @cached_property
    def problem(self) -> Problem[Kernel]:
        return self.logit

    def prediction_kernel(self, optimum: Optimum) -> ChoiceProbabilities:
        """The kernel that gives the probabilities of single sets."""
        return replace(self.logit.kernel, direction=optimum.direction)

    def extends(self, other: ChoiceSpec) -> bool:
        """Whether the other model's errors are a special case of this one's."""
        return type(other) is type(self)

    def image_of(self, other: ChoiceSpec) -> Subspace | None:
        """A smaller model in this one's θ, unless that is the utilities' and then the errors'."""
        return None

    @property
    def plain_errors(self) -> Array:
        """The errors' own parameters that make them independent, where the search starts."""
        return self.problem.starts[0][self.n_columns :]

    def logit_comparison(self) -> Optimum | None:
        """The conditional logit fit, if this model contains it and more."""
        return None

    def check_proxies(self, sets: Sets) -> None:
        """Refuse new alternatives that cannot take the parameters of those in ``sets.alt``."""

    def utility_in_words(self) -> str:
        """For the summary."""
        symbols = {"": "x_j'b", "chooser": "z'g_j", "alt_specific": "w_j'd_j"}
        columns = self.encoder.columns
        terms = ["a_j"] if len(columns.constants) else []
        terms += [symbols[part.option] for part in columns.parts if len(part.design.names) > 1]
        if self.sample.offset is not None:
            terms.append("offset")
        return "Utility: V_j = " + " + ".join(terms)

    def in_words(self) -> list[str]:
        """The model's equation, for the summary."""
        return ["Model: P(j) = exp(V_j) / sum of exp(V_k) over the available alternatives k"]

    def draw(self, optimum: Optimum, rng: np.random.Generator) -> Array:
        """A new response for each row of the sets: how many of its subjects chose it."""
        kernel, drawn = self.prediction_kernel(optimum), np.empty(len(self.sets.table))
        subjects = whole_numbers(self.sets.frequencies, "simulate()")
        for which, rows, block, _ in self.encoder.encode(self.sets):
            p = kernel.probabilities(optimum.theta, block)
            drawn[rows] = rng.multinomial(subjects[which], (p / p.sum(axis=0)).T).T
        return drawn

    # What they share

    @cached_property
    def logit_optimum(self) -> Optimum:
        """The conditional logit fit, from which the others start."""
        return self.recalled_fit("logit", self.logit)

    def recalled_fit(self, name: str, problem: Problem[ChoiceKernel]) -> Optimum:
        """The fit of a simpler model, which a saved fit keeps under this name."""
        return Optimum.from_plain(self.learnt.recall(name, lambda: maximise(problem).plain()))

    def recession_of(self, linear: Optimum) -> Recession:
        """Which estimates are infinite depends on the utilities alone, so their fit shows it."""
        recession = Recession(linear.direction, linear.unbounded, 0)
        return recession.padded(self.problem.kernel.n_params - self.n_columns)

    def maximise_with_errors(
        self, linear: Optimum, problem: Problem[K], search: Callable[[Problem[K]], Optimum]
    ) -> Optimum:
        """Fit errors that have parameters, given the ``linear`` fit of the utilities alone.

        ``search`` gets a likelihood in which nothing diverges, with weights of mean one.
        """
        recession, unit = self.recession_of(linear), self.mean_weight
        theta = np.pad(linear.theta, (0, problem.kernel.n_params - self.n_columns))
        limit = in_the_limit(problem, recession, theta)
        with single_threaded_blas():
            found = search(limit.with_weights_over(unit)).with_weights_times(unit)
        infinite = linear.rank - linear.basis.shape[1]
        return at_infinity(found, limit, recession, limit.space.dimension + infinite)

    @cached_property
    def variables(self) -> Variables:
        return Variables(self.sample, without=self.sample.alt)

    def describes_chooser(self, name: str) -> bool:
        """Whether a column is the same in all rows of each set."""

        def learn() -> bool:
            return not self.sample.parts.total(partial(_varies, name))

        return self.learnt.recall(f"{name} describes the chooser", learn)

    def has_attribute(self, alternative: Any, names: Iterable[str]) -> bool:
        """Not if it is the opt-out, and always leaves one of these columns empty."""
        return alternative != self.sample.opt_out or set(self.sample.cells.absent).isdisjoint(names)

    def require_attributes(self, alternative: Any, names: Iterable[str]) -> None:
        """Refuse to set what the opt-out does not have."""
        if lacking := [name for name in names if not self.has_attribute(alternative, [name])]:
            raise ModelError(
                f"alt={alternative!r} is the opt-out, which has no {listing(lacking)}. Name "
                "another alternative."
            )

    def n_rows(self, variable: str) -> float:
        totals = self.sample.totals
        return totals.subjects + (0.0 if self.describes_chooser(variable) else totals.comparisons)

    @property
    def tells_alternatives_apart(self) -> bool:
        """Whether an alternative's label, and not only its attributes, affects its probability."""
        return (
            self.encoder.columns.by_alternative
            or self.errors_by_alternative
            or self.sample.alt in self.sample.variables
        )

    @property
    def alternatives_are_ids(self) -> bool:
        """Whether they are mere labels of a few rows each, which a saved fit must not hold."""
        count, n_rows = self.sample.totals.n_alternatives, self.sample.totals.n_rows
        many = self.sample.labelled and not is_few(count, n_rows) and count > n_rows / 10
        return many and not self.tells_alternatives_apart

    @property
    def knows_alternatives(self) -> bool:
        """If not, one stand-in takes their place."""
        return self.sample.has_rows or not self.alternatives_are_ids

    def learn_for_storage(self) -> None:
        super().learn_for_storage()
        for name in self.sample.variables:
            self.describes_chooser(name)
        plain = self.sample.plain_sets() | {"ref": self.ref}
        if self.alternatives_are_ids:  # new ones need one to be like
            kept = [label for label in self.equations if label == self.sample.opt_out]
            offered = np.ones(1 + len(kept), dtype=bool)
            plain |= {"alternatives": ["any alternative", *kept], "offered": offered, "ref": 0}
        self.learnt["sets"] = plain

    @property
    def description(self) -> str:
        formulas = self.sample.formulas.items()
        return "; ".join(f"{option} {formula}".strip() for option, formula in formulas)

    @property
    def is_identified_without_terms(self) -> bool:
        return len(self.parameters.names) == len(self.linear.names)

    @property
    def fewest_events(self) -> float:
        own = any(n.equation is not None and n.term is not None for n in self.linear.names)
        if not own or self.sample.ranked:
            return np.inf
        return self.learnt.recall("fewest events", lambda: min(filter(None, self.sample.chosen)))

    def cautions(self) -> list[Caution]:
        found = aliasing_cautions(list(self.linear.labels), self.encoder.whitening)
        found += [caution for design in self.designs for caution in one_level_cautions(design)]
        if self.sample.dropped:
            advice = " If an alternative was not available, delete its row instead."
            advice += self.sample.dropped_advice
            found.append(Caution("DataWarning", self.sample.dropped + advice))
        if partly := self.sample.cells.partly:
            gaps = ", ".join(f"{name.strip('<>')}: {count:,}" for name, count in partly.items())
            message = (
                f"The opt-out has values in some sets and none in others ({gaps}). Those gaps "
                "count as zero. If the values are unknown instead, drop those sets."
            )
            found.append(Caution("DataWarning", message))
        return found

    def placement(self, name: Name) -> tuple[str, str]:
        if name.equation is None:
            return "Common to all alternatives", name.column
        if name.term is None and not self.encoder.columns.has_all_constants:
            return "Constant of the opt-out", str(name.equation)
        if name.term is None:
            return f"Constants, against {self.alternatives[self.ref]}", str(name.equation)
        chooser = any(option == "chooser" for option, _ in self.terms[name.term])
        against = f", against {self.alternatives[self.ref]}" if chooser else ""
        return f"Slopes of {name.column}{against}", str(name.equation)

    def meaning(self) -> Meaning:
        remark = f"The chooser's terms are against {self.alternatives[self.ref]}."
        return Meaning(
            {alternative: str(alternative) for alternative in self.equations},
            title="Alternative",
            coloured=self.equations,
            ordered=self.ordered,
            log_odds=self.is_logit,
            remark=remark if "chooser" in self.sample.formulas else "",
        )

    def null_fit(self) -> tuple[float, int]:
        return self._constants_only(self.logit)

    def _constants_only(self, problem: Problem[ChoiceKernel]) -> tuple[float, int]:
        constants = self.linear.from_public[:, [name.term is None for name in self.linear.names]]
        space = problem.space.within(constants)
        if self.constraints is not None:
            space = self.null_space().leading(self.n_columns)
        null = maximise(problem.within(space))
        return null.llf, null.rank

    def constrained(self, constraints: Constraints | None) -> Self:
        spec = super().constrained(constraints)
        if constraints is not None and constraints.rows[:, len(self.linear.names) :].any():
            spec.contains_null = False  # which has independent errors
        return spec

    def without_outcomes(self, drop: list[Any]) -> Problem[Kernel] | None:
        if self.sample.ranked or not self.is_logit:
            return None
        dropped = dropped_outcomes(drop, self.alternatives, self.sample.chosen)
        parts = self.sample.parts.expand(partial(_without, dropped))
        return replace(self.logit, blocks=self.encoder.blocks_of(parts))

    def cluster_of_sets(self, groups: Groups) -> Array:
        """Each set's cluster id."""
        return _cluster_of_sets(groups, self.sets)

    def clustered_blocks(self, groups: Groups) -> Parts[Block]:
        parts = self.sample.parts_with([groups.name] if groups.codes is None else [], "groups")
        return self.encoder.blocks_of(parts, partial(_cluster_of_sets, groups))

    def explain_separation(self, optimum: Optimum) -> tuple[list[Any], list[str], str]:
        direction = None if optimum.direction is None else optimum.direction[: self.n_columns]
        kernel = LogitKernel(n_columns=self.n_columns, direction=direction)
        count = len(self.alternatives)

        def tally(block: SetBlock) -> Array:
            return np.bincount(block.alt[~kernel.alive(block)], minlength=count)

        ruled_out = self.logit.blocks.total(tally)
        offered = self.sample.tally.rows
        affected = np.flatnonzero(ruled_out)
        reasons = []
        for a in affected[:8]:
            label, count_of_sets = self.alternatives[a], counted(ruled_out[a], "set")
            if ruled_out[a] == offered[a]:
                reasons.append(f"nobody chose {label!r}, so its probability is 0")
            else:
                reasons.append(f"the covariates rule out {label!r} in {count_of_sets}")
        if ruled_out.sum() == offered.sum() - self.sample.parts.total(len):
            reasons = ["the covariates predict every choice perfectly (complete separation)"]
        reasons = reasons or ["the covariates predict some ranks perfectly"]
        remedy = "For finite estimates drop or merge those alternatives, levels or terms."
        if len(self.unchosen) > 1:
            remedy += (
                f" Nobody chose {len(self.unchosen):,} of the {len(self.equations):,} "
                "alternatives; '0 +' in the formula removes the constants."
            )
        return [self.alternatives[a] for a in affected], reasons, remedy

    @cached_property
    def labels(self) -> pd.Index:
        """The alternatives, as an index."""
        return label_index(self.alternatives)


def _varies(name: str, sets: Sets) -> bool:
    column = sets.table[name]
    return bool(sets.varies(column.codes if isinstance(column, Labels) else column.T).any())


def _without(dropped: list[int], sets: Sets) -> list[Sets]:
    """The sets that chose none of these alternatives, without them."""
    sets = sets.keep(~np.isin(sets.alt[sets.starts], dropped))
    return [sets.keep_rows(~np.isin(sets.alt, dropped))] if len(sets) else []


def _cluster_of_sets(groups: Groups, sets: Sets) -> Array:
    ids = groups.ids_in(sets.table)
    if (varies := sets.varies(ids)).any():
        raise DataError(
            f"The cluster id {groups.name!r} differs within {sets.named(varies)}. Give each set "
            "one value."
        )
    return ids[sets.starts]


def _data_in_words(sample: ChoiceSample) -> list[str]:
    words = []
    if not sample.labelled:
        words.append(
            "The alternatives are unlabelled, as alt= was not given: they are numbered within "
            "each set, and have no constants. If they have names, pass that column as alt=."
        )
    return words if sample.opt_out is None else [*words, in_words(sample.cells, sample.opt_out)]


class RankedSpec(ChoiceSpec):
    """A ranking is a choice of the best, then of the best that is left, and so on."""

    title = "Rank-ordered logit model"

    def in_words(self) -> list[str]:
        return [
            "Model: each rank goes to j with probability exp(V_j) / sum of exp(V_k) over the "
            "alternatives k not yet ranked. Rank 1 is the best."
        ]

    def draw(self, optimum: Optimum, rng: np.random.Generator) -> Array:
        """New ranks, to the depth of each set's own."""
        if (self.sets.frequencies != 1).any():
            raise DataError(
                "simulate() draws one ranking a set. Repeat the sets, without freq_weights."
            )
        kernel, drawn = self.prediction_kernel(optimum), np.empty(len(self.sets.table))
        for _, rows, block, _ in self.encoder.encode(self.sets):
            keys = [kernel.utilities(optimum.theta, block) + rng.gumbel(size=rows.shape)]
            if (drift := kernel.drift(block)) is not None:
                keys.append(drift.round(7))
            ranks = np.lexsort(-np.array(keys), axis=0).argsort(axis=0) + 1.0
            drawn[rows] = np.where(ranks <= np.asarray(block.depth), ranks, np.nan)
        return drawn
