"""GEE as an estimator: the independence fit, the association, and then the equations' root."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.core.maximise import MAXITER
from mvglm.core.newton import STEP_TOLERANCE
from mvglm.core.parts import single_threaded_blas
from mvglm.core.problem import Optimum
from mvglm.core.roots import find_root
from mvglm.data.groups import Groups
from mvglm.errors import ModelError, check_option
from mvglm.inference.estimator import Estimator
from mvglm.regression.diagnosis import check_crossing
from mvglm.regression.gee.association import ASSOCIATIONS, Association, estimate_association
from mvglm.regression.gee.equations import Equations, IndefiniteCovariance
from mvglm.regression.gee.layout import read_layout
from mvglm.regression.gee.panel import Panel
from mvglm.regression.gee.sandwich import GeeSandwich, Sandwiches
from mvglm.regression.specification import RegressionSpec


@dataclass(frozen=True)
class Report:
    """What a fit tells of its groups. It holds no id, and is saved."""

    n_groups: int
    sizes: list[float]  # the least, the mean and the most
    has_visits: bool
    visits: list[Any]  # their labels, if the association differs between them


@dataclass(frozen=True, kw_only=True)
class Root(Optimum):
    """A solution of the equations. Its information is Σ D′V⁻¹D, and it has no likelihood."""

    association: Association
    report: Report
    sandwiches: Sandwiches | None  # if it has converged

    def plain(self) -> dict[str, Any]:
        stored = super().plain()
        return {field.name: stored[field.name] for field in fields(Optimum)}


@dataclass(frozen=True, eq=False)
class Gee(Estimator[RegressionSpec]):
    """It knows the rows' groups, so that it can fit other models of the same sample."""

    name = "gee"
    description = "GEE"
    has_likelihood = False

    association: str = "uniform"
    groups: Groups | None = None
    visits: Groups | None = None
    visit_labels: tuple[Any, ...] = ()  # by code; a saved fit has none

    def estimate(
        self, spec: RegressionSpec, starts: tuple[Array, ...], maxiter: int, progress: bool
    ) -> Root:
        with single_threaded_blas():
            panel = self.panel(spec)
            visits = [self._label(code) for code in panel.visits.tolist()]
            association = estimate_association(
                self.association, panel, spec.modelled_labels, spec.family.ordinal, visits
            )
            # Maximum likelihood solves the equations of independence, and finds any separation.
            start = spec.maximise(None, starts, MAXITER if association.pattern.any() else maxiter)
            spec.review(start)
            kernel = replace(spec.kernel, direction=start.direction)
            equations = Equations(kernel, panel, association, start.basis)
            while True:  # this ends, since the matrices tend to the identity
                try:
                    found, sandwiches = _solve(spec, equations, start, maxiter), None
                    if found.converged:
                        sandwiches = Sandwiches.at(equations, found.theta, found.information)
                    break
                except IndefiniteCovariance:
                    equations = replace(equations, association=equations.association.halved())
        sizes = [float(of(panel.sizes)) for of in (np.min, np.mean, np.max)]
        named = visits if association.strength.ndim else []
        report = Report(len(panel.sizes), sizes, self.visits is not None, named)
        return Root(
            **vars(replace(found, llf=np.nan)),
            association=equations.association,
            report=report,
            sandwiches=sandwiches,
        )

    def panel(self, spec: RegressionSpec) -> Panel:
        if self.groups is None:
            raise ModelError(
                "GEE needs to know whose each row is, so it is no method of fit(). Call "
                "model.fit_gee(groups='patient')."
            )
        return Panel.of(spec, self.groups, self.visits, self.association == "independence")

    def _label(self, code: int) -> Any:
        return self.visit_labels[code] if self.visit_labels else f"no. {code + 1}"


def _solve(spec: RegressionSpec, equations: Equations, start: Optimum, maxiter: int) -> Optimum:
    """By Fisher scoring. Under separation it moves only what stays finite."""
    if not start.converged:
        return start
    if not (start.basis.size and equations.association.pattern.any()):
        return replace(start, information=equations.sums(start.theta)[1])
    information = start.information

    def scoring_step(free: Array) -> tuple[Array, float] | None:
        nonlocal information  # that of the last step serves, as in Newton's method
        score, information = equations.sums(start.theta + start.basis @ free)
        step = information.solve(score)
        return (step, float(step @ score)) if np.isfinite(step).all() else None

    origin = np.zeros(start.basis.shape[1])
    free, converged, iterations = find_root(scoring_step, origin, maxiter, STEP_TOLERANCE)
    theta = start.theta + start.basis @ free
    if not converged:  # the search cannot pass curves that touch, so it stalls there
        problem = spec.problem.with_kernel(direction=start.direction)
        check_crossing(spec.encoder, problem, theta, spec.equations, least=1e-3)
    return replace(
        start, theta=theta, information=information, converged=converged, iterations=iterations
    )


def read_gee(
    spec: RegressionSpec, groups: Any, time: Any, association: str
) -> tuple[Gee, GeeSandwich]:
    """The options of ``fit_gee()``."""
    if spec.has_random_effects:
        raise ModelError(
            "Random effects and GEE are two ways to allow for groups, and their slopes mean "
            "different things. Call fit() for slopes within a group, or take the random terms out "
            "of the formula for population-averaged ones."
        )
    if not spec.family.takes_groups:
        raise ModelError(
            f"A {spec.title.lower()} has no GEE. Use BaselineCategory, or call "
            "fit(cov_type='cluster', cov_kwds={'groups': ...})."
        )
    if spec.sample.design is not None:
        raise ModelError(
            "fit() already allows for all dependence within the design's PSUs, as GEE with "
            "independence would. Call that."
        )
    if association == "exchangeable":
        raise ModelError("association='exchangeable' is called 'uniform' here.")
    check_option("association", association, ASSOCIATIONS)
    if association == "category.exch" and time is None:
        raise ModelError(
            "association='category.exch' has an odds ratio for each pair of visits, so it needs "
            "time=. If the rows of a group are not visits, use association='uniform'."
        )
    layout = read_layout(spec.sample, groups, time)
    return Gee(association, *layout), GeeSandwich(layout.groups)
