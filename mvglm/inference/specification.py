"""What inference needs of any model."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import Block, Kernel
from mvglm.core.maximise import MAXITER, maximise
from mvglm.core.parts import Parts
from mvglm.core.problem import Optimum, Problem
from mvglm.core.rank import Whitening
from mvglm.core.subspace import Subspace, span_and_complement
from mvglm.data.design import Design
from mvglm.data.groups import Groups, check_cluster_count, read_groups
from mvglm.data.sample import Sample
from mvglm.data.survey import Survey
from mvglm.errors import Caution, ModelError, listing
from mvglm.inference.constraints import Constraints
from mvglm.inference.group_level import GroupLevel
from mvglm.inference.parameters import Name, Parameters
from mvglm.inference.variables import Variables


class Meaning(NamedTuple):
    """What a plot says of a model's coefficients."""

    headings: dict[Any, str]  # of each equation
    title: str  # of the headings
    coloured: list[Any]  # the labels that have a colour each, the same in every plot
    ordered: bool
    log_odds: bool
    remark: str


class Specification(ABC):
    """A model of particular data, ready to be estimated."""

    title: str
    response_name: str
    sample: Sample
    designs: list[Design]  # of the linear predictor
    equations: list[Any]  # the categories or alternatives that shared slopes apply to
    parameters: Parameters
    terms: dict[str, frozenset[Any]]  # a term is marginal to those whose factors include its own
    nobs: float
    mean_weight: float  # of the sampling weights, whose unit is arbitrary; 1 without them
    runaway_remedy = "Simplify the model."
    prediction_note = ""  # on what averaged predictions are of
    data_in_words: Sequence[str] = ()  # how the rows were read, where a summary should say so
    has_score_tests = True
    fewest_for_lr = 0  # subjects; with fewer, the default test is the score test
    has_chi_squared_lr = True  # otherwise `lr_pvalue` is asked
    has_irregular_hypotheses = False  # of its parameters; if so, Wald tests ask `irregular` too
    has_random_effects = False
    is_simulated = False
    chooser_ids: Sequence[
        str
    ] = ()  # the columns of those who are sampled, if they have several rows
    has_expected_information = True
    refit_shortcut: Any = None  # as `Problem.shortcut`, for a resample's search near the fit
    group_levels: Sequence[GroupLevel] = ()  # of random effects, by rising df
    constraints: Constraints | None = None
    contains_null = True  # the model without covariates; constraints may rule it out

    # The likelihood

    @property
    @abstractmethod
    def problem(self) -> Problem[Kernel]:
        """The likelihood, with the usual start."""

    def margin_problem(self, optimum: Optimum) -> Problem[Kernel]:
        """The same with blocks whose units have margins: rows, and not groups of them."""
        return self.problem

    def problem_at(self, optimum: Optimum) -> Problem[Kernel]:
        """The likelihood whose maximum this is."""
        return self.problem.with_kernel(direction=optimum.direction)

    def maximise(
        self,
        space: Subspace | None = None,
        starts: tuple[Array, ...] = (),
        maxiter: int = MAXITER,
        progress: bool = False,
    ) -> Optimum:
        """Fit, within ``space`` if given, from the best of ``starts`` and the usual start."""
        return maximise(self.problem.within(space, starts), maxiter)

    def with_problem(self, problem: Problem[Any]) -> Self:
        """The same model with another space, kernel or weights. `problem` must be cached."""
        spec = copy(self)
        vars(spec)["problem"] = problem
        return spec

    def constrained(self, constraints: Constraints | None) -> Self:
        """The same model with only the parameters that these leave."""
        if constraints is None:
            return self
        problem = self.problem
        space = constraints.space(self.parameters, problem.space)
        starts = constraints.starts(self.parameters, problem.starts[0])
        spec = self.with_problem(problem.within(space, starts))
        spec.constraints, spec.unconstrained = constraints, self
        try:
            spec.null_space()
        except ModelError:
            spec.contains_null = False
        return spec

    def unwhitened(self) -> Any:
        """The same model, whose kernel takes every column as it is."""
        raise NotImplementedError

    def review_penalised(self, optimum: Optimum) -> list[Caution]:
        """The `review` of penalised estimates."""
        return self.review(optimum)

    @cached_property
    def unconstrained(self) -> Self:
        return self

    @property
    def fixed(self) -> Array:
        """Which parameters the constraints leave one value."""
        parameters = self.parameters
        if self.constraints is None:
            return np.zeros(len(parameters.names), dtype=bool)
        return self.problem.space.fixes(parameters.to_public) & ~parameters.aliased

    @property
    def present_labels(self) -> list[str]:
        """Those of the parameters that are not fixed at zero."""
        parameters = self.parameters
        values = parameters.to_public @ self.problem.space.shift
        zero = self.fixed & (np.abs(values) < 1e-9 * np.linalg.norm(parameters.to_public, axis=1))
        return list(parameters.labels[~zero])

    def score_information(self, null: Optimum) -> Array:
        """The expected information, as a score test takes it."""
        return self.problem_at(null).expected_information(null.theta)

    def score_variance(self, measured: Array, optimum: Optimum) -> Array:
        """The variance of the score, from the scores' products or their expectation."""
        return measured

    @property
    def has_sampling_weights(self) -> bool:
        return "weights" in self.sample.roles or self.sample.design is not None

    @cached_property
    def survey(self) -> Survey:
        """For a model with a design, and rows."""
        return self.sample.read_survey(self.chooser_ids)

    @property
    def survey_facts(self) -> dict[str, Any]:
        return self.sample.learnt.recall("survey", lambda: self.survey.facts)

    @property
    def effective_size(self) -> float:
        """Kish's, for a model with sampling weights."""
        total, squares = self.sample.learnt.recall(
            "weight sums", lambda: self.problem.blocks.total(_weight_sums)
        )
        return float(total**2 / squares)

    def check_cov_type(self, name: str) -> None:
        """Refuse a kind of covariance that has no meaning for this model."""
        return

    def read_groups(self, groups: Any) -> Groups:
        """Cluster ids from a column name, a Series or an array."""
        found = read_groups(self.sample.source, groups)
        for name, codes, _ in found.ways:
            if codes is not None:  # before a fit that may be long
                check_cluster_count(name, int(np.count_nonzero(np.bincount(codes + 1)[1:])))
        return found

    @abstractmethod
    def clustered_blocks(self, groups: Groups) -> Parts[Block]:
        """Blocks whose units carry cluster ids."""

    # Smaller models

    @abstractmethod
    def null_fit(self) -> tuple[float, int]:
        """The log-likelihood and the number of parameters of the model without covariates."""

    def null_space(self) -> Subspace:
        """The parameters under which no term matters."""
        return self.without_terms(set(self.terms))

    def without_terms(self, terms: set[str]) -> Subspace:
        """The parameters of the model that lacks these terms."""
        return self.spanned_by(self.parameters.from_public[:, ~self.parameters.in_terms(terms)])

    def spanned_by(self, vectors: Array) -> Subspace:
        """The parameters along these directions (k, m). Fixed ones stay, as offsets would."""
        vectors = np.c_[vectors, self.parameters.from_public[:, self.fixed]]
        return self.restricted(span_and_complement(vectors)[1].T)

    def restricted(self, rows: Array) -> Subspace:
        """The parameters for which ``rows @ θ`` is zero, unless the constraints allow none."""
        space = self.problem.space.where(rows)
        if self.constraints is not None and not space.satisfies(rows):
            raise self.constraints.conflict()
        return space

    def has_negative_spread(self, theta: Array) -> bool:
        """Only constraints can keep a standard deviation from changing its sign."""
        return False

    def zero_variances(self, kept: Collection[str]) -> Array:
        """For each variance that a model of the ``kept`` labels lacks: if it has covariances."""
        return np.empty(0, dtype=bool)

    def lr_pvalue(
        self,
        found: tuple[float, int],
        larger: Subspace,
        smaller: Subspace,
        dispersion: float,
        df_denom: float,
    ) -> tuple[float, str] | None:
        """Of a likelihood ratio over the dispersion, with a note; None if the usual one holds."""
        return None

    def irregular(self, null: Subspace | None) -> str:
        """Why no test of this hypothesis (None: of all terms) holds its level, if none does."""
        return ""

    def irregular_against(self, smaller: "Specification") -> str:
        """The same for a smaller model."""
        return ""

    def approximated_as(self, larger: "Specification") -> "Specification | None":
        """This model with the approximate likelihood of a larger one, if that differs."""
        return None

    def without_outcomes(self, drop: list[Any]) -> Problem[Kernel] | None:
        """If irrelevant alternatives do not matter: the likelihood of choices among the rest."""
        return None

    @property
    def is_identified_without_terms(self) -> bool:
        """A nest's λ, for one, is not."""
        return True

    @property
    @abstractmethod
    def fewest_events(self) -> float:
        """The subjects in the rarest outcome that has slopes of its own; inf if none has."""

    def profiled(self, labels: list[str]) -> list[str]:
        """The parameters to profile: those asked for, or else all that can be."""
        return labels or list(self.parameters.labels)

    # In words

    @cached_property
    def variables(self) -> Variables:
        return Variables(self.sample)

    @property
    def slope_equations(self) -> list[Any]:
        """The equations whose parameters multiply the columns."""
        return self.equations

    @property
    def outcome_title(self) -> str:
        """What the outcomes are, in a plot."""
        return self.meaning().title

    def predictors(self) -> list[tuple[Design, list[tuple[Any, ...]]]]:
        """Each design, and for each predictor that it makes, the equations of its parameters."""
        return [(design, [(None, one) for one in self.equations]) for design in self.designs]

    def terms_using(self, variable: str) -> list[str]:
        """The terms that a variable enters."""
        codes = {factor.code for factor in self.sample.factors if variable in factor.columns}
        return [
            term
            for term, factors in self.terms.items()
            # Where a model has several formulas, a factor comes with the name of its own.
            if any((one[-1] if isinstance(one, tuple) else one) in codes for one in factors)
        ]

    def n_rows(self, variable: str) -> float:
        """How many values a variable has in the sample."""
        return self.nobs

    def read_amounts(self, option: str, given: Any) -> dict[str, float]:
        """By how much some numbers are to change; ``"sd"`` stands for a standard deviation."""
        variables = self.variables
        if isinstance(given, str) and given == "sd":
            numbers = (name for name in self.sample.factors.variables if name in variables.names)
            given = {name: "sd" for name in numbers if variables[name].levels is None}
        if not isinstance(given := {} if given is None else given, Mapping):
            raise ModelError(f"{option}= must be 'sd', or a dict such as {{'age': 10, 'x': 'sd'}}.")
        amounts = {}
        for name, amount in given.items():
            if not (variable := variables[name]).is_number:
                raise ModelError(f"{option}= names {name!r}, which has levels and no unit.")
            if isinstance(amount, str) and amount == "sd":
                count = self.n_rows(variable.key)
                amount = variable.spread * np.sqrt(count / (count - 1))
            elif not isinstance(amount, Real) or not np.isfinite(float(amount)) or not amount:
                raise ModelError(f"{option}[{name!r}] must be 'sd', or a number other than 0.")
            amounts[variable.key] = float(amount)
        return amounts

    @property
    @abstractmethod
    def description(self) -> str:
        """The formula, and the options that set the model apart."""

    @property
    def full_description(self) -> str:
        """With any constraints."""
        return self.description + (f"; given {self.constraints}" if self.constraints else "")

    @abstractmethod
    def placement(self, name: Name) -> tuple[str, str]:
        """The heading under which a summary lists a parameter, and its label there."""

    @abstractmethod
    def meaning(self) -> Meaning:
        """How to read the coefficients."""

    @abstractmethod
    def cautions(self) -> list[Caution]:
        """What is doubtful about the data or the design."""

    def review(self, optimum: Optimum) -> list[Caution]:
        """What is doubtful about a fit; raises if it is no valid model."""
        return []

    @abstractmethod
    def explain_separation(self, optimum: Optimum) -> tuple[list[Any], list[str], str]:
        """The outcomes that a limiting fit rules out, for whom it does, and the remedy."""

    # Saving

    def learn_for_storage(self) -> None:
        """Ask the rows for all that a fit is to answer without them; see `data.learnt`."""
        self.sample.learn_for_storage(self.nobs)
        self.variables.learn_for_storage(self.nobs)
        # These decide which test is the default.
        _ = self.fewest_events, self.has_sampling_weights and self.effective_size


