//! Arrays, structs and maps.

use arrow::datatypes::DataType;

use crate::dialect::{Operand, Rule};

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    ("@at", "element_at(#1, #2)"),
    ("@size", "cardinality(#1)"),
    ("@map", "transform(#1, #2 -> #3)"),
    ("@keep", "filter(#1, #2 -> #3)"),

    ("make_array(scalar, same...)", "@list($*)"),
    ("get_field(map, text)", "element_at($1, $2)"),
    ("pg_element(list, int)", "CASE WHEN $2 BETWEEN 1 AND @size($1) THEN @at($1, CAST($2 AS INTEGER)) END"),
    ("cardinality(list)", "@size($1)"),
    ("pg_array_contains(any, float|interval)", ""),
    ("pg_array_contains(list, scalar)", "CASE WHEN @size($1) = 0 THEN false WHEN @size(@keep($1, item, item = $2)) > 0 THEN true \
        WHEN $1 IS NULL OR $2 IS NULL OR @size(@keep($1, item, item IS NULL)) > 0 THEN NULL ELSE false END"),
    ("array_to_string(plain_list, text)", "array_join(CAST($1 AS @list_type(@text)), $2)"),
];

/// A path of fields through structs. Each is given by position and by name, as engines take one or the other.
pub(super) fn field_access(name: &str, arguments: &[Operand]) -> Option<String> {
    let ("get_field", [value, path @ ..]) = (name, arguments) else { return None };
    let (mut template, mut data_type) = ("$1".to_owned(), &value.data_type);
    for (step, name) in (2..).zip(path) {
        let DataType::Struct(fields) = data_type else { return None };
        let (index, field) = fields.find(name.text().filter(|_| step <= 9)?)?;
        (template, data_type) = (format!("@field({template}, {}, ${step})", index + 1), field.data_type());
    }
    Some(template)
}
