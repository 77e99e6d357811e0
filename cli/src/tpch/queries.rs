//! The 22 queries, in PostgreSQL's SQL.

use tpchgen::q_and_a::queries::query;

/// The specification's validation parameters.
const PARAMETERS: [&str; 22] = [
    "90",
    "15,BRASS,EUROPE",
    "BUILDING,1995-03-15",
    "1993-07-01",
    "ASIA,1994-01-01",
    "1994-01-01,0.06,24",
    "FRANCE,GERMANY",
    "BRAZIL,AMERICA,ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY,0.0001",
    "MAIL,SHIP,1994-01-01",
    "special,requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45,MEDIUM POLISHED,49,14,23,45,19,3,36,9",
    "Brand#23,MED BOX",
    "300",
    "Brand#12,Brand#23,Brand#34,1,10,20",
    "forest,1994-01-01,CANADA",
    "SAUDI ARABIA",
    "13,31,23,29,30,18,17",
];

/// Below scale 1, queries 17 and 18 get other parameters, so that they still find rows. Above it, query 11 does.
pub fn queries(scale: f64) -> Vec<String> {
    let text = |(number, standard)| {
        let of_stock = format!("GERMANY,{:.12}", 0.0001 / scale);
        let parameters = match number {
            11 if scale > 1.0 => &of_stock,
            17 if scale < 1.0 => "Brand#13,JUMBO PKG",
            18 if scale < 1.0 => "250",
            _ => standard,
        };
        Some(fill(query(number)?, parameters))
    };
    (1..).zip(PARAMETERS).filter_map(text).collect()
}

fn fill(template: &str, parameters: &str) -> String {
    let mut sql = template.replace(":s", "").replace(" day (3)", " day");
    // Backwards, so that `:10` goes before `:1`.
    for (index, parameter) in parameters.split(',').collect::<Vec<_>>().into_iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", index + 1), parameter);
    }
    // Query 15 creates a view, queries it and drops it.
    if let [view, query, _, _] = sql.split(';').collect::<Vec<_>>()[..]
        && let Some((name, body)) = view.trim().trim_start_matches("create view").split_once(" as")
    {
        return format!("WITH {name} AS ({body}) {query}");
    }
    sql
}
