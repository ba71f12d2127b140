"""A regression model of a sample: its design, kernel, parameters and starts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from mvglm.arrays import Array
from mvglm.core.kernel import Block, Kernel
from mvglm.core.parts import Parts
from mvglm.core.problem import Optimum, Problem
from mvglm.core.rank import Unwhitened
from mvglm.core.subspace import Subspace
from mvglm.data.design import Design
from mvglm.data.formula import Formula
from mvglm.data.groups import Groups
from mvglm.data.learnt import Learnt
from mvglm.errors import Caution, ModelError, counted, listing
from mvglm.inference.iia import dropped_outcomes
from mvglm.inference.parameters import Name, Parameters
from mvglm.inference.specification import (
    Meaning,
    Specification,
    aliasing_cautions,
    one_level_cautions,
)
from mvglm.regression.data.cells import Cells
from mvglm.regression.data.forgotten_counts import doubts_about_counts
from mvglm.regression.data.sample import RegressionSample, category_totals, freed_terms
from mvglm.regression.diagnosis import check_crossing, impossible_categories
from mvglm.regression.encoder import Encoder, WorkingColumns
from mvglm.regression.families import Family
from mvglm.regression.kernel import RegressionKernel, RowBlock
from mvglm.regression.ratios import null_predictors
from mvglm.regression.scale import SCALE, CentredScaleParameters, with_runaway_scale
from mvglm.regression.sparse import SparseKernel, SparseProblem
from mvglm.regression.starts import heavy_tailed_starts, scale_starts

# Sorting and threading work on this many cells at a time.
_CHUNK = 2**16
_WORTH_THREADS = 5_000_000  # rows times parameters
# A scale covariate this many standard deviations from zero is centred for fitting.
_FAR = 8


class RegressionSpec(Specification):
    """One of the regression families, on a sample."""

    sample: RegressionSample
    runaway_remedy = (
        "A scale does this when a group uses only the two outer categories, or only one or two "
        "inner ones. Merge that group with another, or take the term out of scale=."
    )
    separation_remedy = (
        "For finite estimates use fit(method='firth'), or merge categories or levels."
    )

    def __init__(
        self,
        sample: RegressionSample,
        family: Family,
        formula: Formula,
        scale: Formula | None = None,
        cells: Parts[Cells] | None = None,
        linear: bool = False,
        learnt: Learnt | None = None,
        whitened: bool = True,
    ) -> None:
        """``cells`` replaces the sample's responses; ``linear`` never centres the scale.

        Only the model's own specification shares its sample's ``learnt``, and not a variant of it.
        """
        self.learnt = Learnt() if learnt is None else learnt
        self.whitened = whitened and sample.can_whiten
        self.sample, self.family, self.formula, self.scale_formula = sample, family, formula, scale
        self.categories = sample.categories
        self.title, self.response_name = family.title, sample.response.name
        self.totals, self.weighted_totals = sample.totals, sample.weighted_totals
        if cells is not None:
            self.totals, self.weighted_totals = category_totals(cells, len(self.categories))
        self.nobs = float(self.totals.sum())
        self.mean_weight = float(self.weighted_totals.sum()) / self.nobs
        self.modelled = family.modelled(self.categories, self.totals)
        self.modelled_labels = [self.categories[i] for i in self.modelled]
        self.equations = self.modelled_labels[:-1]
        self.contrasts = family.contrasts(len(self.equations))
        self.cells = cells or sample.cells
        self.pooled = self.cells.expand(partial(_pooled_chunks, sample.keys))
        self.pooled = self.pooled.with_threads(sample.missing_counts.n_rows > 4 * _CHUNK)

        location, scale_columns = self._columns()
        self.designs = [location.design]
        n_own = sum(location.design.term_of[i] in self.own_terms for i in location.order)
        self.own_names, kept = location.names[:n_own], location.whitening.kept
        if not kept[:n_own].any():
            raise ModelError(f"{formula} has no column to fit. Keep the intercept, or add a term.")
        shift = _scale_shift(scale_columns)
        centred = np.abs(shift).max(initial=0) > _FAR and not (linear or "offset" in sample.roles)
        is_sparse = location.is_sparse and scale is None and self.cells.in_memory
        self.kernel = (SparseKernel if is_sparse else RegressionKernel)(
            ratio=family.ratio(len(self.modelled) - 1),
            loadings=family.loadings(self.modelled),
            n_own=int(kept[:n_own].sum()),
            n_shared=int(kept[n_own:].sum()),
            n_scale=len(shift),
        )
        codes = np.full(len(self.categories), -1, np.int16)
        codes[self.modelled] = np.arange(len(self.modelled))
        self.encoder = Encoder(
            self.kernel,
            location,
            scale_columns,
            np.zeros_like(shift) if centred else shift,
            sample.offset,
            self.sign,
            codes,
        )
        self.scale_centre = shift if centred else None
        self.parameters = self._parameters(self.scale_centre)
        self._problem = self._likelihood()

    @cached_property
    def problem(self) -> Problem[RegressionKernel]:
        return self._problem

    # Building

    def _columns(self) -> tuple[WorkingColumns, WorkingColumns | None]:
        family, factors, q = self.family, self.sample.factors, len(self.modelled) - 1
        formula = self.formula.with_intercept() if family.ordinal else self.formula
        freed = freed_terms(formula, family.nonparallel or not family.ordinal)
        self.own_terms = {"Intercept", *map(":".join, freed)}
        shared = set(filter(None, formula.terms)) - freed
        scale = self.scale_formula and self.scale_formula.with_intercept()
        n_scale = sum(factors.widths(scale).values()) - 1 if scale else 0
        design = Design(formula, factors, lambda term: 1 if term in shared else q, n_scale)
        own = np.array([term in self.own_terms for term in design.term_of], dtype=bool)
        if not len(own):
            raise ModelError(f"{formula} has no column to fit. Keep the intercept, or add a term.")
        self.terms = {name: frozenset(term) for name, term in design.terms.items() if term}
        order = np.argsort(~own, kind="stable")
        if not self.whitened:
            return WorkingColumns(design, order, Unwhitened.of(len(order))), None
        location = WorkingColumns.learn(design, order, self.pooled, self.learnt, "whitening")
        if scale is None:
            return location, None
        design = Design(scale, factors)
        for name, term in design.terms.items():
            if term:
                self.terms[f"{SCALE} ~ {name}"] = frozenset((SCALE, code) for code in term)
        order, name = np.arange(len(design.names)), "whitening of the scale"
        return location, WorkingColumns.learn(design, order, self.pooled, self.learnt, name)

    def _parameters(self, shift: Array | None) -> Parameters:
        kernel, location = self.kernel, self.encoder.location
        whitening, a, n_own = location.whitening, kernel.n_own, len(self.own_names)
        contrasts, loadings = self.contrasts, kernel.loadings[:, None]
        raw, working = whitening.coefficients, whitening.factor
        own = [np.kron(contrasts, raw[:n_own, :a]), np.kron(contrasts @ loadings, raw[:n_own, a:])]
        below = np.zeros((len(raw) - n_own, kernel.n_equations * a))
        to_public = np.block([own, [below, raw[n_own:, a:]]])
        inverse = np.linalg.inv(contrasts)
        own = [np.kron(inverse, working[:a, :n_own]), np.kron(loadings, working[:a, n_own:])]
        below = np.zeros((kernel.n_shared, kernel.n_equations * n_own))
        from_public = np.block([own, [below, working[a:, n_own:]]])
        places = [(e, i) for e in self.equations for i in range(n_own)]
        places += [(None, i) for i in range(n_own, len(raw))]
        design, order, columns = location.design, location.order, location.names
        terms = [None if design.term_of[i] == "Intercept" else design.term_of[i] for i in order]
        names = [Name(e, columns[i], terms[i], not whitening.kept[i]) for e, i in places]
        signs = np.array([1.0 if name.term is None else self.sign for name in names])
        # Nominal models list equation after equation; ordinal ones, column after column.
        keys = [order[i] if self.family.ordinal else 0 for _, i in places]
        listed = np.argsort(keys, kind="stable")
        parameters = Parameters(
            [names[i] for i in listed],
            (signs[:, None] * to_public)[listed],
            (from_public * signs)[:, listed],
        )
        if (scale := self.encoder.scale) is None:
            return parameters
        described = zip(scale.design.names, scale.design.term_of, scale.whitening.kept, strict=True)
        of_scale = Parameters(
            [Name(SCALE, column, f"{SCALE} ~ {t}", not kept) for column, t, kept in described][1:],
            scale.whitening.coefficients[1:, 1:],
            scale.whitening.factor[1:, 1:],
        )
        every = Parameters.joined([parameters, of_scale])
        if shift is None:
            return every
        log_unit = np.append(np.zeros(kernel.n_linear), shift)
        return CentredScaleParameters(
            every.names, every.to_public, every.from_public, log_unit=log_unit
        )

    def _likelihood(self) -> Problem[RegressionKernel]:
        kernel = self.kernel
        n_rows, size = self.sample.missing_counts.n_rows, self.encoder.rows_per_block
        # Threads hand over the interpreter at every NumPy call, so they need longer blocks.
        size *= 1 if isinstance(kernel, SparseKernel) else int(np.clip(n_rows // (16 * size), 1, 4))
        blocks: Parts[Any] = self.pooled.expand(partial(self.encoder.blocks, size))
        blocks = blocks.with_threads(n_rows * kernel.n_params > _WORTH_THREADS)
        # The own columns' coefficients that give 1, or as near to it as they can.
        has_intercept, offset = self.encoder.location.design.has_intercept, 0.0
        self.constant = np.eye(1, kernel.n_own)[0] * has_intercept
        if self.whitened and (not has_intercept or self.encoder.offset is not None):
            learn = partial(blocks.total, partial(_weighted_sums, kernel.n_own))
            means = self.learnt.recall("column sums", learn) / self.weighted_totals.sum()
            self.constant, offset = means[:-1], means[-1]
        intercepts = null_predictors(kernel.ratio, self.weighted_totals[self.modelled])
        start = np.zeros(kernel.n_params)
        kernel.split(start)[0][:] = np.outer(intercepts - kernel.loadings * offset, self.constant)
        tied = np.kron(self.family.constraints(kernel.n_equations), np.eye(kernel.n_own))
        rows = np.zeros((len(tied), kernel.n_params))
        rows[:, : tied.shape[1]] = tied
        restarts = scale_starts if kernel.n_scale else None
        return (SparseProblem if isinstance(kernel, SparseKernel) else Problem)(
            kernel,
            blocks,
            Subspace.whole(kernel.n_params).where(rows),
            (start,),
            restarts if kernel.ratio.concave else heavy_tailed_starts,
        )

    def variant(
        self, cells: Parts[Cells] | None = None, linear: bool = False, **changes: Any
    ) -> RegressionSpec:
        """The same sample with other responses, or under other options of the family."""
        family = replace(self.family, **changes)
        spec = RegressionSpec(self.sample, family, self.formula, self.scale_formula, cells, linear)
        return spec if changes else spec.constrained(self.constraints)

    def unwhitened(self) -> RegressionSpec:
        return RegressionSpec(
            self.sample, self.family, self.formula, learnt=self.learnt, whitened=False
        )

    @property
    def fixed_part(self) -> RegressionSpec:
        """The model without any random effects."""
        return self

    def effects_of(self, other: RegressionSpec) -> list[str] | None:
        """The labels here of the other's standard deviations; None if some have no place."""
        return None if other.has_random_effects else []

    # Describing

    @property
    def sign(self) -> float:
        return -1.0 if self.family.sign == "-" else 1.0

    @property
    def has_constant(self) -> bool:
        """Whether there is an intercept, or columns that add up to one."""
        return bool(abs(self.constant @ self.constant - 1) < 1e-9)

    @property
    def fewest_events(self) -> float:
        return float(self.totals[self.totals > 0].min()) if self.kernel.n_own > 1 else np.inf

    def predictors(self) -> list[tuple[Design, list[tuple[Any, ...]]]]:
        scale = self.encoder.scale
        return super().predictors() + ([] if scale is None else [(scale.design, [(SCALE,)])])

    def effects_in_words(self, equation: Any) -> list[str]:
        """The random terms of an equation."""
        return []

    def following(self, equation: Any) -> Any:
        """The category that an equation's own is set against: the next, or the reference."""
        position = self.equations.index(equation) + 1 if self.family.ordinal else -1
        return self.modelled_labels[position]

    @property
    def spans(self) -> Array:
        """How often each public equation holds a shared slope: more across an empty category."""
        return self.contrasts @ self.kernel.loadings

    def placement(self, name: Name) -> tuple[str, str]:
        if name.equation is None:
            return "Slopes, the same in all equations", name.column
        if name.equation == SCALE:
            return "Log scale", name.column
        equation = self.family.heading(name.equation, self.following(name.equation))
        if not self.family.ordinal:
            return equation, name.column
        return "Intercepts" if name.term is None else f"Slopes of {name.column}", equation

    def meaning(self) -> Meaning:
        family, lower = self.family, self.sign > 0
        headings = {
            e: family.heading(e, self.following(e)) if lower else f"above {e}"
            for e in self.equations
        }
        remark = f"A larger slope favours the {'lower' if lower else 'higher'} categories."
        return Meaning(
            headings,
            title=self.sample.response.name_or(""),
            coloured=self.equations if family.ordinal else self.categories,
            ordered=family.ordinal,
            log_odds=family.link == "logit" and not self.kernel.n_scale,
            remark=remark if family.ordinal else "",
        )

    @property
    def description(self) -> str:
        family, parts = self.family, [str(self.formula)]
        if family.ordinal and family.nonparallel:
            freed = "" if family.nonparallel is True else " " + ", ".join(family.nonparallel)
            parts.append(f"nonparallel{freed}")
        if self.scale_formula is not None:
            parts.append(f"scale {self.scale_formula}")
        if family.thresholds != "flexible":
            parts.append(family.thresholds)
        return "; ".join(parts)

    def cautions(self) -> list[Caution]:
        encoder, found = self.encoder, []
        for columns, where in ((encoder.location, ""), (encoder.scale, " of the scale formula")):
            if columns is not None:
                found += aliasing_cautions(columns.names, columns.whitening, where)
                found += one_level_cautions(columns.design)
        if empty := [c for c, n in zip(self.categories, self.totals, strict=True) if not n]:
            fate = "It is left out of the equations, and its probability is 0."
            if len(self.modelled) > np.count_nonzero(self.totals):
                fate = f"Between two others, the {self.family.thresholds} thresholds leave it room."
            message = f"No observation of {self.response_name!r} is {listing(empty)}. {fate}"
            found.append(Caution("DataWarning", message))
        doubts = self.learnt.recall("doubts", lambda: list(doubts_about_counts(self.sample)))
        return found + [Caution("DataWarning", text) for text in doubts]

    @property
    def dropped(self) -> str:
        """The rows that missing values cost, in words."""
        counts = self.sample.missing_counts
        if not counts.n_dropped:
            return ""
        return (
            f"Dropped {counted(counts.n_dropped, 'row')} of {counts.n_rows:,} for missing values "
            f"({counts.by_column})."
        )

    # Fitting

    def maximise(self, *args: Any, **kwargs: Any) -> Optimum:
        optimum = super().maximise(*args, **kwargs)
        return with_runaway_scale(self.problem, optimum) if self.kernel.n_scale else optimum

    def review(self, optimum: Optimum) -> list[Caution]:
        if self.sample.has_rows:  # a saved fit has passed
            problem = self.fixed_part.problem.with_kernel(direction=optimum.direction)
            check_crossing(self.encoder, problem, optimum.theta, self.equations)
        centre = self.scale_centre
        if centre is not None and abs(centre @ self.kernel.split(optimum.theta)[2]) > 300:
            raise self.overflow()
        return []

    def review_penalised(self, optimum: Optimum) -> list[Caution]:
        remedy = "Pass a larger alpha=, or leave it out to cross-validate it."
        check_crossing(self.encoder, self.problem, optimum.theta, self.equations, remedy=remedy)
        return []

    def overflow(self) -> ModelError:
        return ModelError(
            f"The scale covariates in {self.scale_formula} lie so far from zero that the other "
            "parameters overflow. Wrap them in center()."
        )

    def null_space(self) -> Subspace:
        kernel = self.kernel
        intercepts = np.zeros((kernel.n_params, kernel.n_equations))
        if self.has_constant:
            own = np.kron(np.eye(kernel.n_equations), self.constant[:, None])
            intercepts[: len(own)] = own
        return self.spanned_by(intercepts)

    def null_fit(self) -> tuple[float, int]:
        totals, unrestricted = self.weighted_totals, self.problem.space.columns is None
        if self.has_constant and self.encoder.offset is None and unrestricted:
            llf = special.xlogy(totals, totals / totals.sum()).sum()
            return float(llf), self.kernel.n_equations
        null = self.maximise(self.null_space())
        return null.llf, null.rank

    def clustered_blocks(self, groups: Groups) -> Parts[Block]:
        extra = [groups.name] if groups.codes is None else []
        cells = self.sample.cells_with(extra, "groups")
        return cells.expand(partial(_clustered, self.encoder, groups))

    def explain_separation(self, optimum: Optimum) -> tuple[list[Any], list[str], str]:
        found = impossible_categories(self.encoder, self.sample, optimum, self.modelled_labels)
        return *found, self.separation_remedy

    def without_outcomes(self, drop: list[Any]) -> Problem[Kernel] | None:
        if self.family.ordinal or self.family.link != "logit":
            return None
        codes = self.encoder.codes[dropped_outcomes(drop, self.categories, self.totals)]
        if not self.has_constant:
            raise ModelError("The Hausman-McFadden test needs a model with an intercept.")

        # With nobody left in them, the dropped categories' intercepts diverge and they vanish.
        def others(block: RowBlock) -> list[RowBlock]:
            return list(filter(len, [block.take(~np.isin(block.y, codes))]))

        return replace(self.problem, blocks=self.problem.blocks.expand(others))

    def profiled(self, labels: list[str]) -> list[str]:
        labels = super().profiled(labels)
        if self.scale_centre is not None and not all(x.startswith(SCALE) for x in labels):
            raise ModelError(
                "The scale covariates lie far from zero, so the other parameters describe a point "
                "far outside the data. Wrap those covariates in center() to profile them."
            )
        return labels


def _pooled_chunks(keys: list[str], cells: Cells) -> Iterator[Cells]:
    return cells.pooled_if_shorter(keys).pieces(_CHUNK)


def _scale_shift(scale: WorkingColumns | None) -> Array:
    """The working scale columns' means, had they not been centred."""
    if scale is None:
        return np.empty(0)
    whitening = scale.whitening
    return (whitening.transform.T @ whitening.centre[whitening.kept])[1:]


def _weighted_sums(n_own: int, block: RowBlock) -> Array:
    offset = 0.0 if block.offset is None else block.offset @ block.weights
    return np.append(block.totals()[:n_own], offset)


def _clustered(encoder: Encoder, groups: Groups, cells: Cells) -> Iterator[RowBlock]:
    ids = groups.ids_in(cells.table)
    for start in range(0, len(cells), encoder.rows_per_block):
        rows = np.arange(start, min(start + encoder.rows_per_block, len(cells)))
        rows = rows[np.argsort(cells.y[rows], kind="stable")]
        yield encoder.block(cells.take(rows), ids[rows])