SpecT = TypeVar("SpecT", bound=Specification, covariant=True)


def one_level_cautions(design: Design) -> list[Caution]:
    """Name the terms that have no column."""
    if not design.constant_terms:
        return []
    message = f"{listing(design.constant_terms)} has only one level, so it has no estimate."
    return [Caution("IdentificationWarning", message)]


def aliasing_cautions(names: list[str], whitening: Whitening, where: str = "") -> list[Caution]:
    """Name each aliased column and what determines it."""
    aliased = [name for name, kept in zip(names, whitening.kept, strict=True) if not kept]
    sentences = []
    for name, combination in zip(aliased, whitening.dependencies, strict=True):
        used = np.flatnonzero(combination)
        if not len(used):
            sentences.append(f"{name} is zero in every row (an empty cell)")
        elif [names[i] for i in used] == ["Intercept"]:
            sentences.append(f"{name} is constant")
        else:
            parts = [f"{combination[i]:.6g}*{names[i]}".removesuffix("*Intercept") for i in used]
            total = " + ".join(part.removeprefix("1*") for part in parts[:8])
            total = total.replace("+ -1*", "- ").replace("+ -", "- ")
            sentences.append(f"{name} = {total}{' + ...' if len(parts) > 8 else ''}")
    if not sentences:
        return []
    message = (
        f"Aliased columns{where} were dropped, and their estimates are NaN: "
        f"{listing(sentences, 8, quote=False)}. Remove terms or merge levels to be rid of this."
    )
    if len(sentences) > 8 and not where:
        message += " With more columns than rows, use fit_regularized()."
    return [Caution("IdentificationWarning", message)]


def _weight_sums(block: Block) -> Array:
    squares = block.weights if block.squares is None else block.squares
    return np.array([block.weights.sum(), squares.sum()])
