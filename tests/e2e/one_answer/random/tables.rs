//! The tables that random queries read. Each value is drawn from its column's short list, so that keys repeat.

use super::expressions::Generator;

/// A name, a type, and values between bars.
type Column = (&'static str, &'static str, &'static str);

/// Small enough that no generated expression overflows. The floats add up exactly, in any order.
const ORDINARY: [Column; 12] = [
    ("i", "int", "0|1|-1|2|3|7|-7|100"),
    ("j", "int", "0|1|2|-2|5"),
    ("big", "bigint", "0|1|-3|2147483648|9007199254740993|-10000000000"),
    ("n", "numeric(9, 3)", "0|0.5|-0.5|2.5|1.005|-99.999|1|1234.567"),
    ("m", "numeric(4, 1)", "0|1|-1.5|2.5|7|0.1"),
    ("x", "double precision", "0|-0|NaN|Infinity|-Infinity|0.5|-2.5|1|1024"),
    ("s", "text", "|a|A|ab| a b |a_b|50%|é😀ß|a\\b|Zz"),
    ("p", "text", "|a|b|ab| |é"),
    ("b", "boolean", "true|false"),
    ("d", "date", "2024-01-31|2024-02-29|2023-01-01|1969-12-31|2021-01-03|2020-12-31"),
    (
        "ts",
        "timestamp",
        "2024-01-31 23:59:59.999999|1969-12-31 23:59:59.5|2023-01-01|2024-03-10 02:30|2024-11-03 01:30",
    ),
    (
        "tz",
        "timestamptz",
        "2024-03-10 07:00Z|2024-11-03 05:30Z|2024-11-03 06:30Z|2023-01-01 00:00Z|1999-12-31 23:00-05",
    ),
];

const EXTREME: [Column; 3] = [
    ("i", "int", "0|1|-1|2|46341|2147483647|-2147483648"),
    ("big", "bigint", "0|-1|2|3037000500|9223372036854775807|-9223372036854775808"),
    ("x", "double precision", "0|-0|NaN|Infinity|-1|0.5|1e308|-1e308|1e-308|2147483647.5|-2147483648.5"),
];

pub const ROWS: u32 = 12;

impl Generator {
    pub fn tables(&mut self) -> Vec<String> {
        [("one", &ORDINARY[..]), ("two", &ORDINARY[..]), ("extreme", &EXTREME[..])]
            .into_iter()
            .flat_map(|(name, columns)| self.create(name, columns))
            .collect()
    }

    fn create(&mut self, name: &str, columns: &[Column]) -> [String; 2] {
        let mut rows = Vec::new();
        for id in 1..=ROWS {
            let value = |(_, _, values): &Column| {
                if self.chance(0.15) { "null".into() } else { format!("'{}'", self.pick(values)) }
            };
            rows.push(format!("({id}, {})", columns.iter().map(value).collect::<Vec<_>>().join(", ")));
        }
        let columns: Vec<_> = columns.iter().map(|(name, sql_type, _)| format!("{name} {sql_type}")).collect();
        [
            format!("create table {name}_{} (id int, {})", self.seed, columns.join(", ")),
            format!("insert into {name}_{} values {}", self.seed, rows.join(", ")),
        ]
    }
}
