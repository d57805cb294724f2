"""Write a sum of Gaussian atoms as a person would: collect on the transcendental factors, factor each coefficient."""

import functools
import itertools
from collections import defaultdict
from dataclasses import replace

import sympy as sp
from sympy.polys.rings import PolyElement

from symgeom.gaussian.fractions import Field, Fraction, factored
from symgeom.gaussian.moments import Atom
from symgeom.special import Phi, Phi2
from symgeom.symbols import c

# Cov(u, v). In it every coefficient is rational; it becomes c·√(q1·q2) only on the way out.
r = sp.Symbol("r_", real=True)
_MAX_FACTORED_TERMS = 24
_SYMPYS_ORDER = functools.cmp_to_key(sp.Basic.compare)
# By transcendental function, exponent and radical.
_Sum = dict[tuple[sp.Expr, Fraction, sp.Expr], Fraction]


class Writer:
    def __init__(self, field: Field, variances: tuple[sp.Symbol, ...]) -> None:
        self.field = field
        self.variances = variances
        self._covariance = {r: c * sp.sqrt(variances[0]) * sp.sqrt(variances[-1])}
        self._polynomial = functools.cache(self._write_polynomial)
        self._power = functools.cache(lambda polynomial, power: self._polynomial(polynomial) ** power)
        self._orientation = functools.cache(self._find_orientation)
        self._root = functools.cache(self._split_root)
        self._orthant = functools.cache(self._expand_orthant)
        self.rational = functools.cache(self._write_rational)
        self.standardised = functools.cache(self._write_score)

    def total(self, atoms: list[tuple[Atom, Fraction]]) -> sp.Expr:
        terms: _Sum = defaultdict(lambda: self.field.zero)
        for atom, weight in atoms:
            outside, radical = self._root(atom.radicand)
            for part, surd in self._without_surds(weight * outside, radical):
                for coefficient, function in self._orthant(atom):
                    terms[function, atom.exponent, surd] += part * coefficient
        terms = self._shortest(terms)
        groups: dict[tuple[sp.Expr, ...], list[tuple[sp.Expr, sp.Expr]]] = defaultdict(list)
        for (function, exponent, radical), weight in terms.items():
            (size, phase), (real, imaginary) = self._parts(exponent), self._parts(weight)
            angle = self.rational(phase)
            for wave, part in ((sp.cos(angle), real), (-sp.sin(angle), imaginary)):
                sign, wave = wave.as_coeff_Mul()
                if sign and part:
                    factors = function, _exp(self.rational(size)), wave
                    groups[factors].append((self.rational(part * int(sign)), radical))
        sums = {
            key: parts[0] if len(parts) == 1 else [sp.Add(*(a * b for a, b in parts))] for key, parts in groups.items()
        }
        total = sp.Add(*(product(*coefficient, *factors) for factors, coefficient in sums.items()))
        return _shorter(_with_squares(total))

    def exactly(self, atom: Atom) -> sp.Expr:
        """One atom, with its imaginary part, which `total` leaves out since it cancels there."""
        size = self.total([(replace(atom, exponent=self.field.zero), self.field.one)])
        return size * sp.exp(_with_squares(self.rational(atom.exponent)))

    def _without_surds(self, weight: Fraction, radical: sp.Expr) -> list[tuple[Fraction, sp.Expr]]:
        """To the ring √2 and √π are variables. Move them into the radical, so that like terms meet."""
        ring = self.field.ring
        axes = [
            i
            for i, s in enumerate(ring.symbols)
            if s.is_Pow and s.exp.is_Rational and (s.base.is_Rational or s.base == sp.pi)
        ]
        parts: dict[tuple[int, ...], PolyElement] = defaultdict(lambda: ring.zero)
        for monomial, coefficient in weight.top.terms():
            others = tuple(0 if i in axes else n for i, n in enumerate(monomial))
            parts[tuple(monomial[i] for i in axes)] += ring.term_new(others, coefficient)
        result = []
        for powers, top in parts.items():
            number, surd = _surd(radical, *(ring.symbols[i] ** n for i, n in zip(axes, powers, strict=True)))
            result.append((Fraction(top, weight.bottom) * self.field(number), surd))
        return result

    def _expand_orthant(self, atom: Atom) -> list[tuple[Fraction, sp.Expr]]:
        scores = [self.standardised(mean, variance) for mean, variance in atom.levels]
        if atom.covariance is None:
            probability = sp.Mul(*map(Phi, scores))
        else:
            correlation = self.standardised(atom.covariance, atom.levels[0][1] * atom.levels[1][1])
            probability = Phi2(*sorted(scores, key=sp.default_sort_key), correlation)
        terms = [term.as_independent(sp.asin, Phi, Phi2, as_Add=False) for term in sp.Add.make_args(probability)]
        return [(self.field(coefficient), function) for coefficient, function in terms]

    def _write_score(self, mean: Fraction, variance: Fraction) -> sp.Expr:
        if not mean:
            return sp.S.Zero
        outside, radical = self._root(self.field.one / variance)
        return _with_squares(product(self.rational(mean * outside), radical))

    def _shortest(self, terms: _Sum) -> _Sum:
        """Φ(z) = 1 − Φ(−z) and asin z = acos(−z) − π/2: take whichever leaves fewer terms."""
        terms = {key: weight for key, weight in terms.items() if weight}
        one = self.field.one
        for key in list(terms):
            function, *rest = key
            if function.func == Phi:
                options = [(-one, Phi(-function.args[0]), one)]
            elif function.func == sp.asin:
                half_pi, z = self.field(sp.pi / 2), function.args[0]
                options = [(one, sp.acos(-z, evaluate=False), -half_pi), (-one, sp.acos(z), half_pi)]
            else:
                continue
            for scale, other, constant in options if key in terms else []:
                weight = terms[key]
                changes = {(other, rest[0], rest[1]): weight * scale, (sp.S.One, rest[0], rest[1]): weight * constant}
                after = {k: (change + terms.get(k, 0)).reduced() for k, change in changes.items()}
                if self._cost(after) < self._cost({k: terms[k].reduced() for k in (key, *changes) if k in terms}):
                    terms.update(after)
                    for gone in (key, *(k for k, w in after.items() if not w)):
                        del terms[gone]
                    break
        return terms

    @staticmethod
    def _cost(terms: _Sum) -> int:
        return sum(len(weight.top) + 2 * (key[0] != 1) for key, weight in terms.items() if weight)

    def _parts(self, value: Fraction) -> tuple[Fraction, Fraction]:
        """Real and imaginary parts: to the ring, i is just a variable."""
        ring = self.field.ring
        if sp.I not in ring.symbols:
            return value, self.field.zero
        axis, parts = ring.symbols.index(sp.I), [ring.zero, ring.zero]
        for monomial, coefficient in value.top.terms():
            turns, others = monomial[axis], (*monomial[:axis], 0, *monomial[axis + 1 :])
            parts[turns % 2] += ring.term_new(others, coefficient * (-1) ** (turns // 2))
        return Fraction(parts[0], value.bottom), Fraction(parts[1], value.bottom)

    def _write_rational(self, value: Fraction) -> sp.Expr:
        value = value.reduced()
        if len(value.top) <= _MAX_FACTORED_TERMS:
            unit, factors = factored(value.top)
        else:
            content, *others = sorted(self._coefficients(value.top).values(), key=len)
            for other in others:
                content = content.gcd(other) if len(content) > 1 else content
            is_shared = bool(others) and len(content) > 1
            unit, primitive = (value.top.exquo(content) if is_shared else value.top).primitive()
            scale, shared = factored(content) if is_shared else (1, ())
            unit, factors = unit * scale, (*shared, (primitive, 1))
        parts = [sp.QQ.to_sympy(unit)]
        for factor, power in (*factors, *((factor, -power) for factor, power in value.bottom)):
            sign = self._orientation(factor)
            parts += [sp.Integer(sign ** abs(power)), self._power(factor if sign > 0 else -factor, power)]
        return product(*parts)

    def _write_polynomial(self, polynomial: PolyElement) -> sp.Expr:
        ring = self.field.ring
        if r not in ring.symbols or polynomial.is_generator or polynomial.degree(ring.symbols.index(r)) == 0:
            return self._with_powers(polynomial).xreplace(self._covariance)
        axis = ring.symbols.index(r)
        coefficients = {n: polynomial.coeff_wrt(axis, n) for n in range(polynomial.degree(axis) + 1)}
        terms = [self.rational(Fraction(k)) * self._power(ring.gens[axis], n) for n, k in coefficients.items() if k]
        return common_factor_out(sp.Add(*terms))

    def _coefficients(self, polynomial: PolyElement) -> dict[tuple[int, ...], PolyElement]:
        """Of each monomial in the variances and the covariance."""
        ring = polynomial.ring
        terms: dict[tuple[int, ...], dict[tuple[int, ...], object]] = defaultdict(dict)
        is_gaussian = [symbol in (*self.variances, r) for symbol in ring.symbols]
        for monomial, number in polynomial.items():
            own = tuple(n * flag for n, flag in zip(monomial, is_gaussian, strict=True))
            terms[own][tuple(n - m for n, m in zip(monomial, own, strict=True))] = number
        return {monomial: ring(parts) for monomial, parts in terms.items()}

    def _with_powers(self, polynomial: PolyElement) -> sp.Expr:
        """1 + q·(1 − a)² is not multiplied out."""
        parts = self._coefficients(polynomial) if len(polynomial) > 3 else {}
        sums = [part for part in parts.values() if 2 < len(part) <= _MAX_FACTORED_TERMS]
        if len(parts) < 2 or not any(n > 1 and len(f) > 1 for part in sums for f, n in factored(part)[1]):
            return polynomial.as_expr()
        return sp.Add(*(self.rational(Fraction(part.mul_monom(monomial))) for monomial, part in parts.items()))

    def _find_orientation(self, factor: PolyElement) -> int:
        """The sign at small variances and no correlation, where every integral converges."""
        symbols = self.field.ring.symbols

        def smallness(monomial: tuple[int, ...]) -> tuple[int, int, int]:
            degrees = dict(zip(symbols, monomial, strict=True))
            return degrees.get(r, 0), sum(degrees[q] for q in set(self.variances)), sum(monomial)

        return 1 if factor[min(sorted(factor, reverse=True), key=smallness)] > 0 else -1

    def _split_root(self, radicand: Fraction) -> tuple[Fraction, sp.Expr]:
        """√radicand as a fraction times a radical that is free of squares."""
        radicand = radicand.reduced()
        unit, factors = factored(radicand.top)
        unit, outside, radicals, unsure = sp.QQ.to_sympy(unit), self.field.one, [], []
        for factor, power in (*factors, *((factor, -power) for factor, power in radicand.bottom)):
            sign = self._orientation(factor)
            unit, factor = unit * sign ** abs(power), factor * sign
            if not self._is_positive(factor):
                unsure.append(self._polynomial(factor) ** power)
                continue
            for _ in range(abs(power // 2)):
                outside = outside * Fraction(factor) if power > 0 else outside / Fraction(factor)
            radicals += [self._radical(self._polynomial(factor))] * (power % 2)
        rational, surd = sp.sqrt(abs(unit)).as_coeff_Mul()
        return outside * self.field(rational), sp.Mul(surd, *radicals, sp.sqrt(sp.sign(unit) * sp.Mul(*unsure)))

    @staticmethod
    def _radical(polynomial: sp.Expr) -> sp.Expr:
        return sp.Mul(*map(sp.sqrt, sp.Mul.make_args(polynomial)))

    def _is_positive(self, factor: PolyElement) -> bool:
        """A factor of a variance keeps the sign that it has at small variances, if that sign is known."""
        symbols = self.field.ring.symbols
        gaussian = [axis for axis, symbol in enumerate(symbols) if symbol in (*self.variances, r)]
        weights = {m: sum(m[axis] * (3 if symbols[axis] == r else 2) for axis in gaussian) for m in factor}
        lowest = factor.ring({m: factor[m] for m in factor if weights[m] == min(weights.values())})
        return bool(lowest.as_expr().is_nonnegative)


@functools.lru_cache(maxsize=256)
def _surd(*factors: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """Their product as a rational function of π, and the roots that are left."""
    number, surd = sp.Mul(*factors).as_coeff_Mul()
    whole = sp.pi ** sp.floor(surd.as_powers_dict()[sp.pi])
    return number * whole, surd / whole


def _exp(z: sp.Expr) -> sp.Expr:
    """SymPy searches long for a logarithm or a multiple of πi, which a product with a symbol in it cannot be."""
    return sp.exp(z, evaluate=not (z.is_Mul and any(factor.as_base_exp()[0].is_Symbol for factor in z.args)))


def collected(expr: sp.Expr) -> sp.Expr:
    """A sum of results, collected again on its transcendental factors."""
    if not expr.is_Add:
        factors = [factor.as_base_exp() for factor in sp.Mul.make_args(expr)]
        return product(
            *(common_factor_out(collected(base), True) ** e if base.is_Add else base**e for base, e in factors)
        )
    groups: dict[sp.Expr, list[sp.Expr]] = defaultdict(list)
    for term in _terms(expr):
        factors = sp.sift(sp.Mul.make_args(term), _is_transcendental, binary=True)
        groups[sp.Mul(*factors[0])].append(sp.Mul(*factors[1]))
    sums = {factor: sp.Add(*parts) for factor, parts in groups.items()}
    short = {
        factor: min(s, sp.factor(s), key=sp.count_ops) if s.is_Add and _is_rational(s) else s
        for factor, s in sums.items()
    }
    return _shorter(sp.Add(*(product(coefficient, factor) for factor, coefficient in short.items())))


def _is_transcendental(expr: sp.Expr) -> bool:
    return expr.has(sp.Function, sp.Integral) and not expr.is_number


def _is_rational(expr: sp.Expr) -> bool:
    """To `factor`, exp(a/b) is the power a of exp(1/b), and so of any degree."""
    return sp.count_ops(expr) < 60 and all(power.exp.is_Integer for power in expr.atoms(sp.Pow, sp.exp))


def _terms(expr: sp.Expr) -> list[sp.Expr]:
    if expr.is_Add:
        return [part for term in expr.args for part in _terms(term)]
    inner = next((f for f in sp.Mul.make_args(expr) if f.is_Add and _is_transcendental(f)), None)
    return [expr] if inner is None else [part * (expr / inner) for part in _terms(inner)]


def common_factor_out(total: sp.Expr, with_numbers: bool = False) -> sp.Expr:
    """Unlike `sympy.factor_terms`, this looks at one level only, and takes √q out of q."""
    if not total.is_Add:
        return total
    numbers, rests = zip(*(term.as_coeff_Mul() for term in total.args), strict=True)
    powers = [dict(factor.as_base_exp() for factor in sp.Mul.make_args(rest)) for rest in rests]
    common = sp.S.One
    for base in powers[0]:
        exponents = [term.get(base, sp.S.Zero) for term in powers]
        if all(e.is_Rational for e in exponents) and (min(exponents) > 0 or max(exponents) < 0):
            common *= base ** min(exponents, key=abs)
    unit = sp.gcd_list(numbers) if with_numbers or len({abs(number) for number in numbers}) == 1 else sp.S.One
    return product(unit, common, sp.Add(*(product(n / unit, r / common) for n, r in zip(numbers, rests, strict=True))))


def _shorter(total: sp.Expr) -> sp.Expr:
    """A common factor comes out of a sum that fits on a line, if the numbers come out with it."""
    is_even = total.is_Add and len({abs(term.as_coeff_Mul()[0]) for term in total.args}) == 1
    return common_factor_out(total) if is_even and len(total.args) < 4 and sp.count_ops(total) < 45 else total


@functools.lru_cache(maxsize=4096)
def _with_squares(expr: sp.Expr) -> sp.Expr:
    """(a − b·c)(a + b·c) as a² − b²c²."""
    if expr.is_Atom or expr.func in (Phi, Phi2):  # Their arguments are written so already.
        return expr
    arguments = [_with_squares(argument) for argument in expr.args]
    sums = [f for f in arguments if (f.base if f.is_Pow else f).is_Add and f.has(c)] if expr.is_Mul else []
    powers = dict(factor.as_base_exp() for factor in sums)
    for base, exponent in list(powers.items()) if len(set(powers.values())) < len(sums) else ():
        mirror = base.xreplace({c: -c})
        if mirror != base and base in powers and powers.get(mirror) == exponent:
            even, odd = base.as_independent(c, as_Add=True)
            del powers[base], powers[mirror]
            powers[even**2 - odd**2] = exponent
    if len(powers) == len(sums) and tuple(arguments) == expr.args:
        return expr
    if not expr.is_Mul:
        return expr.func(*arguments)
    return product(*(f for f in arguments if f not in sums), *(base**e for base, e in powers.items()))


def product(*factors: sp.Expr) -> sp.Expr:
    """A product in which SymPy does not spread a number over a sum."""
    number, others, powers = sp.S.One, [], dict[sp.Expr, sp.Expr]()
    for factor in itertools.chain(*map(sp.Mul.make_args, factors)):
        base, power = factor.args if factor.is_Pow else (factor, sp.S.One)
        if factor.is_Rational:
            number *= factor
        elif (base.is_Symbol or base.is_Add or base is sp.pi) and power.is_Rational:
            powers[base] = powers[base] + power if base in powers else power
        else:
            others.append(factor)
    others += [base**power for base, power in powers.items() if power]
    if number and len(others) > 1 and _are_unrelated(others):  # SymPy takes far longer to find nothing to do.
        return sp.Mul(*[number] * (number != 1), *sorted(others, key=_SYMPYS_ORDER), evaluate=False)
    if not (whole := sp.Mul(number, *others)).is_Add:
        return whole
    rest = sp.Mul(*others)
    return sp.Mul(number, rest, evaluate=False) if rest.is_Add and abs(number) != 1 and number != 0 else number * rest


def _are_unrelated(factors: list[sp.Expr]) -> bool:
    """Whether no two have one base. All the roots of whole numbers count as having one."""
    bases = set()
    for factor in factors:
        base = factor.base if factor.is_Pow or factor.func == sp.exp else factor
        if (
            base.is_Mul
            or base.is_Pow
            or base.is_Order
            or (base.is_Atom and not (base.is_Symbol or base in (sp.pi, sp.E)))
        ):
            if not (base.is_Integer and base.p > 0 and factor.exp == sp.S.Half):
                return False
            base = sp.S.One
        bases.add(base)
    return len(bases) == len(factors)
