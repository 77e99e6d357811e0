//! Random expressions of a given type, from a grammar of templates.
//!
//! None can fail, since SQL leaves open which rows an expression is evaluated for. None shows a numeric's scale either.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

/// In a template, `{I}` is an expression of the type with that letter, and `{i}` a column or a constant of it. `{T}` and
/// `{t}` are of the type that the template gives, and `{A}` and `{a}` of any one type.
struct Grammar {
    letter: char,
    columns: &'static str,
    constants: &'static str,
    templates: &'static [&'static str],
}

#[rustfmt::skip]
const GRAMMARS: [Grammar; 9] = [
    Grammar { letter: 'I', columns: "i|j|id", constants: "0|1|2|(-3)|7", templates: &[
        "({I} + {I})", "({I} - {I})", "({I} * {i})", "({I} / nullif({I}, 0))", "({I} % nullif({I}, 0))", "(- {I})",
        "abs({I})", "length({S})", "strpos({S}, {s})", "{n}::int", "{B}::int", "(({d} - {d}) % 50)",
        "extract(month from {D})::int", "extract(dow from {M})::int", "extract(hour from {Z})::int",
    ] },
    Grammar { letter: 'L', columns: "big", constants: "3000000000|1::bigint", templates: &[
        "({L} + {I})", "({L} - {L})", "({L} / nullif({I}, 0))", "({L} % nullif({L}, 0))", "{I}::bigint", "abs({L})",
    ] },
    Grammar { letter: 'N', columns: "n|m", constants: "0.0|1.0|2.5|(-0.25)", templates: &[
        "({N} + {N})", "({N} - {I})", "({N} * {n})", "({N} * {i})", "round({n} / nullif({n}, 0), 4)", "(- {N})",
        "({N} % nullif({n}, 0))", "round({N})", "round({N}, 1)", "trunc({N}, 1)", "ceil({N})", "floor({N})",
        "abs({N})", "sign({N})", "{I}::numeric", "{n}::numeric(8, 2)", "extract(second from {M})",
    ] },
    Grammar { letter: 'F', columns: "x", constants: "0::float8|1.5::float8|'NaN'::float8", templates: &[
        "({F} + {F})", "({F} - {N})", "({F} * {f})", "({F} / nullif({f}, 0))", "(- {F})", "abs({F})", "round({F})",
        "floor({F})", "ceil({F})", "sqrt(abs({F}))", "{I}::float8", "{N}::float8", "date_part('day', {D})",
    ] },
    Grammar { letter: 'S', columns: "s|p", constants: "''::text|'a'::text|'é'::text", templates: &[
        "({S} || {S})", "({S} || {I})", "concat({S}, {I})", "concat_ws('-', {S}, {S})", "upper({S})", "lower({S})",
        "substr({S}, {i})", "substr({S}, {i}, 2)", "left({S}, {i})", "right({S}, {i})", "trim({S})", "reverse({S})",
        "replace({S}, {s}, {s})", "lpad({S}, 4, '*')", "split_part({S}, ' ', 2)", "{L}::text", "{D}::text",
    ] },
    Grammar { letter: 'D', columns: "d", constants: "date '2024-02-29'|date '2023-01-01'", templates: &[
        "({D} + {i})", "({D} - {i})", "{M}::date", "{Z}::date",
    ] },
    Grammar { letter: 'M', columns: "ts", constants: "timestamp '2023-01-01'", templates: &[
        "({D} + interval '1 month')", "({M} - interval '1 year 1 day')", "({M} + {i} * interval '90 minutes')",
        "date_trunc('week', {M})", "date_trunc('hour', {M})", "{D}::timestamp", "({Z} at time zone 'Europe/Paris')",
    ] },
    Grammar { letter: 'Z', columns: "tz", constants: "timestamptz '2024-11-03 01:30-05'", templates: &[
        "({Z} + interval '1 day')", "date_trunc('month', {D})", "({M} at time zone 'America/New_York')",
    ] },
    Grammar { letter: 'B', columns: "b", constants: "true|false", templates: &[
        "({B} and {B})", "({B} or {B})", "({B} and {B})", "({B} or {B})", "(not {B})", "({B} is true)",
        "({B} is not false)", "({A} = {A})", "({A} <> {a})", "({A} < {A})", "({A} >= {a})", "({A} is null)",
        "({A} is not null)", "({A} is distinct from {A})", "({A} between {a} and {a})", "({A} in ({a}, {a}))",
        "({a} not in ({a}, {a}, {a}, {a}))", "({I} = {N})", "({L} > {N})", "({F} <= {I})", "({N} < {F})",
        "({D} < {M})", "({M} = {Z})", "({S} like 'a%')", "({S} not like '%\\_%')", "({S} ilike '_b%')",
    ] },
];

const FOR_EVERY_TYPE: [&str; 7] = [
    "coalesce({T}, {T})",
    "nullif({T}, {t})",
    "greatest({T}, {T})",
    "least({T}, {t})",
    "case when {B} then {T} else {T} end",
    "case when {B} then {T} when {B} then {t} end",
    "case {A} when {a} then {T} else {t} end",
];

pub struct Generator {
    pub seed: u64,
    /// The aliases that a column may come from, between bars.
    pub scope: &'static str,
    random: StdRng,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { seed, scope: "t", random: StdRng::seed_from_u64(seed) }
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    pub fn up_to(&mut self, most: u32) -> u32 {
        self.random.random_range(1..=most)
    }

    pub fn one_of<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices.choose(&mut self.random).unwrap()
    }

    pub fn pick<'a>(&mut self, between_bars: &'a str) -> &'a str {
        self.one_of(&between_bars.split('|').collect::<Vec<_>>())
    }

    pub fn any_type(&mut self) -> char {
        GRAMMARS.choose(&mut self.random).unwrap().letter
    }

    pub fn column(&mut self, letter: char) -> String {
        format!("{}.{}", self.pick(self.scope), self.pick(grammar(letter).columns))
    }

    pub fn expression(&mut self, letter: char, depth: u32) -> String {
        if depth > 0 && self.chance(0.85) {
            let templates = if self.chance(0.2) { &FOR_EVERY_TYPE[..] } else { grammar(letter).templates };
            let template = self.one_of(templates);
            return self.fill(template, letter, depth - 1);
        }
        if self.chance(0.75) {
            return self.column(letter);
        }
        let constant = self.pick(grammar(letter).constants);
        if self.chance(0.1) { format!("nullif({constant}, {constant})") } else { constant.into() }
    }

    pub fn fill(&mut self, template: &str, own_type: char, depth: u32) -> String {
        let (any_type, mut pieces) = (self.any_type(), template.split('{'));
        let mut sql = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let hole = piece.chars().next().unwrap();
            let letter = match hole.to_ascii_uppercase() {
                'T' => own_type,
                'A' => any_type,
                letter => letter,
            };
            sql += &self.expression(letter, if hole.is_uppercase() { depth } else { 0 });
            sql += &piece[2..];
        }
        sql
    }
}

fn grammar(letter: char) -> &'static Grammar {
    GRAMMARS.iter().find(|grammar| grammar.letter == letter).unwrap()
}
