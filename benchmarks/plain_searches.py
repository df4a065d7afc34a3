"""Random search and genetic programming, with all that the loop has except its catalogue, memory and scheduler.

They write formulas over the same operators, fields, atomic features and windows, within the same limits. The sandbox
scores them. Their pool has the loop's rules of admission and the loop's combination.
"""

from random import Random

from aqua_kit.agents.factors.messages import MINER, PROTOCOL
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.policy.mutations import replaced
from aqua_kit.agents.factors.tournament import MIN_COVERAGE, penalised
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.formula.registry import OPERATORS, SERIES
from aqua_kit.formula.tree import apply, column, number, signed
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.sandbox.scores import TrialRecorder

POPULATION, TOURNAMENT = 300, 5


class RandomSearch:
    def __init__(self, evaluator, settings, seed):
        self.evaluator, self.settings, self.rng = evaluator, settings, Random(seed)
        self.objective = objective_of(settings)(evaluator, settings)
        self.pool, self.trials = evaluator.pool((), settings.shrinkage), 0
        words = Vocabulary(evaluator, {})
        self.is_sound, self.windows = words.is_sound, words.windows[1:]
        self.leaves = [*map(column, words.fields), *words.features.values()]
        self.families = {}
        for operator in OPERATORS.values():
            if operator.name != "bucket" and (operator.family != "group" or evaluator.language.has_sectors):
                self.families.setdefault(operator.family, []).append(operator)
        self.tried, self.scored = set(), []

    def tree(self, depth):
        rng = self.rng
        if depth == 0:
            return rng.choice(self.leaves)
        # Drawn evenly, half of the operators would be element-wise, and many of those only give 0 or 1.
        [family] = rng.choices(
            list(self.families), [{"time series": 6, "element-wise": 3}.get(f, 1) for f in self.families]
        )
        operator = rng.choice(self.families[family])
        operands = [self.tree(depth - 1)]
        for _ in range(sum(name in SERIES for name in operator.arguments) - 1):
            constant = family == "element-wise" and rng.random() < 0.15
            operands.append(number(rng.choice([0, 0.5, 1, 2])) if constant else self.tree(rng.randrange(depth)))
        choices = {"n": self.windows, "lag": (1, *self.windows), "q": (0.1, 0.5, 0.9), "k": (2, 3)}
        choices |= {"span": self.windows, "factor": (0.5, 0.9)}
        literals = tuple(rng.choice(choices[name]) for name in operator.arguments if name in choices)
        return apply(operator.name, *operands, literals=literals)

    def write(self):
        return self.tree(self.rng.randint(1, 3))

    def step(self):
        """Score as many new formulas as one of the loop's tournaments, and offer the best to the pool."""
        batch, size = [], 2 * self.settings.candidates - 1
        while len(batch) < size:
            formula = self.write()
            if formula not in self.tried and self.is_sound(formula):
                self.tried |= {formula, -formula}
                batch.append((formula, self.trial(formula, "train")))
        self.scored += batch
        formula, train = max(batch, key=self.merit)
        if self.merit((formula, train)) > 0 and not self.objective.shortfall(train, self.trial(formula, "valid")):
            self.admit(signed(formula, train.gain))

    def trial(self, formula, split):
        self.trials += 1
        return self.evaluator.trial(TrialRecorder(Transaction("trial", PROTOCOL), MINER), formula, self.pool, split)

    def merit(self, scored):
        """The tournament's."""
        formula, trial = scored
        if not trial.gain_t or trial.coverage < MIN_COVERAGE or trial.correlation > self.objective.duplicate_at:
            return -1
        return penalised(self.objective.standing(trial, None)[0], formula)

    def admit(self, formula):
        contenders = self.evaluator.pool([*self.pool.formulas, formula], self.settings.shrinkage, self.pool)
        leaving = self.objective.displaced(lambda: contenders)
        if not leaving and len(contenders.formulas) > self.settings.pool_size:
            leaving = [contenders.worth().argmin()]
        staying = [it for place, it in enumerate(contenders.formulas) if place not in leaving]
        self.pool = self.evaluator.pool(staying, self.settings.shrinkage, contenders)


class GeneticProgramming(RandomSearch):
    """The first generation is random. Each later one is bred from the winners of tournaments in the one before."""

    def parent(self):
        end = len(self.scored) // POPULATION * POPULATION
        return max(self.rng.sample(self.scored[end - POPULATION : end], TOURNAMENT), key=self.merit)[0]

    def write(self):
        if len(self.scored) < POPULATION:
            return super().write()
        rng, parent = self.rng, self.parent()
        part = rng.choice(list(parent.walk()))
        match rng.choices(["crossover", "subtree", "hoist", "point"], [6, 2, 1, 1])[0]:
            case "crossover":
                return replaced(parent, part, rng.choice(list(self.parent().walk())))
            case "subtree":
                return replaced(parent, part, self.tree(rng.randint(0, 2)))
            case "hoist":
                return replaced(parent, part, rng.choice(list(part.walk())))
        if part.operator and part.operator.family == "time series":
            literals = (rng.choice(self.windows), *part.literals[1:])
            return replaced(parent, part, apply(part.operator.name, *part.operands, literals=literals))
        return replaced(parent, part, self.tree(0))
