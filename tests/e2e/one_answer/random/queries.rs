//! Random queries, each of which has exactly one right answer.

use super::expressions::Generator;
use super::tables::ROWS;

pub struct Query {
    pub sql: String,
    pub is_ordered: bool,
    pub may_fail: bool,
}

const AGGREGATES: [&str; 14] = [
    "count(*)",
    "count({A})",
    "sum({I})",
    "sum({L})",
    "sum({N})",
    "sum({f})",
    "avg({I})",
    "avg({N})",
    "min({S})",
    "max({F})",
    "min({N})",
    "max({M})",
    "bool_and({B})",
    "bool_or({B})",
];

const FRAMES: [&str; 6] = [
    "",
    "rows between 1 preceding and 1 following",
    "rows between 3 preceding and 1 preceding",
    "rows between current row and unbounded following",
    "rows between 1 following and 2 following",
    "range between unbounded preceding and unbounded following",
];

impl Generator {
    pub fn query(&mut self) -> Query {
        self.scope = "t";
        let sql = match self.up_to(12) {
            1 => return Query { sql: self.at_the_limits(), is_ordered: false, may_fail: true },
            2..=4 => self.projection(),
            5 | 6 => self.grouping(),
            7 | 8 => self.windows(),
            9 => self.set_operation(),
            _ => self.with_subquery(),
        };
        if self.chance(0.75) {
            return Query { sql, is_ordered: false, may_fail: false };
        }
        let keys = [1, 2, 3].map(|key| format!("{key} {}", self.direction())).join(", ");
        let sql = format!("select * from ({sql}) q order by {keys} limit {} offset 1", self.up_to(ROWS));
        Query { sql, is_ordered: true, may_fail: false }
    }

    fn direction(&mut self) -> &'static str {
        self.pick("asc|desc|asc nulls first|desc nulls last")
    }

    fn table(&mut self, alias: &str) -> String {
        format!("{}_{} {alias}", self.pick("one|two"), self.seed)
    }

    fn value(&mut self, depth: u32) -> String {
        let letter = self.any_type();
        self.expression(letter, depth)
    }

    fn column_of(&mut self, alias: &'static str, letter: char) -> String {
        let scope = std::mem::replace(&mut self.scope, alias);
        let column = self.column(letter);
        self.scope = scope;
        column
    }

    fn key_equality(&mut self) -> String {
        let letter = self.any_type();
        format!("{} = {}", self.column_of("t", letter), self.column_of("u", letter))
    }

    /// A FROM clause with its WHERE. It sets the scope.
    fn source(&mut self, may_join: bool) -> String {
        let mut from = self.table("t");
        self.scope = "t";
        if may_join && self.chance(0.4) {
            self.scope = "t|u";
            let (kind, keys) = (self.pick("inner|left|right|full"), self.key_equality());
            // PostgreSQL runs a full join only on an equality, which a constant would fold away.
            let rest = if kind != "full" && self.chance(0.5) { self.expression('B', 2) } else { "true".into() };
            from = format!("{from} {kind} join {} on {keys} and {rest}", self.table("u"));
        }
        if self.chance(0.6) { format!("{from} where {}", self.expression('B', 2)) } else { from }
    }

    fn projection(&mut self) -> String {
        let (source, distinct) = (self.source(true), self.pick("all|all|distinct"));
        format!("select {distinct} {} c1, {} c2, {} c3 from {source}", self.value(3), self.value(3), self.value(2))
    }

    fn aggregate(&mut self) -> String {
        let template = self.one_of(&AGGREGATES);
        self.fill(template, 'I', 1)
    }

    fn grouping(&mut self) -> String {
        let source = self.source(true);
        let [first, second] = [(); 2].map(|()| match self.aggregate() {
            call if call != "count(*)" && self.chance(0.25) => call.replacen('(', "(distinct ", 1),
            call if self.chance(0.25) => format!("{call} filter (where {})", self.expression('B', 1)),
            call => call,
        });
        let letter = self.any_type();
        let (key, grouping) = match self.up_to(5) {
            1 => ("count(*)".into(), String::new()),
            2 => {
                let key = self.column(letter);
                (key.clone(), format!("group by rollup ({key})"))
            }
            3 => (self.value(1), "group by 1 having count(*) > 1".into()),
            _ => (self.value(2), "group by 1".into()),
        };
        format!("select {key} c1, {first} c2, {second} c3 from {source} {grouping}")
    }

    fn window(&mut self) -> String {
        let partition = if self.chance(0.5) { format!("partition by {}", self.value(1)) } else { String::new() };
        let order = format!("{partition} order by {} {}", self.value(1), self.direction());
        let (call, is_by_position) = match self.up_to(5) {
            1 => (self.pick("rank()|dense_rank()|percent_rank()|cume_dist()").into(), false),
            2 => {
                let call = self.pick("row_number()|ntile(3)|lag({A})|lead({A}, 2)|first_value({A})|last_value({A})");
                (self.fill(call, 'I', 1), true)
            }
            _ => (self.aggregate(), self.chance(0.6)),
        };
        let rest = if is_by_position { format!(", t.id {}", self.one_of(&FRAMES)) } else { String::new() };
        format!("{call} over ({order}{rest})")
    }

    fn windows(&mut self) -> String {
        let source = self.source(false);
        format!("select t.id c1, {} c2, {} c3 from {source}", self.window(), self.window())
    }

    fn set_operation(&mut self) -> String {
        let (first, second) = (self.any_type(), self.any_type());
        let branch = |generator: &mut Self| {
            let source = generator.source(false);
            let (first, second) = (generator.expression(first, 1), generator.column(second));
            format!("select {first} c1, {second} is null c2, 1 c3 from {source}")
        };
        let mut sql = branch(self);
        for _ in 0..self.up_to(2) {
            let operator = self.pick("union|union all|intersect|intersect all|except|except all");
            sql = format!("{sql} {operator} {}", branch(self));
        }
        sql
    }

    fn subquery_test(&mut self) -> String {
        let letter = self.any_type();
        let outer = self.expression(letter, 1);
        self.scope = "u";
        let (inner, mut condition) = (self.expression(letter, 1), self.expression('B', 1));
        if self.chance(0.5) {
            condition = format!("{condition} and {}", self.key_equality().replace(" = ", self.pick(" = | = | < ")));
        }
        let (rows, not) = (format!("from {} where {condition}", self.table("u")), self.pick("|not"));
        let test = match self.up_to(5) {
            1 => format!("{not} exists (select 1 {rows})"),
            2 => format!("{outer} {not} in (select {inner} {rows})"),
            3 => format!("{outer} {} {} (select {inner} {rows})", self.pick("=|<>|<|>="), self.pick("any|all")),
            4 => format!("{outer} > (select {inner} {rows} order by u.id limit 1)"),
            _ => format!("(select {} {rows}) > 1", self.pick("count(*)|sum(u.i)|max(u.n)|count(u.s) + 1")),
        };
        self.scope = "t";
        format!("({test})")
    }

    fn with_subquery(&mut self) -> String {
        let (table, test, other) = (self.table("t"), self.subquery_test(), self.expression('B', 1));
        match self.pick("select|and|or") {
            "select" => format!("select t.id c1, {test} c2, {other} c3 from {table}"),
            joint => format!("select t.id c1, t.i c2, t.s c3 from {table} where {test} {joint} {other}"),
        }
    }

    /// One operation on one pair of rows, so that an error does not depend on the order of evaluation.
    fn at_the_limits(&mut self) -> String {
        let (left, right) = (self.pick("t.i|t.big|t.x"), self.pick("u.i|u.big|u.x"));
        let operation = match self.up_to(4) {
            1 => self.pick("- #|abs(#)|#::int|#::bigint|#::smallint|sqrt(#)|ln(#)").replace('#', left),
            2 if left != "t.x" && right != "u.x" => format!("{left} % {right}"),
            _ => format!("{left} {} {right}", self.pick("+|-|*|/")),
        };
        let (table, rows) = (format!("extreme_{}", self.seed), [self.up_to(ROWS), self.up_to(ROWS)]);
        format!("select {operation} from {table} t, {table} u where t.id = {} and u.id = {}", rows[0], rows[1])
    }
}
